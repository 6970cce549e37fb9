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

	// Objective is zero unless the class's cost is a qos.SLO.
	Objective ObjectiveReport `json:"objective,omitzero"`
}

// ObjectiveReport says how a qos.SLO stands.
type ObjectiveReport struct {
	Fraction float64       `json:"fraction"`
	Within   time.Duration `json:"within_ns"`
	// Achieved is the fraction of all messages so far that were in time. Dropped and failed ones were not.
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
	for i, c := range classes {
		row := reportClass(c)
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
	row := ClassReport{
		Name: c.Name, Delivered: o.Values, Dropped: c.Dropped, Failed: c.Failed, Waiting: c.Waiting, OnTime: o.Values - o.LateValues,
		Mean: time.Duration(math.Round(ratio(o.Seconds, float64(o.Values)) * float64(time.Second))),
		P50:  o.Percentile(50), P99: o.Percentile(99), Max: o.Max, MeanCost: ratio(o.Cost, float64(o.Values+o.Lost)),
	}
	if goal := c.Objective; goal.Fraction > 0 {
		row.Objective = ObjectiveReport{goal.Fraction, goal.Within, 1 - ratio(float64(o.LateValues+o.Lost), float64(o.Values+o.Lost)), goal.Penalty, goal.Unmet}
	}
	return row
}

// String returns one line.
func (o ObjectiveReport) String() string {
	text := fmt.Sprintf("%.6g%% within %s is the objective, and %.6g%% have missed that", 100*o.Fraction, table.Duration(o.Within), (1e4-math.Floor(1e4*o.Achieved))/100)
	if o.Unmet {
		text += "; it cannot be met at any penalty"
	}
	return text
}
