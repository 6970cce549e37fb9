package runtime_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestSubscribersShareStagesWatermarksAndTraces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var parsed atomic.Int64
		shared, all, windows := newFlow("shared"), newFlow("all"), newFlow("windows")
		timed := flow.EventTime(paced(shared, "in", 100, time.Second), func(v int) time.Time { return time.Unix(int64(v), 0) }, 0)
		stream := flow.Publish(flow.Filter(timed, "parse", func(int) bool { parsed.Add(1); return true }), "parsed")
		got := collect(flow.Subscribe(all, "in", stream), "out")
		byKey := flow.KeyBy(flow.Subscribe(windows, "in", stream), func(int) int { return 0 })
		flow.Sink(flow.Window(byKey, "count", flow.Tumbling(10*time.Second), func(n, _ int) int { return n + 1 }), "panes",
			func(_ context.Context, p flow.Pane[int, int]) error {
				if p.Value != 10 || parsed.Load() > p.End.Unix()+1 {
					t.Errorf("%+v came after %d values", p, parsed.Load())
				}
				return nil
			})
		spans := newSpanLog()
		report, err := runtime.Run(t.Context(), []*flow.Flow{shared, all, windows}, spans.option())
		if panes, _ := report.Flow("windows"); err != nil || parsed.Load() != 100 || !slices.Equal(got.all(), upTo(100)) || panes.Delivered != 10 {
			t.Fatalf("%v:\n%v", err, report)
		}
		if ancestry := spans.ancestry(spans.named("process out")[0]); !strings.Contains(ancestry, "parse") {
			t.Errorf("a subscriber's span is %s", ancestry)
		}
	})
}

func TestSharedStagesAreUrgentWhileASubscriberIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, urgent := flow.New("shared", qos.Linear(1e-9), onCore), flow.New("urgent", qos.Deadline(20*time.Millisecond, 100))
		parsed := flow.Map(poisson(shared, 1, always(100)), "parse", working(time.Millisecond), flow.Queue(1), flow.OnFull(flow.DropOldest))
		flow.Sink(flow.Subscribe(urgent, "in", flow.Publish(parsed, "parsed")), "out", discard)
		node := startNode(t, oneCore)
		deployFlow(t, node, endlessBulk("bulk"))
		publisher := deployFlow(t, node, shared)
		_, alone := onTimeOver(5*time.Second, publisher)
		subscriber := deployFlow(t, node, urgent)
		time.Sleep(time.Second)
		parts, during := onTimeOver(5*time.Second, subscriber)
		drained(t, subscriber)
		time.Sleep(time.Second)
		if _, after := onTimeOver(5*time.Second, publisher); alone[0] > 100 || parts[0] < 0.99 || during[0] < 300 || after[0] > 100 {
			t.Errorf("it served %d alone, %d for the subscriber (%.3f on time), and %d after", alone, during, parts, after)
		}
	})
}

func TestAStalledSubscriberHoldsThePublisherBackUnlessItDrops(t *testing.T) {
	for _, onFull := range []flow.Overflow{flow.Block, flow.DropOldest} {
		synctest.Test(t, func(t *testing.T) {
			shared, stalled, prompt := newFlow("shared"), newFlow("stalled"), newFlow("prompt")
			stream := flow.Publish(paced(shared, "in", 5000, time.Millisecond), "values")
			flow.Sink(flow.Subscribe(prompt, "in", stream), "out", discard)
			var last atomic.Int64
			flow.Sink(flow.Subscribe(stalled, "in", stream, flow.OnFull(onFull), flow.Queue(10)), "out", func(_ context.Context, v int) error {
				if last.Swap(int64(v)) == 1 {
					time.Sleep(time.Minute)
				}
				return nil
			})
			report, err := runtime.Run(t.Context(), []*flow.Flow{shared, stalled, prompt})
			quick, _ := report.Flow("prompt")
			slow, _ := report.Flow("stalled")
			if drops := onFull != flow.Block; err != nil || quick.Delivered != 5000 || (quick.Max == 0) != drops ||
				(slow.Dropped > 0) != drops || slow.Dropped+slow.Delivered != 5000 || last.Load() != 4999 {
				t.Errorf("%v:\n%v", err, report)
			}
		})
	}
}

func TestADurableFlowMayPublishButNotSubscribe(t *testing.T) {
	shared, plain, durable := newFlow("shared", flow.Durable()), newFlow("plain"), newFlow("durable", flow.Durable())
	stream := flow.Publish(flow.FromSlice(shared, "in", upTo(100)), "values")
	got := collect(flow.Subscribe(plain, "in", stream), "out")
	flow.Sink(flow.Subscribe(durable, "in", stream), "out", discard)
	if _, err := runtime.Run(t.Context(), []*flow.Flow{shared, plain}, runtime.WithDataDir(t.TempDir())); err != nil || !slices.Equal(got.all(), upTo(100)) {
		t.Errorf("%v, with %v", err, got.all())
	}
	if _, err := runtime.Run(t.Context(), []*flow.Flow{durable}, runtime.WithDataDir(t.TempDir())); err == nil || !strings.Contains(err.Error(), "subscribe") {
		t.Errorf("a durable subscriber gave: %v", err)
	}
}
