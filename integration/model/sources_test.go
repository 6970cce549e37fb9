package model_test

import (
	"context"
	"slices"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

var sources = []*operator{fromLog, fromLog, fromLog, fromLog, fromLog, fromLog, fromSlice, fromSlice, fromSeq, fromChan, fromFunc, fromPID, subscribing}

var fromLog = &operator{
	name: "log", follows: true,
	draw: func(g generator, s *step) bool {
		g.drawPartitions(s, g.between(1, 3), g.instalments)
		s.replayable = true
		s.give(slow, g.oneIn(6))
		s.give(retrying, g.oneIn(6))
		return true
	},
	build: func(b *builder, s *step, _ []values) values {
		opts := b.queueing()
		if b.dice.oneIn(4) {
			opts = append(opts, flow.Divisible())
		}
		if s.has(retrying) {
			opts = append(opts, flow.Retry(len(s.partitions), outage))
		}
		return flow.FromLog(b.flow, s.name, func(flow.Site) flow.Log[value, int] { return log{b, s} }, opts...)
	},
}

// fromSlice ends in each run, so it may grow only with KeepOpen. Beside inputs that are idle it would take time ahead of them.
var fromSlice = &operator{
	name: "slice",
	draw: func(g generator, s *step) bool {
		if g.mode == keptOpen {
			g.drawPartitions(s, 1, g.instalments)
		} else {
			g.drawPartitions(s, 1, 1)
		}
		s.replayable = true
		return !g.idles
	},
	build: func(b *builder, s *step, _ []values) values {
		return flow.FromSlice(b.flow, s.name, s.partitions[0].upTo(b.instalments), b.queueing()...)
	},
}

// plainSource describes a source that cannot be read again, and so is only for a job that is never stopped.
func plainSource(name string, build func(b *builder, name string, all []value, opts []flow.Option) values) *operator {
	return &operator{
		name: name,
		draw: func(g generator, s *step) bool {
			g.drawPartitions(s, 1, 1)
			return !g.restarts() && !g.idles
		},
		build: func(b *builder, s *step, _ []values) values {
			return build(b, s.name, s.partitions[0].upTo(1), b.queueing(b.acceptingLoss()...))
		},
	}
}

// acceptingLoss adds the option without which a durable flow refuses what it cannot save.
func (b *builder) acceptingLoss(opts ...flow.Option) []flow.Option {
	if b.mode == once {
		return opts
	}
	return append(opts, flow.AllowRestartLoss())
}

var fromSeq = plainSource("seq", func(b *builder, name string, all []value, opts []flow.Option) values {
	return flow.FromSeq(b.flow, name, slices.Values(all), opts...)
})

var fromChan = plainSource("chan", func(b *builder, name string, all []value, opts []flow.Option) values {
	ch := make(chan value, len(all))
	for _, v := range all {
		ch <- v
	}
	close(ch)
	return flow.FromChan(b.flow, name, ch, opts...)
})

var fromFunc = plainSource("source", func(b *builder, name string, all []value, opts []flow.Option) values {
	return flow.Source(b.flow, name, func(ctx context.Context, e *flow.Emitter[value]) (err error) {
		for i := 0; i < len(all) && err == nil; i++ {
			time.Sleep(time.Millisecond)
			switch i % 3 {
			case 0:
				err = e.Emit(ctx, all[i])
			case 1:
				err = e.EmitAt(ctx, all[i], time.Now().Add(-time.Second))
			default:
				err = e.EmitAck(ctx, all[i], time.Time{}, func(error) {})
			}
		}
		e.CaughtUp()
		return err
	}, opts...)
})

var fromPID = plainSource("pid", func(b *builder, name string, all []value, opts []flow.Option) values {
	out, pid := flow.FromPID[value](b.flow, name, b.actorSystem(), opts...)
	for _, v := range all {
		b.actorSystem().Root.Send(pid, v)
	}
	b.actorSystem().Root.Poison(pid)
	return out
})

var subscribing = &operator{
	name: "subscription",
	draw: func(g generator, s *step) bool { return fromSeq.draw(g, s) && g.mode == once },
	build: func(b *builder, s *step, _ []values) values {
		publisher := flow.New(s.name, qos.Linear(1))
		b.others = append(b.others, publisher)
		published := flow.Publish(flow.FromSlice(publisher, "in", s.partitions[0].upTo(1)), "out")
		return flow.Subscribe(b.flow, s.name, published, b.queueing()...)
	},
}
