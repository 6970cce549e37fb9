package flow

import (
	"slices"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
)

// This file is how an EventTime stage finds the logs above it, and the stages that wait for it below.

func partitionsOf(running *engine.Stage) *partition.Set {
	return engine.Shared[partition.Set](running.Job())
}

// keepBesideLogs has the stage that has just made s, and all above it, run on one node
// and pass watermarks in order. It returns the names of the logs.
func (s Stream[T]) keepBesideLogs() (names []string) {
	var logs, carriers []*graph.Stage
	seen := map[*graph.Stage]bool{}
	for pending := []*graph.Stage{s.stage()}; len(pending) > 0; pending = pending[1:] {
		if stage := pending[0]; stage.Kind == graph.Source {
			logs, names = append(logs, stage), append(names, stage.Name)
		} else {
			carriers = append(carriers, stage)
		}
		for _, edge := range pending[0].Inputs {
			if !seen[edge.From] {
				seen[edge.From], pending = true, append(pending, edge.From)
			}
		}
	}
	if len(logs) == 0 {
		return nil
	}
	for _, stage := range append(carriers, logs...) {
		if (stage.Nodes != nil || stage.Kind == graph.Source) && !slices.Equal(stage.Nodes, logs[0].Nodes) {
			s.problem("follows the partitions of %q, so %q must run with that; give them the same flow.On", logs[0].Name, stage.Name)
		}
	}
	for _, stage := range carriers {
		stage.Beside, stage.EventTime = logs[0], true
	}
	return names
}

func timeKeepersBelow(stage *graph.Stage) (names []string) {
	for below := range stage.Below {
		if below.KeepsTime {
			names = append(names, below.Name)
		}
	}
	return names
}

// trackPartitions returns the state of the partitions of a source that reads a log.
func trackPartitions(source *engine.Source) *partition.Log {
	running := source.Stage()
	tracked := partitionsOf(running).Log(running.Name)
	tracked.Open(partition.LogConfig{Source: source, KeepOpen: siteOf(running).KeepOpen, FeedsTable: running.FeedsTable})
	return tracked
}
