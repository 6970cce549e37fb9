package runtime_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Each property runs in a synctest bubble, which fails it on a deadlock, and on
// any goroutine that is left when it returns.

// sequences groups items into the runs whose order the stream must keep. Where
// it need keep none, a run is sorted.
func (m *modelled) sequences(items []item) map[string][]item {
	runs := map[string][]item{}
	for _, v := range items {
		run := v.Path
		if m.keyed {
			run = fmt.Sprint(run, " key ", keyOf(v))
		}
		runs[run] = append(runs[run], v)
	}
	for _, run := range runs {
		if !m.ordered {
			slices.SortFunc(run, func(a, b item) int { return cmp.Or(a.Origin-b.Origin, a.N-b.N) })
		}
	}
	return runs
}

func isSubsequence(part, whole []item) bool {
	for _, v := range whole {
		if len(part) > 0 && part[0] == v {
			part = part[1:]
		}
	}
	return len(part) == 0
}

// checkSinks fails unless each sink got, in order, all of its values or only some of them.
func (g *randomGraph) checkSinks(t *rapid.T, all bool) {
	for i, sink := range g.sinks {
		got := sink.got.all()
		if all && len(got) != len(sink.want) {
			t.Fatalf("sink %d got %d values, want %d", i, len(got), len(sink.want))
		}
		want := sink.sequences(sink.want)
		for run, items := range sink.sequences(got) {
			if !isSubsequence(items, want[run]) {
				t.Fatalf("sink %d, along %s:\n got %v\nwant %v", i, run, items, want[run])
			}
		}
	}
}

// checkAcks fails unless each done was called once, and with nil only if all that came of its value arrived.
func (g *randomGraph) checkAcks(t *rapid.T, lossless bool) {
	missing := map[int]int{}
	for _, sink := range g.sinks {
		for _, v := range sink.want {
			missing[v.Origin]++
		}
		for _, v := range sink.got.all() {
			missing[v.Origin]--
		}
	}
	if len(g.acks) != len(g.emitted) {
		t.Fatalf("%d values were emitted, and %d acknowledged", len(g.emitted), len(g.acks))
	}
	for origin := range g.emitted {
		calls := g.acks[origin]
		if len(calls) != 1 {
			t.Fatalf("done of %d was called with %v, want one call", origin, calls)
		}
		switch err := calls[0]; {
		case err == nil && missing[origin] == 0 && !g.failed[origin]:
		case errors.Is(err, errChosen) && g.failed[origin]:
		case errors.Is(err, flow.ErrDropped) && !lossless:
		default:
			t.Fatalf("done of %d got %v; %d of its values are missing, and failed is %v", origin, err, missing[origin], g.failed[origin])
		}
	}
}

func TestRandomGraphsMatchSequentialEvaluation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, opts := drawGraph(t, false), drawNode(t)
		rapid.SyncTest(t, func(t *rapid.T) {
			report, err := runtime.Run(t.Context(), []*flow.Flow{g.flow}, opts...)
			if err != nil || report.Flows[0].Dropped != 0 {
				t.Fatalf("error %v\n%v", err, report)
			}
			checkAccounts(t, report.Flows[0])
			g.checkSinks(t, true)
			g.checkAcks(t, true)
		})
	})
}

func TestRandomGraphsAccountForEveryMessageHoweverTheyEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, opts := drawGraph(t, rapid.Bool().Draw(t, "lossy")), drawNode(t)
		ending := rapid.SampledFrom([]string{"wait", "drain", "cancel", "shutdown"}).Draw(t, "ending")
		after := rapid.SampledFrom([]time.Duration{0, 50 * time.Microsecond, 3 * time.Millisecond, 20 * time.Millisecond}).Draw(t, "after")
		looks := rapid.IntRange(0, 20).Draw(t, "looks")
		rapid.SyncTest(t, func(t *rapid.T) {
			node, err := runtime.Start(t.Context(), opts...)
			if err != nil {
				t.Fatal(err)
			}
			job, err := node.Deploy(t.Context(), g.flow)
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(after)
			for range looks {
				checkAccounts(t, job.Report())
			}
			switch ending {
			case "drain":
				_ = job.Drain(t.Context())
			case "cancel":
				job.Cancel()
			case "shutdown":
				expired, cancel := context.WithCancel(t.Context())
				cancel()
				_ = node.Shutdown(expired)
			}
			abrupt := ending == "cancel" || ending == "shutdown"
			if err := job.Wait(t.Context()); err != nil && (!abrupt || !errors.Is(err, context.Canceled)) {
				t.Fatal(err)
			}
			checkAccounts(t, job.Report())
			g.checkSinks(t, false)
			g.checkAcks(t, !g.lossy && !abrupt)
			if err := node.Shutdown(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
	})
}
