package runtime_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func secondOf(v int) time.Time { return time.Unix(int64(v), 0) }

func sumOf(sum, v int) int { return sum + v }

func TestClusterWindowsAndJoinsMatchOneNode(t *testing.T) {
	build := func(out *collected[int], opts ...flow.FlowOption) *flow.Flow {
		f := newFlow("timed", opts...)
		timed := flow.EventTime(pacedNumbers(f, 400), secondOf, 3*time.Second)
		keyed := flow.KeyBy(timed, func(v int) int { return v % 5 })
		panes := flow.Window(keyed, "sum", flow.Sliding(40*time.Second, 20*time.Second), sumOf, flow.Parallel(3))
		sums := flow.Map(panes, "value", func(_ context.Context, p flow.Pane[int, int]) (int, error) { return -p.Value, nil })
		thirds := flow.KeyBy(flow.Filter(timed, "thirds", func(v int) bool { return v%3 == 0 }), func(v int) int { return v % 5 })
		pairs := flow.Join(keyed, thirds, "pair", 10*time.Second, func(l, r int) int { return 1000*l + r }, flow.Parallel(2))
		flow.Sink(flow.Merge(sums, pairs), "collect", out.add)
		return f
	}
	var alone, spread collected[int]
	atSite(t, func(string) *flow.Flow { return build(&spread, flow.Spread()) }, func(s *site) {
		_, err := runtime.Run(s.patience(), []*flow.Flow{build(&alone)})
		s.must(err)
		s.start("a", "b", "c")
		job := s.deploy()
		for _, node := range []string{"b", "c"} {
			time.Sleep(1101 * time.Millisecond)
			s.stop(node)
		}
		if !slices.ContainsFunc(spread.all(), func(v int) bool { return v < 0 }) {
			s.t.Error("no watermark has closed a window")
		}
		report := s.finish(job)
		if got, want := slices.Sorted(slices.Values(spread.all())), slices.Sorted(slices.Values(alone.all())); !slices.Equal(got, want) {
			s.t.Errorf("got %d results, and one node gives %d\n%v", len(got), len(want), report)
		}
	})
}

func TestClusterAcksFollowMessagesHeldInState(t *testing.T) {
	for name, c := range map[string]struct {
		upset func(*site)
		lost  bool
	}{
		"its node leaves":       {upset: func(s *site) { s.stop("c") }},
		"the node above leaves": {upset: func(s *site) { s.stop("b") }},
		"its node dies":         {upset: func(s *site) { s.kill("c") }, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			var acks collected[acked]
			var out collected[[]int]
			atSite(t, func(string) *flow.Flow {
				f := newFlow("held")
				relayed := flow.Map(ackedNumbers(f, 200, &acks, flow.AllowRestartLoss()), "relay", identity, flow.On("b", "a"))
				gather := func(all []int, v int) []int { return append(all, v) }
				panes := flow.Window(flow.KeyBy(relayed, func(v int) int { return v % 2 }), "gather", flow.Tumbling(time.Hour), gather, flow.On("c", "a"))
				flow.Sink(panes, "collect", func(ctx context.Context, p flow.Pane[int, []int]) error { return out.add(ctx, p.Value) })
				return f
			}, func(s *site) {
				s.start("a", "b", "c")
				job := s.deploy()
				time.Sleep(1005 * time.Millisecond)
				if c.upset(s); len(acks.all()) > 0 {
					s.t.Errorf("%+v was acknowledged while state held it", acks.all()[0])
				}
				s.finish(job)
				delivered, failed := slices.Concat(out.all()...), 0
				for _, ack := range acks.all() {
					if errors.Is(ack.err, flow.ErrDropped) && strings.Contains(ack.err.Error(), "died") {
						failed++
					} else if ack.err != nil || !slices.Contains(delivered, ack.n) {
						s.t.Errorf("%d ended with %v; delivered: %v", ack.n, ack.err, slices.Contains(delivered, ack.n))
					}
				}
				if len(acks.all()) != 200 || failed+len(delivered) != 200 || (failed > 0) != c.lost {
					s.t.Errorf("of %d acknowledged, %d failed and %d were delivered", len(acks.all()), failed, len(delivered))
				}
			})
		})
	}
}

func TestClusterInputIsIdleOnlyWhileConnected(t *testing.T) {
	for _, cutOff := range []bool{false, true} {
		var out collected[flow.Pane[int, int]]
		atSite(t, func(string) *flow.Flow {
			f := newFlow("idle")
			quiet := flow.Source(f, "quiet", func(ctx context.Context, e *flow.Emitter[int]) error {
				err := e.Emit(ctx, 1)
				<-ctx.Done()
				return err
			}, flow.On("b"))
			keyed := flow.KeyBy(flow.EventTime(quiet, secondOf, 0, flow.IdleAfter(time.Second), flow.AdvanceWhenIdle()), func(int) int { return 0 })
			flow.Sink(flow.Window(keyed, "sum", flow.Tumbling(2*time.Second), sumOf), "collect", out.add)
			return f
		}, func(s *site) {
			s.start("a", "b")
			job := s.deploy()
			time.Sleep(100 * time.Millisecond)
			s.Set(func() { s.CutOff["b"] = cutOff })
			time.Sleep(8 * time.Second)
			if closed := len(out.all()) > 0; closed == cutOff {
				s.t.Errorf("cut off: %v; the window closed: %v", cutOff, closed)
			}
			s.Set(func() { s.CutOff["b"] = false })
			s.must(job.Drain(s.patience()))
		})
	}
}

func TestClusterServiceAnswersFromAfar(t *testing.T) {
	var service *flow.Service[int, []int]
	atSite(t, func(node string) *flow.Flow {
		f := newFlow("service")
		built := flow.NewService(f, "calls", func(in flow.Stream[int]) flow.Stream[[]int] {
			return flow.Batch(flow.Filter(in, "positive", func(v int) bool { return v > 0 }, flow.On("b")), "batch", 2, time.Second, flow.On("c"))
		})
		if node == "a" {
			service = built
		}
		return f
	}, func(s *site) {
		s.start("a", "b", "c")
		s.deploy()
		var calls sync.WaitGroup
		for request := range 4 {
			ctx := s.patience()
			calls.Go(func() {
				if answer, err := service.Call(ctx, request); request == 0 && !errors.Is(err, flow.ErrNoAnswer) || request > 0 && !slices.Contains(answer, request) {
					s.t.Errorf("call %d got %v, %v", request, answer, err)
				}
			})
		}
		calls.Wait()
	})
}
