package runtime

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/model/fair"
	"github.com/actord/actord/internal/stats"
)

// ClassReport holds the figures of one class of a flow. They count each value of a batch.
type ClassReport struct {
	Name      string `json:"name"` // "" for the messages that are in none
	Delivered int64  `json:"delivered"`
	Dropped   int64  `json:"dropped"`
	Failed    int64  `json:"failed"`
	Waiting   int64  `json:"waiting"` // in queues
	OnTime    int64  `json:"on_time"`

	Mean     time.Duration `json:"mean_ns"`
	P50      time.Duration `json:"p50_ns"`
	P99      time.Duration `json:"p99_ns"`
	Max      time.Duration `json:"max_ns"`
	MeanCost float64       `json:"mean_cost"`

	// Objective is zero unless the class's cost is a qos.SLO. Each sink is judged by itself, and this is the one that fares worst.
	Objective ObjectiveReport `json:"objective,omitzero"`
}

// ObjectiveReport says how a qos.SLO stands at one sink.
type ObjectiveReport struct {
	Sink     string        `json:"sink"`
	Fraction float64       `json:"fraction"`
	Within   time.Duration `json:"within_ns"`
	// Achieved is the fraction of the sink's values so far that were in time. Those dropped or failed on the way to it were not.
	Achieved float64 `json:"achieved"`
	// Penalty is what a miss now costs to the scheduler.
	Penalty float64 `json:"penalty"`
	// Unmet says that it is being missed even at the highest penalty: more urgency will not help.
	Unmet bool `json:"unmet"`
}

// TenantReport names one of a flow's heaviest tenants.
type TenantReport struct {
	Name string `json:"name"`
	// Messages is exact while there have been up to 64 tenants. Past that it may be short by a 64th of all messages.
	Messages int64 `json:"messages"`
}

// addClasses gives a report its classes, objective and tenants.
func (f *FlowReport) addClasses(stages []stats.Stage) {
	var classes []stats.Class
	var tenants []fair.Count
	for _, s := range stages {
		classes = stats.AddClasses(classes, s.Classes)
		// Where a stream splits, each branch has counted the same messages.
		if i := slices.IndexFunc(stages, func(other stats.Stage) bool { return len(other.Tenants) > 0 }); i >= 0 && stages[i].Name == s.Name {
			tenants = append(tenants, s.Tenants...)
		}
	}
	for _, t := range fair.Top(tenants) {
		f.Tenants = append(f.Tenants, TenantReport{t.Tenant, t.Messages})
	}
	var objectives map[string][]stats.Timeliness // by class
	if slices.ContainsFunc(classes, func(c stats.Class) bool { return c.Objective.Fraction > 0 }) {
		objectives = objectivesOf(stages)
	}
	for _, o := range objectives[""] {
		f.Objectives = append(f.Objectives, reportObjective(o))
	}
	for i, c := range classes {
		row := reportClass(c)
		if atSinks := objectives[c.Name]; atSinks != nil {
			row.Objective = reportObjective(slices.MinFunc(atSinks, stats.CompareStanding))
		}
		if i == 0 {
			f.Objective = row.Objective
		}
		if i > 0 || len(classes) > 1 && row.Delivered+row.Dropped+row.Failed+row.Waiting > 0 {
			f.Classes = append(f.Classes, row)
		}
	}
}

func reportClass(c stats.Class) ClassReport {
	o := c.Outcome
	return ClassReport{
		Name: c.Name, Delivered: o.Values, Dropped: c.Dropped, Failed: c.Failed, Waiting: c.Waiting, OnTime: o.Values - o.LateValues,
		Mean: time.Duration(math.Round(ratio(o.Seconds, float64(o.Values)) * float64(time.Second))),
		P50:  o.Percentile(50), P99: o.Percentile(99), Max: o.Max, MeanCost: ratio(o.Cost, float64(o.Values+o.Lost)),
	}
}

// objectivesOf returns, by class, the figures of each sink at which that class has an objective.
func objectivesOf(stages []stats.Stage) map[string][]stats.Timeliness {
	objectives := map[string][]stats.Timeliness{}
	for _, t := range stats.TimelinessOf(stages) {
		if t.Objective.Fraction > 0 {
			objectives[t.Class] = append(objectives[t.Class], t)
		}
	}
	return objectives
}

func reportObjective(t stats.Timeliness) ObjectiveReport {
	goal := t.Objective
	return ObjectiveReport{Sink: t.Sink, Fraction: goal.Fraction, Within: goal.Within, Achieved: t.Achieved(), Penalty: goal.Penalty, Unmet: goal.Unmet}
}

// String returns one line.
func (o ObjectiveReport) String() string {
	text := fmt.Sprintf("%.6g%% within %s is the objective, and %.6g%% have missed that at %q",
		100*o.Fraction, table.Duration(o.Within), (1e4-math.Floor(1e4*o.Achieved))/100, o.Sink)
	if o.Unmet {
		text += "; it cannot be met at any penalty"
	}
	return text
}
