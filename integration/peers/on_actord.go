package main

import (
	"context"
	"fmt"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func onActord(pipelines ...pipeline) error {
	var flows []*flow.Flow
	for i, p := range pipelines {
		flows = append(flows, asFlow(fmt.Sprint("flow", i), p))
	}
	_, err := runtime.Run(context.Background(), flows)
	return err
}

func asFlow(name string, p pipeline) *flow.Flow {
	cost := qos.Linear(0.001)
	if p.urgent {
		cost = qos.Deadline(5*time.Millisecond, 100)
	}
	f := flow.New(name, cost)
	var stream flow.Stream[int64]
	if p.values != nil {
		stream = flow.FromSlice(f, "in", p.values)
	} else {
		stream = flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int64]) (err error) {
			p.feed(func(v int64) {
				if refused := e.Emit(ctx, v); refused != nil {
					err = refused
				}
			})
			return err
		})
	}
	if p.orders != nil {
		p.orders.onActord(stream, p.sink)
		return f
	}
	if p.windowed {
		keyed := flow.KeyBy(flow.EventTime(stream, time.UnixMicro, 0), keyOf)
		panes := flow.Window(keyed, "count", flow.Tumbling(windowMicros*time.Microsecond), func(n, _ int64) int64 { return n + 1 })
		flow.Sink(panes, "out", func(_ context.Context, pane flow.Pane[int, int64]) error { p.sink(pane.Value); return nil })
		return f
	}
	for i, step := range p.steps {
		stream = flow.Map(stream, fmt.Sprint("step", i), func(_ context.Context, v int64) (int64, error) { return step(v), nil })
	}
	flow.Sink(stream, "out", func(_ context.Context, v int64) error { p.sink(v); return nil })
	return f
}
