package admin

import (
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
)

// An outcome is what a job's report leaves out.
type outcome struct {
	job     *runtime.Job
	cost    float64
	priced  int64
	delays  stats.Histogram
	classes map[string]outcome

	deadlines deadlines
	targets   []target

	// These are of its sources.
	shed, heldBack   int64
	stalled, farAway bool
	latest           stats.Lateness
}

// deadlines are those of a flow's sinks and classes.
type deadlines struct {
	longest time.Duration // 0 if some messages have none
	seen    bool
}

func (d *deadlines) add(cost qos.Func) bool {
	knee, has := cost.Knee()
	if !d.seen {
		d.seen, d.longest = true, knee
	}
	if !has || d.longest == 0 {
		d.longest = 0
	} else {
		d.longest = max(d.longest, knee)
	}
	return has
}

// A target is the values of one class at one sink, which have a deadline. Each is judged by itself.
type target struct {
	sink, class    string
	allowance      float64 // the part that an objective lets be late
	inTime, missed int64
}

func (t target) isMissed() bool { return float64(t.missed) > t.allowance*float64(t.missed+t.inTime) }

// onTime returns the part that was in time at the target that fares worst, among those that are chosen. It is nil if none has had anything.
func (o outcome) onTime(chosen func(target) bool) (worst *float64) {
	for _, t := range o.targets {
		if t.inTime+t.missed == 0 || !chosen(t) {
			continue
		}
		if part := float64(t.inTime) / float64(t.inTime+t.missed); worst == nil || part < *worst {
			worst = &part
		}
	}
	return worst
}

func outcomeOf(job *runtime.Job, figures stats.Job, node string) outcome {
	g := graph.Of(job.Flow())
	costs := stats.CostsOf(g)
	whole := outcome{job: job, classes: map[string]outcome{}, latest: inspect.Arrivals(job).Latest()}
	for _, s := range figures.Stages {
		whole.add(s.Outcome)
		for _, c := range s.Classes {
			class := whole.classes[c.Name]
			class.job = job
			class.add(c.Outcome)
			whole.classes[c.Name] = class
		}
		if s.Kind == graph.Source {
			whole.shed, whole.heldBack = whole.shed+s.AllDropped(), whole.heldBack+s.HeldBack
			whole.stalled, whole.farAway = whole.stalled || s.Stalled, whole.farAway || s.Node != node && s.Replicas > 0
		}
	}
	all := stats.TimelinessOf(figures.Stages)
	for i, t := range all {
		// Where there are classes, the messages that have none count once there are any.
		besideClasses := i+1 < len(all) && all[i+1].Sink == t.Sink
		if t.Class == "" && besideClasses && t.OnTime+t.Late+t.Lost == 0 {
			continue
		}
		cost := costs[t.Sink]
		if t.Class != "" {
			cost = g.Classes[g.ClassNamed(t.Class)-1].Cost
		}
		if !whole.deadlines.add(cost) {
			continue
		}
		added := target{sink: t.Sink, class: t.Class, inTime: t.OnTime, missed: t.Late + t.Lost}
		if fraction, _, isObjective := cost.Objective(); isObjective {
			added.allowance = 1 - fraction
		}
		whole.targets = append(whole.targets, added)
	}
	return whole
}

func (o *outcome) add(other stats.Outcome) {
	o.cost, o.priced, o.delays = o.cost+other.Cost, o.priced+other.Values+other.Lost, o.delays.Plus(other.Delays, 1)
}

// since returns what has been added to o. A restarted job counts from nothing.
func (o outcome) since(earlier outcome) outcome {
	if o.job != earlier.job {
		return o
	}
	added := o
	added.cost, added.priced, added.delays = o.cost-earlier.cost, o.priced-earlier.priced, o.delays.Plus(earlier.delays, -1)
	before := map[[2]string]target{}
	for _, t := range earlier.targets {
		before[[2]string{t.sink, t.class}] = t
	}
	added.targets = nil
	for _, t := range o.targets {
		was := before[[2]string{t.sink, t.class}]
		t.inTime, t.missed = max(t.inTime-was.inTime, 0), max(t.missed-was.missed, 0)
		added.targets = append(added.targets, t)
	}
	added.shed, added.heldBack = max(o.shed-earlier.shed, 0), max(o.heldBack-earlier.heldBack, 0)
	added.classes = map[string]outcome{}
	for name, class := range o.classes {
		added.classes[name] = class.since(earlier.classes[name])
	}
	return added
}

func (o outcome) isHeld() bool { return o.stalled || o.heldBack > 0 }
