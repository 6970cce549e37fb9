package admin

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

func TestABusySinkHidesNoLateOne(t *testing.T) {
	virtually(t, func(t *testing.T) {
		node := startNode(t)
		h := New(t.Context(), node)
		f := flow.New("f", qos.SLO(0.9, 50*time.Millisecond))
		ticks := flow.Source(f, "ticks", func(ctx context.Context, out *flow.Emitter[int]) error {
			for n := 0; ; n++ {
				time.Sleep(10 * time.Millisecond)
				if err := out.Emit(ctx, n); err != nil {
					return err
				}
			}
		})
		flow.Sink(ticks, "totals", discard)
		flow.Sink(flow.Filter(ticks, "rare", func(n int) bool { return n%50 == 0 }), "alerts", func(context.Context, int) error {
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		must(node.Deploy(t.Context(), f))
		time.Sleep(5 * time.Second)
		health := getJSON[Status](t, h, "/api/status").Health[0]
		if health.State != "late" || !strings.HasSuffix(health.Why, "to alerts") || health.OnTime == nil || *health.OnTime != 0 {
			t.Errorf("got %+v", health)
		}
	})
}
