package model_test

import (
	"context"
	"slices"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// eventTime has the lateness that covers the disorder of its source, unless that is tardy.
var eventTime = &operator{
	name: "time", inputs: 1, means: meansEventTime,
	draw: func(g generator, s *step) bool {
		s.size, s.timed = s.source().size, true
		s.give(idling, g.idles)
		s.give(advancing, g.advances)
		if s.give(trustingFuture, s.future && !g.idles && g.oneIn(4)) {
			s.tardy, s.future = true, false
		}
		return true
	},
	build: func(b *builder, s *step, in []values) values {
		opts := b.queueing()
		if s.has(idling) {
			opts = append(opts, flow.IdleAfter(idleAfter))
		}
		if s.has(advancing) {
			opts = append(opts, flow.AdvanceWhenIdle())
		}
		if s.has(trustingFuture) {
			opts = append(opts, flow.MaxAhead(100*365*24*time.Hour))
		}
		return flow.EventTime(in[0], value.time, time.Duration(s.lateness()), opts...)
	},
}

// drawHolder is for the operators that hold values until the watermark passes. Their results are never late.
func drawHolder(g generator, s *step) bool {
	s.give(sideOutput, s.timed && g.oneIn(2))
	s.tardy, s.serial = false, false
	return true
}

func drawWindows(g generator, s *step) bool {
	kind := pick(g.dice, "", "", "", sliding, sliding, sliding, daily, weekly, monthly)
	s.give(kind, kind != "")
	s.give(offset, g.oneIn(3))
	return s.timed && drawHolder(g, s)
}

func (s *step) windows() flow.Windows {
	w := flow.Tumbling(time.Duration(s.span()))
	switch {
	case s.has(sliding):
		w = flow.Sliding(time.Duration(s.slidingSize()), time.Duration(s.slidingStep()))
	case s.has(daily):
		w = flow.Daily(zone)
	case s.has(weekly):
		w = flow.Weekly(zone, s.weekday())
	case s.has(monthly):
		w = flow.Monthly(zone)
	}
	return w.Offset(time.Duration(s.offset()))
}

func (s *step) fromPane(p flow.Pane[int, tally]) value {
	return s.pane(p.Key, p.Start.UnixNano(), p.End.UnixNano(), p.Value)
}

var windowing = &operator{
	name: "window", inputs: 1, means: meansWindow, chooses: true,
	draw: func(g generator, s *step) bool {
		suits := drawWindows(g, s)
		s.give(linked, g.oneIn(4))
		s.give(combining, s.has(sliding) && g.oneIn(2))
		return suits
	},
	build: func(b *builder, s *step, in []values) values { return b.layoutOf(s).window(b, s, in[0]) },
}

var earlyWindowing = &operator{
	name: "early", inputs: 1, means: meansEarlyWindow, chooses: true, view: lastOfEach,
	draw: func(g generator, s *step) bool {
		s.terminal = true
		return drawWindows(g, s)
	},
	build: func(b *builder, s *step, in []values) values {
		every := b.dice.milliseconds(2, 100, 700)
		updates := keepLate(b, s, flow.EarlyWindow(byKey(in[0]), s.name, s.windows(), every, tally.plus, b.options(s)...))
		return asValues(b, s, updates, func(u flow.Update[int, tally]) value { return s.update(s.fromPane(u.Pane), u.Early) })
	},
}

var sessions = &operator{
	name: "session", inputs: 1, means: meansSession, chooses: true,
	draw: func(g generator, s *step) bool { return s.timed && drawHolder(g, s) },
	build: func(b *builder, s *step, in []values) values {
		panes := flow.Window(byKey(in[0]), s.name, flow.Session(time.Duration(s.span())), tally.inTimeOrder, b.options(s)...)
		return asValues(b, s, keepLate(b, s, panes), s.fromPane)
	},
}

// arrivalWindowing gathers values in windows by the clock, and takes them apart again.
var arrivalWindowing = &operator{
	name: "arrivals", inputs: 1, means: meansHolding,
	draw: func(g generator, s *step) bool { return !s.timed && drawHolder(g, s) },
	build: func(b *builder, s *step, in []values) values {
		w := flow.Tumbling(time.Duration(s.size) * 2 * time.Millisecond)
		if s.size%3 == 0 {
			w = flow.Session(time.Duration(s.size) * time.Millisecond)
		}
		panes := flow.Window(byKey(in[0]), s.name, w, func(all []value, v value) []value { return append(all, v) }, b.options(s)...)
		return flow.FlatMap(panes, s.name+".values", func(_ context.Context, p flow.Pane[int, []value], emit func(value)) error {
			for _, v := range p.Value {
				emit(s.renamed(v))
			}
			return nil
		}, b.queueing()...)
	},
}

// batching takes each batch apart again. Whether a batch is late would depend on which values it got, so none may be.
var batching = &operator{
	name: "batch", inputs: 1, means: meansBatch, chooses: true,
	draw: func(g generator, s *step) bool {
		s.give(slow, g.oneIn(2))
		s.serial = false // its values lose their own marks
		return !s.timed || !s.tardy
	},
	build: func(b *builder, s *step, in []values) values {
		opts := b.queueing()
		if b.dice.oneIn(3) {
			opts = append(opts, flow.InTime())
		}
		batches := flow.Batch(in[0], s.name, s.size, b.dice.milliseconds(1, 5, 200), opts...)
		return flow.FlatMap(batches, s.name+".values", func(ctx context.Context, batch []value, emit func(value)) error {
			if len(batch) == 0 || len(batch) > s.size {
				emit(broken("a batch of %d", len(batch)))
				return nil
			}
			for _, v := range batch {
				v.At = slices.MaxFunc(batch, byTime).At
				emit(s.renamed(v))
			}
			return b.attempt(ctx, s, batch[0])
		}, b.queueing()...)
	},
}

// held is a value that waits for a timer.
type held struct {
	Value value
	Due   int64
}

// timing holds each value for a while, by either kind of time. A late value would set a timer in the past, whose
// result has whatever time the stage had come to, so none may be.
var timing = &operator{
	name: "timers", inputs: 1, chooses: true,
	draw: func(g generator, s *step) bool {
		s.serial = false
		s.give(retrying, g.oneIn(3))
		return !s.timed || !s.tardy
	},
	means: func(s *step, seen witness, in []stream) stream {
		if s.timed {
			return meansTimers(s, seen, in)
		}
		return meansHolding(s, seen, in)
	},
	build: buildTimers,
}

func buildTimers(b *builder, s *step, in []values) values {
	type slot = flow.Slot[int, []held]
	wait := int64(s.size) * int64(time.Millisecond)
	if s.timed {
		wait = s.span()
	}
	wakeForNext := func(slot *slot) {
		if len(slot.State) == 0 {
			slot.Delete()
			return
		}
		next := slot.State[0].Due
		for _, h := range slot.State {
			next = min(next, h.Due)
		}
		slot.WakeAt(time.Unix(0, next))
	}
	onValue := func(ctx context.Context, slot *slot, v value, _ func(value)) error {
		slot.State = append(slot.State, held{v, slot.Now().UnixNano() + wait})
		wakeForNext(slot)
		return b.attempt(ctx, s, v)
	}
	onTimer := func(ctx context.Context, slot *slot, emit func(value)) error {
		var last value
		slot.State = slices.DeleteFunc(slot.State, func(h held) bool {
			if h.Due > slot.Now().UnixNano() && !slot.Final() {
				return false
			}
			last = s.renamed(h.Value)
			if s.timed {
				last.At = slot.Now().UnixNano()
			}
			emit(last)
			return true
		})
		wakeForNext(slot)
		return b.attempt(ctx, s, last)
	}
	return flow.ProcessTimed(byKey(in[0]), s.name, onValue, onTimer, b.keyedOptions(s)...)
}

// watch is the state of a key that is watched for silence.
type watch struct {
	Last  value
	Tally tally
}

// watching shows how timers and values interleave, which is promised for a stream that has one line.
var watching = &operator{
	name: "watch", inputs: 1, means: meansWatch, chooses: true,
	draw: func(g generator, s *step) bool {
		s.terminal = true
		s.give(retrying, g.oneIn(3))
		// A late value of a log has the mark of its own partition, which may be ahead of the others, so it fires no timers.
		return s.timed && s.serial && (!s.tardy || s.source().operator != fromLog)
	},
	build: func(b *builder, s *step, in []values) values {
		type slot = flow.Slot[int, watch]
		return flow.ProcessTimed(byKey(in[0]), s.name, func(ctx context.Context, slot *slot, v value, emit func(value)) error {
			slot.State = watch{v, slot.State.Tally.then(v)}
			slot.WakeAt(slot.Now().Add(time.Duration(s.span())))
			emit(s.result(v, slot.State.Tally.digest()))
			return b.attempt(ctx, s, v)
		}, func(ctx context.Context, slot *slot, emit func(value)) error {
			report := s.silence(slot.State.Last, slot.State.Tally, slot.Final())
			emit(report)
			slot.Delete()
			return b.attempt(ctx, s, report)
		}, b.keyedOptions(s)...)
	},
}

// drawPairs is for the operators that pair each left with some of the rights.
func drawPairs(g generator, s *step, rightsForEach int) bool {
	s.volume *= 1 + rightsForEach
	return s.timed == s.inputs[1].timed && drawHolder(g, s)
}

// joining in arrival time has an interval that is longer than any scenario, and so finds all pairs.
var joining = &operator{
	name: "join", inputs: 2,
	draw: func(g generator, s *step) bool {
		if s.timed {
			return drawPairs(g, s, s.inputs[1].volume/60)
		}
		return drawPairs(g, s, s.inputs[1].volume/keys)
	},
	means: func(s *step, seen witness, in []stream) stream {
		if s.timed {
			return meansJoin(s, seen, in)
		}
		return meansJoinAll(s, seen, in)
	},
	build: func(b *builder, s *step, in []values) values {
		within := 24 * time.Hour
		if s.timed {
			within = time.Duration(s.reach())
		}
		return keepLate(b, s, flow.Join(byKey(in[0]), byKey(in[1]), s.name, within, s.pair, b.options(s)...))
	},
}

var leftJoining = &operator{
	name: "leftjoin", inputs: 2, means: meansLeftJoin, chooses: true,
	draw: func(g generator, s *step) bool { return s.timed && drawPairs(g, s, 0) },
	build: func(b *builder, s *step, in []values) values {
		before, after := time.Duration(s.span()), time.Duration(s.reach())
		return keepLate(b, s, flow.LeftJoin(byKey(in[0]), byKey(in[1]), s.name, before, after, s.matched, b.options(s)...))
	},
}

// joiningAll may be read only if no input is late, since a pair is late or not by whichever value came second.
var joiningAll = &operator{
	name: "joinall", inputs: 2, means: meansJoinAll,
	draw: func(_ generator, s *step) bool {
		s.terminal = s.timed && s.tardy
		s.volume *= 1 + s.inputs[1].volume/keys
		return s.timed == s.inputs[1].timed
	},
	build: func(b *builder, s *step, in []values) values {
		return flow.JoinAll(byKey(in[0]), byKey(in[1]), s.name, s.pair, b.options(s)...)
	},
}

var lookingUp = &operator{
	name: "lookup", inputs: 2, means: meansLookup, chooses: true,
	draw: func(g generator, s *step) bool {
		rows := s.inputs[1]
		if !s.give(broadcast, g.oneIn(3)) {
			s.give(eventTTL, rows.timed && !rows.tardy && !s.future && g.oneIn(3))
		}
		// A value that is behind its watermark passes such a table, but keeps its mark only if it did not have to wait.
		s.terminal = s.timed && s.inputs[0].tardy && !rows.timed
		return (s.timed || !rows.timed) && drawHolder(g, s)
	},
	build: func(b *builder, s *step, in []values) values {
		if s.has(broadcast) {
			return keepLate(b, s, flow.Broadcast(byKey(in[0]), in[1], s.name, func(v, setting value) value {
				return s.lookedUp(v, setting, setting != value{})
			}, b.options(s)...))
		}
		return keepLate(b, s, flow.Lookup(byKey(in[0]), byKey(in[1]), s.name, isDeletion, s.lookedUp, b.options(s)...))
	},
}
