package daemon

import (
	"context"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// lateFlow runs 200 messages of 50 ms each, which all miss their deadline and may be shed.
func lateFlow(t *testing.T, args string, gap time.Duration, replicas int) runtime.FlowReport {
	f := flow.New("late", qos.Deadline(20*time.Millisecond, 1), flow.Sheddable())
	values := flow.Source(f, "values", func(ctx context.Context, out *flow.Emitter[int]) error {
		for i := range 200 {
			time.Sleep(gap)
			if err := out.Emit(ctx, i); err != nil {
				return err
			}
		}
		return nil
	})
	flow.Sink(values, "save", func(context.Context, int) error {
		time.Sleep(50 * time.Millisecond)
		return nil
	}, flow.Queue(16), flow.Parallel(replicas))
	var node *runtime.Node
	launch(t.Context(), "--admin off --workers 1 "+args, func(ctx context.Context, n *runtime.Node) error {
		node = n
		return Deploy(ctx, n, f)
	}, UntilDone()).wantExit(t, 0, "")
	return node.Report().Flows[0]
}

func TestAReplayIsShedOnlyOnRequest(t *testing.T) {
	virtually(t, func(t *testing.T) {
		if f := lateFlow(t, "", 0, 1); f.Delivered != 200 {
			t.Errorf("by default:\n%s", f)
		}
		if f := lateFlow(t, "--burst predict", 0, 1); f.Dropped == 0 {
			t.Errorf("with --burst predict:\n%s", f)
		}
	})
}

func TestFunctionsThatWaitAreNoBurst(t *testing.T) {
	virtually(t, func(t *testing.T) {
		if f := lateFlow(t, "--burst predict", 20*time.Millisecond, 8); f.Delivered != 200 {
			t.Errorf("spare workers were keeping up, yet:\n%s", f)
		}
	})
}
