// Package planning answers, by simulation, what a workload will need at another load.
package planning

import (
	"slices"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

// A Goal is a deadline or an objective: of a flow, or of one of its classes or last stages.
type Goal struct {
	Flow     string        `json:"flow"`
	Class    string        `json:"class,omitempty"`
	Stage    string        `json:"stage,omitempty"`
	Fraction float64       `json:"fraction"`
	Within   time.Duration `json:"within_ns"`
}

// An Outcome is how a goal fares.
type Outcome struct {
	OnTime float64       `json:"on_time"` // a message that is lost is not
	P99    time.Duration `json:"p99_ns"`
	Met    bool          `json:"met"`
}

// CostOf returns the cost of a part of a flow of a resolved model.
func CostOf(f sim.Flow, class, stage string) qos.Func {
	if i := slices.IndexFunc(f.Classes, func(c sim.Class) bool { return c.Name == class }); i >= 0 {
		return f.Classes[i].Cost
	}
	if i := slices.IndexFunc(f.Stages, func(s sim.Stage) bool { return s.Name == stage }); i >= 0 {
		return f.Stages[i].Cost
	}
	return f.Cost
}

// goalsOf takes a deadline to be met if a fraction of the messages are in time.
func goalsOf(m sim.Model, fraction float64) (goals []Goal) {
	for _, f := range m.Flows {
		add := func(class, stage string) {
			cost := CostOf(f, class, stage)
			if fraction, within, ok := cost.Objective(); ok {
				goals = append(goals, Goal{f.Name, class, stage, fraction, within})
			}
			if knee, ok := cost.Knee(); ok && cost.WithPenalty(1) == cost {
				goals = append(goals, Goal{f.Name, class, stage, fraction, knee})
			}
		}
		usesOwn := false
		for i, s := range f.Stages {
			if s.Cost != (qos.Func{}) {
				add("", s.Name)
			} else if !slices.ContainsFunc(f.Stages, func(below sim.Stage) bool { return slices.Contains(below.After, i) }) {
				usesOwn = true
			}
		}
		for _, c := range f.Classes {
			add(c.Name, "")
		}
		if usesOwn && len(f.Classes) == 0 {
			add("", "")
		}
	}
	return goals
}

// outcomeIn leaves out of a flow's figures those of its stages that have costs of their own. Its p99 still has them.
func (g Goal) outcomeIn(r sim.Result) Outcome {
	f := r.Flows[slices.IndexFunc(r.Flows, func(f sim.FlowResult) bool { return f.Name == g.Flow })]
	for _, part := range r.Parts {
		switch {
		case part.Name != g.Flow || part.Tenant != "":
		case part.Class == g.Class && part.Stage == g.Stage:
			f = part.FlowResult
		case g.Class == "" && g.Stage == "":
			f.OnTime, f.Delivered, f.Dropped, f.Failed = f.OnTime-part.OnTime, f.Delivered-part.Delivered, f.Dropped-part.Dropped, f.Failed-part.Failed
		}
	}
	o := Outcome{OnTime: 1, P99: f.P99}
	if ended := f.Delivered + f.Dropped + f.Failed; ended > 0 {
		o.OnTime = float64(f.OnTime) / float64(ended)
	}
	o.Met = o.OnTime >= g.Fraction
	return o
}
