package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/flow"
)

// runPart runs a flow's graph from saved state, with its source replaced by one
// that emits events and then reports phase. It returns the state that is left.
func runPart(t *testing.T, g *graph.Graph, saved map[int][][]byte, events []event, phase message.Phase) map[int][][]byte {
	g.Stages[0].Code = engine.Produce(func(ctx context.Context, e *engine.Emitter[event]) error {
		for _, v := range events {
			if err := e.Emit(ctx, v, engine.Birth{}); err != nil {
				return err
			}
		}
		e.Advance(message.Progress{Watermark: message.BeforeTime, Phase: phase})
		return nil
	})
	node := actors.Start(actors.Config{Policy: policies.FIFO(), Servers: map[string]int{graph.CPU: 2}, Logger: slog.New(slog.DiscardHandler)})
	job, left := node.Prepare(g), map[int][][]byte{}
	job.SetPart(&actors.Part{})
	var problems []error
	for i, states := range saved {
		problems = append(problems, job.Restore(i, states, state.Move{}))
	}
	job.Start()
	<-job.Done()
	for i, stage := range g.Stages {
		if stage.Code.Keeps() != nil {
			states, err := job.Save(i, 0)
			left[i], problems = states, append(problems, err)
		}
	}
	job.Release()
	if err := errors.Join(append(problems, node.Stop(), job.Err())...); err != nil {
		t.Fatal(err)
	}
	return left
}

func TestStateThatMovesGivesTheSameResults(t *testing.T) {
	type stream = flow.Stream[event]
	keyed := func(in stream) flow.Keyed[string, event] { return byEventTime(in, 5*time.Second) }
	two := flow.Parallel(2)
	events := slices.Concat(eventsAt("a", 1, 8, 4), eventsAt("b", 9, 22, 19), eventsAt("a", 2, 21, 30, 27, 60))
	for name, build := range map[string]func(stream) *record{
		"sliding": func(in stream) *record {
			return recordPanes(keyed(in), flow.Sliding(10*time.Second, 5*time.Second), two)
		},
		"session": func(in stream) *record { return recordPanes(keyed(in), flow.Session(10*time.Second), two) },
		"batch":   func(in stream) *record { return recordValues(flow.Batch(in, "batch", 4, time.Hour)) },
		"join": func(in stream) *record {
			both := keyed(in)
			return recordValues(flow.Join(both, both, "join", 7*time.Second, describePair, two))
		},
		"left join": func(in stream) *record {
			both := keyed(in)
			return recordValues(flow.LeftJoin(both, both, "join", 7*time.Second, 3*time.Second,
				func(l event, found []event) string { return fmt.Sprint(l, found) }, two))
		},
		"timers": func(in stream) *record {
			return recordValues(flow.ProcessTimed(keyed(in), "quiet", countAndWait, reportCount, two))
		},
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow()
			out := build(flow.FromSlice[event](f, "in", nil))
			g := graph.Of(f)
			runPart(t, g, nil, events, message.Ended)
			want := slices.Sorted(slices.Values(out.take()))
			for _, cut := range []int{2, 6, 9} {
				runPart(t, g, runPart(t, g, nil, events[:cut], message.Suspended), events[cut:], message.Ended)
				if got := slices.Sorted(slices.Values(out.take())); len(got) == 0 || !slices.Equal(got, want) {
					t.Errorf("moved after %d values, it gave %q, want %q", cut, got, want)
				}
			}
		})
	}
}
