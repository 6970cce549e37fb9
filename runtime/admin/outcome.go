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

	deadlines      deadlines
	inTime, missed int64 // of the messages that have a deadline

	// These are of its sources.
	shed, heldBack   int64
	stalled, farAway bool
	latest           stats.Lateness
}

// deadlines are those of a flow's sinks and classes.
type deadlines struct {
	any       bool
	longest   time.Duration // 0 if some messages have none
	allowance float64       // the part that an objective lets be late, if all are objectives
	classes   map[string]bool
}

func (d *deadlines) add(class string, cost qos.Func) bool {
	knee, has := cost.Knee()
	fraction, _, isObjective := cost.Objective()
	if d.classes == nil {
		d.classes, d.longest, d.allowance = map[string]bool{}, knee, 1
	}
	if !has || d.longest == 0 {
		d.longest = 0
	} else {
		d.longest = max(d.longest, knee)
	}
	if isObjective {
		d.allowance = min(d.allowance, 1-fraction)
	} else if has {
		d.allowance = 0
	}
	d.any, d.classes[class] = d.any || has, d.classes[class] || has
	return has
}

func outcomeOf(job *runtime.Job, figures stats.Job, node string) outcome {
	g := graph.Of(job.Flow())
	costs := stats.CostsOf(g)
	whole := outcome{job: job, classes: map[string]outcome{}, latest: inspect.Arrivals(job).Latest()}
	for _, s := range figures.Stages {
		whole.add(s.Outcome)
		for i, c := range s.Classes {
			class := whole.classes[c.Name]
			class.job = job
			class.add(c.Outcome)
			whole.classes[c.Name] = class
			cost := costs[s.Name]
			if c.Name != "" {
				cost = g.Classes[g.ClassNamed(c.Name)-1].Cost
			}
			// Where there are classes, the messages that have none count once there are any.
			if s.Kind == graph.Sink && (i > 0 || len(s.Classes) == 1 || c.Outcome.Values > 0) && whole.deadlines.add(c.Name, cost) {
				whole.inTime, whole.missed = whole.inTime+c.Outcome.Values-c.Outcome.LateValues, whole.missed+c.Outcome.LateValues
			}
		}
		if s.Kind == graph.Source {
			whole.shed, whole.heldBack = whole.shed+s.AllDropped(), whole.heldBack+s.HeldBack
			whole.stalled, whole.farAway = whole.stalled || s.Stalled, whole.farAway || s.Node != node && s.Replicas > 0
		}
	}
	for _, s := range figures.Stages {
		for _, c := range s.Classes {
			if whole.deadlines.classes[c.Name] || c.Name == "" && whole.deadlines.any {
				whole.missed += c.Dropped + c.Failed
			}
		}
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
	added.inTime, added.missed = max(o.inTime-earlier.inTime, 0), max(o.missed-earlier.missed, 0)
	added.shed, added.heldBack = max(o.shed-earlier.shed, 0), max(o.heldBack-earlier.heldBack, 0)
	added.classes = map[string]outcome{}
	for name, class := range o.classes {
		added.classes[name] = class.since(earlier.classes[name])
	}
	return added
}

func (o outcome) isHeld() bool { return o.stalled || o.heldBack > 0 }
