package graph

import (
	"errors"
	"slices"
	"time"
)

// Recovery is what a restart does to a stage, and what the stage waits for afterwards.
type Recovery struct {
	Replay Replay // of a source
	// Actors says that its state is that of a user's actors, which no checkpoint has.
	Actors bool
	// Commits says that it is a sink that commits.
	Commits bool

	// LoadsTable says that it passes a table's rows on, and says when they have loaded.
	// LooksUp says that it keeps such a table, and FeedsTable that it is a source of one.
	LoadsTable, LooksUp, FeedsTable bool
	// RecallFor is how long its idle inputs count again when one of them wakes.
	RecallFor time.Duration
}

// Replay is how a source's values come again after a restart.
type Replay uint8

// The kinds of source.
const (
	NotReplayed Replay = iota
	ByPosition         // it goes on from a position that is in the checkpoint
	ByAck              // each value may come with a done function, which only running shows
	ByCaller           // a caller gets an answer or an error, whether or not a checkpoint holds the call
)

// CheckRestarts returns what would make the flow's results wrong after a restart.
// If its owner is elected, another node starts it again whenever that changes.
func (g *Graph) CheckRestarts(elected bool) error {
	var problems []error
	for _, stage := range g.Stages {
		var problem error
		switch {
		case stage.AllowRestartLoss:
		case g.Durable != nil:
			problem = g.checkSaved(stage)
		case stage.Kind == Source && (elected || stage.Resumes):
			problem = g.checkStateless(stage, elected)
		}
		problems = append(problems, problem)
	}
	return errors.Join(problems...)
}

const allowLoss = "accept the loss by giving it flow.AllowRestartLoss()"

// checkSaved is for a stage of a durable flow.
func (g *Graph) checkSaved(stage *Stage) error {
	switch {
	case stage.Actors:
		return g.errorf(stage, "runs actors, whose state no checkpoint holds, so a restart would lose it; keep state in flow.Process, or %s", allowLoss)
	case stage.Kind != Source || stage.Topic != "":
	case stage.Replay == NotReplayed:
		return g.errorf(stage, "can be neither replayed nor acknowledged, so a restart would lose or repeat its values; "+
			"use flow.FromLog, flow.FromSlice or Emitter.EmitAck, or %s", allowLoss)
	case stage.Replay == ByCaller:
		for below := range stage.Below {
			if below.keepsValues() || below.Commits {
				return g.errorf(stage, "answers calls before a checkpoint holds them, so stage %q could lose one that was answered; "+
					"take the requests with Emitter.EmitAck, or %s", below.Name, allowLoss)
			}
		}
	}
	return nil
}

// checkStateless is for a source of a flow that is not durable, whose stages start empty at each restart.
func (g *Graph) checkStateless(source *Stage, elected bool) error {
	const wayOut = "give the flow flow.Durable(), or " + allowLoss
	if source.Resumes {
		for below := range source.Below {
			if below.LoadsTable {
				return g.errorf(source, "goes on from where it was after a restart, but the table of stage %q starts empty; "+
					"have it read from its start in each run, as kafka.Config.Reread does, %s", below.Readers[0].Name, wayOut)
			}
		}
	}
	// A table that is read again in each run loses nothing, and neither do the stages that only make its rows.
	for _, below := range source.belowUpToTables() {
		switch {
		case below.keepsValues() && source.Resumes:
			return g.errorf(source, "goes on from where it was after a restart, but the state of stage %q starts empty; %s", below.Name, wayOut)
		case below.keepsValues() && elected:
			return g.errorf(source, "feeds stage %q, whose state is lost when a node goes, or another is elected to run the flow; %s", below.Name, wayOut)
		case below.Commits && elected:
			return g.errorf(source, "feeds stage %q, whose output would be lost or repeated when another node is elected to run the flow; %s", below.Name, wayOut)
		}
	}
	return nil
}

// keepsValues reports whether the stage has keyed state that comes of its values, as opposed to a table's rows.
func (s *Stage) keepsValues() bool {
	return s.Key != nil && !s.LooksUp && !s.AllowRestartLoss
}

// belowUpToTables returns the stages below this one from which messages can reach a sink other than as a table's rows.
func (s *Stage) belowUpToTables() []*Stage {
	reachesSink := map[*Stage]bool{}
	var reaches func(*Stage) bool
	reaches = func(stage *Stage) bool {
		if _, seen := reachesSink[stage]; !seen && !stage.LoadsTable {
			reachesSink[stage] = stage.Kind == Sink
			for _, reader := range stage.Readers {
				reachesSink[stage] = reaches(reader) || reachesSink[stage]
			}
		}
		return reachesSink[stage]
	}
	reaches(s)
	return slices.DeleteFunc(slices.Collect(s.Below), func(stage *Stage) bool { return !reachesSink[stage] })
}
