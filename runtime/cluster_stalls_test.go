package runtime_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestAStageThatIsMovingIsStillHeldBack(t *testing.T) {
	const inputs, fan = 3000, 100
	for _, replicas := range []int{1, 3} {
		var made, delivered atomic.Int64
		var stuck chan struct{}
		atSite(t, func(string) *flow.Flow {
			f := flow.New("f", qos.Linear(1))
			many := flow.FlatMap(flow.FromSlice(f, "in", make([]int, inputs)), "split", func(_ context.Context, v int, emit func(int)) error {
				for range fan {
					emit(v)
					made.Add(1)
				}
				return nil
			}, flow.On("b", "a"), flow.Parallel(replicas))
			flow.Sink(many, "out", func(context.Context, int) error {
				<-stuck
				delivered.Add(1)
				return nil
			})
			return f
		}, func(s *site) {
			stuck = make(chan struct{})
			s.start("a", "b")
			job := s.deploy()
			time.Sleep(5 * time.Second)
			before := made.Load()
			time.AfterFunc(20*time.Second, func() {
				if made.Load() > 3*before {
					s.t.Errorf("it had made %d, and now %d", before, made.Load())
				}
				close(stuck)
			})
			s.stop("b")
			if s.finish(job); delivered.Load() != inputs*fan {
				s.t.Errorf("%d were delivered", delivered.Load())
			}
			time.Sleep(20 * time.Second)
		})
	}
}

func TestAFlowThatWaitsForADeadNodeSaysSo(t *testing.T) {
	atSite(t, func(string) *flow.Flow {
		f := flow.New("orders", qos.Linear(1))
		stored := flow.Filter(pacedNumbers(f, 3000), "store", func(int) bool { return true }, flow.On("b"))
		flow.Sink(stored, "notify", func(context.Context, int) error { return nil })
		return f
	}, func(s *site) {
		s.start("a", "b")
		a := s.nodes["a"]
		monitor, job := a.Monitor(), s.deploy()
		time.Sleep(time.Second)
		died := time.Now()
		s.kill("b")
		for _, after := range []time.Duration{3 * time.Second, 15 * time.Second} {
			time.Sleep(time.Until(died.Add(after)))
			report := job.Report()
			store := report.Stages[1]
			if backlog := int64(after / (10 * time.Millisecond)); report.Stalled != "store is waiting for node b" ||
				!slices.Equal(store.Awaits, []string{"b"}) || store.Waiting < backlog-30 || store.Waiting > backlog+30 {
				s.t.Errorf("after %v it says %q, of %+v", after, report.Stalled, store)
			}
		}
		if gone := a.Report().Gone; len(gone) != 1 || gone[0].Name != "b" || gone[0].Left || gone[0].Since.Sub(died).Abs() > time.Second {
			s.t.Errorf("gone = %+v", gone)
		}

		s.start("b")
		time.Sleep(time.Second)
		if report := a.Report(); report.Gone != nil || report.Flows[0].Stalled != "" {
			s.t.Errorf("with b back: %+v", report)
		}
		for _, step := range monitor.Slowest()[0].Steps {
			if isLong := step.Wait+step.Link > 10*time.Second; isLong != (step.Kind == "away" && step.Stage == "store") {
				s.t.Errorf("step = %+v", step)
			}
		}
		if !slices.ContainsFunc(monitor.Slowest()[0].Steps, func(step runtime.Step) bool { return step.Kind == "away" }) {
			s.t.Error("no step is the wait for the node")
		}
		s.finish(job)
	})
}
