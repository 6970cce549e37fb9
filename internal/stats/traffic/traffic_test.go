package traffic

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
)

func TestSparseFlowKeepsItsRate(t *testing.T) {
	var h Readings
	for second := range int64(1000) {
		job := stats.JobSurvey{Rows: []stats.Row{{Stage: stats.Stage{Kind: graph.Source, Counts: stats.Counts{In: second / 10}}}}}
		recent := h.Add(time.Duration(second)*time.Second, []stats.JobSurvey{job})
		if second < 100 {
			continue
		}
		if len(recent) != 1 || len(h[""]) > windowReadings+1 {
			t.Fatalf("at %d s: %d flows, from %d readings", second, len(recent), len(h[""]))
		}
		if rate := float64(recent[0].recent[0].In) / recent[0].seconds; math.Abs(rate-0.1) > 0.01 {
			t.Fatalf("at %d s the rate is %v", second, rate)
		}
	}
}

func TestPlanFollowsTheCounters(t *testing.T) {
	stage := func(name string, kind graph.Kind, in, out int64, service time.Duration, inputs ...string) stats.Row {
		return stats.Row{Stage: stats.Stage{Name: name, Kind: kind, Server: graph.CPU, Inputs: inputs,
			Counts: stats.Counts{In: in, Out: out, Served: in, Service: time.Duration(in) * service}}}
	}
	job := stats.JobSurvey{ID: "1", Flow: "f", Rows: []stats.Row{
		stage("read", graph.Source, 1000, 1000, 0),
		stage("try", graph.Operator, 1000, 1000, 100*time.Microsecond, "read"),
		stage("good", graph.Operator, 900, 0, 200*time.Microsecond, "try"),
		stage("bad", graph.Sink, 100, 0, time.Millisecond, "try"),
		stage("alert", graph.Sink, 0, 0, 0, "good"),
	}, Costs: stats.Costs{"bad": qos.Constant(0), "alert": qos.Constant(109)}}
	start := job
	start.Rows = slices.Clone(job.Rows)
	for i := range start.Rows {
		start.Rows[i].Counts = stats.Counts{}
	}
	var h Readings
	h.Add(0, []stats.JobSurvey{start})
	plan := NewPlan(h.Add(time.Second, []stats.JobSurvey{job}), []stats.Server{{Name: graph.CPU, Workers: 1}})

	// The alert that has never been raised counts as 9 a second, beside 100 failures.
	costs, err := smbs.Replay().Costs(context.Background(), plan.Problem, []smbs.Shares{nil}, smbs.Trial{Visits: 10_000})
	if err != nil || math.Abs(costs[0]-9) > 1e-6 {
		t.Errorf("got a mean cost of %v (%v), want 9, from %+v", costs, err, plan.Problem)
	}
}
