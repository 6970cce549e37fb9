package runtime_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func counting[K comparable](_ context.Context, _ K, n *int, _ K, emit func(int)) error {
	*n++
	emit(*n)
	return nil
}

func itself[K comparable](in flow.Stream[K]) flow.Keyed[K, K] {
	return flow.KeyBy(in, func(k K) K { return k })
}

func TestNaNsAndEqualInstantsAreOneKeyOnAnyNode(t *testing.T) {
	type key struct {
		At    time.Time
		Level float64
	}
	var keys []key
	for i, offset := range []int{19800, 19800, 0, -2670} {
		keys = append(keys, key{time.Unix(1e9, 0).In(time.FixedZone("", offset)), math.Float64frombits(0x7ff8_0000_0000_0000 + uint64(i))})
	}
	for _, nodes := range [][]string{{"a"}, {"a", "b"}, {"b"}} {
		got := new(collected[int])
		atSite(t, func(string) *flow.Flow {
			f := newFlow("f")
			flow.Sink(flow.Process(itself(flow.FromSlice(f, "in", keys)), "count", counting, flow.Parallel(8), flow.On(nodes...)), "out", got.add)
			return f
		}, func(s *site) {
			s.start("a", "b")
			if s.finish(s.deploy()); !slices.Equal(got.all(), []int{1, 2, 3, 4}) {
				s.t.Errorf("on %v it counted %v", nodes, got.all())
			}
		})
	}
}

func TestStateTTLGoesOnCountingAcrossAMove(t *testing.T) {
	ttl := []flow.Option{flow.StateTTL(10 * time.Second), flow.On("b", "c")}
	for name, build := range map[string]func(flow.Keyed[string, string]) flow.Stream[int]{
		"Process": func(in flow.Keyed[string, string]) flow.Stream[int] {
			return flow.Process(in, "count", counting, ttl...)
		},
		"ProcessTimed": func(in flow.Keyed[string, string]) flow.Stream[int] {
			return flow.ProcessTimed(in, "count", func(ctx context.Context, s *flow.Slot[string, int], v string, emit func(int)) error {
				return counting(ctx, s.Key, &s.State, v, emit)
			}, func(context.Context, *flow.Slot[string, int], func(int)) error { return nil }, ttl...)
		},
	} {
		got := new(collected[int])
		var in chan string
		atSite(t, func(string) *flow.Flow {
			if in == nil {
				in = make(chan string)
			}
			f := newFlow("f")
			flow.Sink(build(itself(flow.FromChan(f, "in", in))), "out", got.add)
			return f
		}, func(s *site) {
			s.start("a", "b")
			job := s.deploy()
			in <- "old"
			time.Sleep(6 * time.Second)
			in <- "new"
			time.Sleep(time.Second)
			s.stop("b")
			time.Sleep(4 * time.Second) // the owner keeps the state meanwhile
			s.start("c")
			in <- "old"
			in <- "new"
			close(in)
			if s.finish(job); !slices.Equal(got.all(), []int{1, 1, 1, 2}) {
				s.t.Errorf("%s counted %v", name, got.all())
			}
		})
	}
}
