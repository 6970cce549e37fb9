package actors

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// watch is what a predictor keeps of a job from one slot to the next.
type watch struct {
	cost   qos.Func
	totals graph.JobStats
	latest burstcontrol.Flow // from the job's first whole slot on
}

// tightestCost returns the cost of the sink with the shortest deadline.
func tightestCost(g *graph.Graph) qos.Func {
	cost, shortest := g.Cost, graph.Never
	for _, s := range g.Stages {
		if s.Kind != graph.Sink {
			continue
		}
		if knee, ok := s.Cost.Knee(); ok && knee < shortest {
			cost, shortest = s.Cost, knee
		}
	}
	return cost
}

// measure returns what has happened since the last slot, and each flow's
// limiters: one for each of its parts that has sources. A job is measured from its first whole slot.
func (p *Predictor) measure() (burstcontrol.Measurement, map[string][]*limiter) {
	e := p.engine
	e.lock()
	now, jobs := e.now, slices.Clone(e.jobs)
	// Work sets a round of feedback, and a round moves listeners.next.
	idle := e.listeners.next == p.active && !slices.ContainsFunc(jobs, func(j *Job) bool { return j.rounds.set })
	p.active = e.listeners.next
	e.mu.Unlock()
	next := p.slots.of(now)
	m := burstcontrol.Measurement{End: time.Unix(0, next*int64(p.config.Slot)), Length: now - p.measured}
	m.Flows = make([]burstcontrol.Flow, 0, len(jobs))
	p.measured = now
	for name, s := range e.servers {
		m.Servers = append(m.Servers, burstcontrol.Server{Name: name, Workers: s.workers, Policy: e.config.Policy.Name()})
	}

	limiters, watched := make(map[string][]*limiter, len(jobs)), make(map[*Job]*watch, len(jobs))
	for _, job := range jobs {
		l, ok := job.gate.(*limiter)
		if !ok || !slices.ContainsFunc(job.stages, func(s *stage) bool { return s.Kind == graph.Source }) {
			continue
		}
		if limiters[job.graph.Name] = append(limiters[job.graph.Name], l); len(limiters[job.graph.Name]) > 1 {
			l.take()
			continue
		}
		seen, w := l.take(), p.watched[job]
		if w == nil {
			watched[job] = &watch{cost: tightestCost(job.graph), totals: job.Stats(false)}
			continue
		}
		// On an idle node a slot of nothing stands, and the counters need not be read.
		if !idle || !seen.isEmpty() || w.latest.Stages == nil || moved(w.latest) {
			totals := job.Stats(false)
			w.latest = measureFlow(job, w.totals, totals)
			w.latest.Cost, w.totals = w.cost, totals
			seen.addTo(&w.latest, next-1)
		}
		m.Flows, watched[job] = append(m.Flows, w.latest), w
	}
	p.watched = watched
	return m, limiters
}

// moved reports whether anything happened or waited in a flow's slot.
func moved(f burstcontrol.Flow) bool {
	return f.Offered > 0 || f.Held || f.Late > 0 || slices.ContainsFunc(f.Stages, func(s burstcontrol.Stage) bool {
		return s.In > 0 || s.Out > 0 || s.Busy > 0 || s.Waiting > 0
	})
}

func measureFlow(job *Job, before, after graph.JobStats) burstcontrol.Flow {
	f := burstcontrol.Flow{Name: job.graph.Name, Share: job.graph.Share}
	index := make(map[*stage]int, len(job.stages))
	for i, s := range job.stages {
		index[s] = i
		was, is := before.Stages[i], after.Stages[i]
		measured := burstcontrol.Stage{
			Server: is.Server, Replicas: is.Replicas, Waiting: int(is.Waiting),
			In: int(is.Served - was.Served), Out: int(is.Out-was.Out) / max(len(s.outputs), 1), Busy: is.Service - was.Service,
		}
		for _, above := range s.above {
			measured.Inputs = append(measured.Inputs, index[above])
		}
		if s.Kind == graph.Source {
			measured.Out = int(is.In - was.In) // before shedding
			f.Offered += measured.Out
			f.Held = f.Held || is.HeldBack > was.HeldBack || s.source.stalled.Load()
		}
		f.Late += int(is.Outcome.Delivered - is.Outcome.OnTime - (was.Outcome.Delivered - was.Outcome.OnTime))
		f.Stages = append(f.Stages, measured)
	}
	return f
}

func (s sighting) isEmpty() bool { return len(s.born) == 0 && !s.unstamped && !s.held }

// addTo adds what a limiter saw in a slot.
func (s sighting) addTo(f *burstcontrol.Flow, slot int64) {
	f.Held = f.Held || s.held
	if s.unstamped || len(s.born) == 0 {
		return
	}
	// The source's own count was read at another instant, and may differ by a few.
	f.Offered, f.BornAgo = 0, make(map[int]int, len(s.born))
	for born, n := range s.born {
		f.Offered += n
		f.BornAgo[int(max(slot-born, 0))] += n
	}
}
