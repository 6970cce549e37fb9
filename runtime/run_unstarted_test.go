package runtime_test

import (
	"context"
	"errors"
	"testing"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// endingContext ends when it has been asked about that a number of times.
type endingContext struct {
	context.Context
	cancel func()
	left   int
}

func (c *endingContext) Err() error {
	if c.left--; c.left < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestRunReportsFlowsThatItHadNoTimeToStart(t *testing.T) {
	for steps := range 3 { // before the node, before the first flow, and before the second
		var flows []*flow.Flow
		for _, name := range []string{"first", "second"} {
			f := newFlow(name)
			flow.Sink(flow.FromSlice(f, "numbers", upTo(3)), "collect", new(collected[int]).add)
			flows = append(flows, f)
		}
		ctx, cancel := context.WithCancel(t.Context())
		report, err := runtime.Run(&endingContext{ctx, cancel, steps}, flows)
		if !errors.Is(err, context.Canceled) || len(report.Flows) != 2 {
			t.Fatalf("after %d steps: error = %v, with\n%v", steps, err, report)
		}
		if last := report.Flows[1]; last.Name != "second" || !last.Ended || last.Emitted != 0 || len(last.Stages) != 2 {
			t.Errorf("after %d steps: %+v", steps, last)
		}
	}
}
