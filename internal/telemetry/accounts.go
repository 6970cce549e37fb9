package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// keptFlows is how many flows that no longer run keep their metrics.
const keptFlows = 1000

// accounts sum the jobs of each flow, so that its counters outlive a restart.
type accounts struct {
	node func(*Points)

	mu      sync.Mutex
	running map[string]func(histograms bool) stats.Job
	flows   map[string]*flowAccount
	uses    int
}

type flowAccount struct {
	lastUse  int
	ended    stageTotals // of its jobs that have ended
	probes   map[string]*probe
	arrivals stats.Arrivals
}

// stageTotals are by the name of the stage.
type stageTotals map[string]stats.Stage

func (t stageTotals) add(job stats.Job, running bool) {
	for _, s := range job.Stages {
		if s.Kind == graph.Inlet {
			continue
		}
		if !running {
			s.Vacate()
			s.Capacity = 0
			for i := range s.Classes {
				s.Classes[i].Objective, s.Classes[i].Outcome.Delays = stats.Objective{}, stats.Histogram{}
			}
		}
		total := t[s.Name]
		total.Kind, s.Outcome.Delays, s.Services = s.Kind, stats.Histogram{}, stats.Coarse{}
		total.Merge(s)
		t[s.Name] = total
	}
}

// flow returns the account of a flow. The caller holds mu.
func (a *accounts) flow(name string) *flowAccount {
	if a.flows == nil {
		a.flows = map[string]*flowAccount{}
	}
	f := a.flows[name]
	if f == nil {
		f = &flowAccount{ended: stageTotals{}, probes: map[string]*probe{}}
		a.flows[name] = f
	}
	a.uses++
	f.lastUse = a.uses
	return f
}

// Arrivals returns those of a flow, which are noted while the node is watched.
func (o *Observer) Arrivals(flow string) *stats.Arrivals {
	o.accounts.mu.Lock()
	defer o.accounts.mu.Unlock()
	return &o.accounts.flow(flow).arrivals
}

func (a *accounts) start(id string, measure func(bool) stats.Job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running == nil {
		a.running = map[string]func(bool) stats.Job{}
	}
	a.running[id] = measure
}

func (a *accounts) end(final stats.Job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.running, final.ID)
	a.flow(final.Name).ended.add(final, false)
	if len(a.flows) >= len(a.running)+keptFlows+keptFlows/10 {
		a.forgetOldFlows()
	}
}

func (a *accounts) forgetOldFlows() {
	for _, measure := range a.running {
		a.flow(measure(false).Name)
	}
	names := slices.SortedFunc(maps.Keys(a.flows), func(x, y string) int {
		return cmp.Compare(a.flows[y].lastUse, a.flows[x].lastUse)
	})
	for _, name := range names[len(a.running)+keptFlows:] {
		delete(a.flows, name)
	}
}

func (a *accounts) totals() map[string]stageTotals {
	a.mu.Lock()
	defer a.mu.Unlock()
	totals := map[string]stageTotals{}
	for name, f := range a.flows {
		totals[name] = maps.Clone(f.ended)
	}
	for _, measure := range a.running {
		job := measure(false)
		if totals[job.Name] == nil {
			totals[job.Name] = stageTotals{}
		}
		totals[job.Name].add(job, true)
	}
	return totals
}

// points reads every counter and gauge.
func (a *accounts) points() (points Points) {
	for flow, stages := range a.totals() {
		classes := map[string]stats.Class{}
		for stage, s := range stages {
			points.addStage(flow, stage, s)
			for _, c := range s.Classes {
				c.Add(classes[c.Name])
				classes[c.Name] = c
			}
		}
		for _, c := range classes {
			points.addClass(flow, c, len(classes) > 1)
		}
	}
	a.node(&points)
	return points
}

func (p *Points) addClass(flow string, c stats.Class, oneOfSeveral bool) {
	add := func(metric *Metric, value float64) { p.Add(metric, value, flow, c.Name) }
	if oneOfSeveral {
		add(classDelivered, float64(c.Outcome.Values))
		add(classDelayTime, c.Outcome.Seconds)
		add(classMissed, float64(c.Outcome.LateValues))
		add(classLost, float64(c.Dropped+c.Failed))
		add(classWaiting, float64(c.Waiting))
	}
	if c.Objective.Fraction > 0 {
		add(objectivePenalty, c.Objective.Penalty)
		add(objectiveUnmet, map[bool]float64{true: 1}[c.Objective.Unmet])
	}
}

func (p *Points) addStage(flow, stage string, s stats.Stage) {
	add := func(metric *Metric, value float64) { p.Add(metric, value, flow, stage) }
	add(stageFailed, float64(s.Failed))
	add(flowCost, s.Outcome.Cost)
	for reason, n := range s.Dropped {
		p.Add(stageDropped, float64(n), flow, stage, message.DropReason(reason).Error())
	}
	if s.Kind == graph.Outlet {
		return // what it did not lose is counted beyond the link
	}
	add(stageReceived, float64(s.In))
	add(stageDone, float64(s.Done))
	if s.Kind == graph.Source {
		add(sourceHeldBack, float64(s.HeldBack))
		return
	}
	add(stageServed, float64(s.Served))
	add(stageWaitTime, s.Wait.Seconds())
	add(stageServiceTime, s.Service.Seconds())
	add(queueLength, float64(s.Waiting))
	add(queueLongestWait, s.LongestWait.Seconds())
	add(stageLongestCall, s.LongestCall.Seconds())
	add(queueCapacity, float64(s.Capacity))
	if s.Kind == graph.Sink {
		add(flowDelivered, float64(s.Outcome.Values))
		add(flowDelayTime, s.Outcome.Seconds)
		add(flowMissed, float64(s.Outcome.LateValues))
	}
}
