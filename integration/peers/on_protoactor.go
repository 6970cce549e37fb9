package main

import (
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
)

type endOfInput struct{}

func onProtoActor(pipelines ...pipeline) error {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	defer system.Shutdown()
	return sideBySide(func(p pipeline) { asActors(system.Root, p) })(pipelines...)
}

func asActors(root *actor.RootContext, p pipeline) {
	// Mailboxes are unbounded, so an endless source needs credits.
	credits, done := make(chan struct{}, buffer), make(chan struct{})
	spawn := func(onValue func(int64), onEnd func()) *actor.PID {
		return root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
			switch m := ctx.Message().(type) {
			case int64:
				onValue(m)
			case endOfInput:
				onEnd()
				ctx.Stop(ctx.Self())
			}
		}))
	}
	first := spawn(func(v int64) {
		if p.sink(v); p.endless {
			<-credits
		}
	}, func() { close(done) })
	if next := first; p.windowed {
		windows, emit := newTumbler(), func(count int64) { root.Send(next, count) }
		first = spawn(func(v int64) { windows.add(v, emit) }, func() {
			windows.flush(emit)
			root.Send(next, endOfInput{})
		})
	}
	for _, step := range slices.Backward(p.steps) {
		next := first
		first = spawn(func(v int64) { root.Send(next, step(v)) }, func() { root.Send(next, endOfInput{}) })
	}
	p.each(func(v int64) {
		if p.endless {
			credits <- struct{}{}
		}
		root.Send(first, v)
	})
	root.Send(first, endOfInput{})
	<-done
}
