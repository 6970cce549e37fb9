package runtime_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func TestPointersWithinAStateStaySharedAcrossAMove(t *testing.T) {
	type tally struct {
		Counts  [2]int
		Current *int
	}
	got := new(collected[int])
	var in chan string
	atSite(t, func(string) *flow.Flow {
		if in == nil {
			in = make(chan string)
		}
		f := newFlow("f")
		counts := flow.Process(itself(flow.FromChan(f, "in", in)), "count", func(_ context.Context, _ string, s *tally, _ string, emit func(int)) error {
			if s.Current == nil {
				s.Current = &s.Counts[1]
			}
			*s.Current++
			emit(s.Counts[1])
			return nil
		}, flow.On("b", "c"))
		flow.Sink(counts, "out", got.add)
		return f
	}, func(s *site) {
		s.start("a", "b")
		job := s.deploy()
		in <- "key"
		time.Sleep(time.Second)
		s.stop("b")
		s.start("c")
		in <- "key"
		close(in)
		s.finish(job)
		if !slices.Equal(got.all(), []int{1, 2}) {
			s.t.Errorf("it counted %v", got.all())
		}
	})
}
