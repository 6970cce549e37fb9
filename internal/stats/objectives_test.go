package stats

import (
	"slices"
	"testing"

	"github.com/actord/actord/internal/graph"
)

func TestALossCountsOnceAtEachSinkBelowIt(t *testing.T) {
	stage := func(name string, kind graph.Kind, failed, delivered int64, inputs ...string) Stage {
		class := Class{Failed: failed, Outcome: Outcome{Values: delivered}}
		return Stage{Name: name, Kind: kind, Inputs: inputs, Counts: Counts{Failed: failed}, Classes: []Class{class}}
	}
	got := TimelinessOf([]Stage{
		stage("in", graph.Source, 1, 0),
		stage("left", graph.Operator, 10, 0, "in"),
		stage("left", graph.Operator, 20, 0, "in"), // on another node
		stage("right", graph.Operator, 0, 0, "in"),
		stage("both", graph.Sink, 100, 5, "left", "right"),
		stage("one", graph.Sink, 0, 7, "right"),
	})
	want := []Timeliness{{Sink: "both", OnTime: 5, Lost: 131}, {Sink: "one", OnTime: 7, Lost: 1}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheObjectiveThatFaresWorstComesFirst(t *testing.T) {
	want := []Timeliness{
		{Sink: "unmet", OnTime: 100, Objective: Objective{Fraction: 0.9, Unmet: true}},
		{Sink: "allows none", OnTime: 999, Late: 1, Objective: Objective{Fraction: 1}},
		{Sink: "twice its allowance", OnTime: 98, Late: 2, Objective: Objective{Fraction: 0.99}},
		{Sink: "half its allowance", OnTime: 95, Lost: 5, Objective: Objective{Fraction: 0.9, Penalty: 1000}},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, CompareStanding)
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
