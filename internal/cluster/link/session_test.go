package link

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSilenceEndsAnEpochOnlyAfterFailAfter(t *testing.T) {
	for _, cut := range [][2]bool{{true, true}, {true, false}} {
		w := newWorld(t, 1)
		w.run(time.Second)
		w.cut = cut
		w.run(failAfter)
		w.cut = [2]bool{}
		w.run(time.Second)
		if downs := w.nodes[0].downs + w.nodes[1].downs; downs != 0 {
			t.Errorf("cut %v: a silence of FailAfter ended the epoch", cut)
		}
		w.cut = cut
		w.run(failAfter * 3 / 2)
		for i, n := range w.nodes {
			if n.downs != 1 || n.session.Health().Up {
				t.Errorf("cut %v: node %d went down %d times, and has %+v", cut, i, n.downs, n.session.Health())
			}
		}
	}
}

func TestHeartbeatsFallIntoStep(t *testing.T) {
	w := newWorld(t, 1)
	w.run(time.Second + 30*time.Millisecond)
	w.nodes[0].session.answer = true // a frame out of turn
	w.run(time.Second)
	if apart := w.nodes[0].session.lastSent + w.nodes[1].skew - w.nodes[1].session.lastSent; apart.Abs() > w.latency {
		t.Errorf("they are %v apart", apart)
	}
}

func TestANodeThoughtDeadHasItsOldEpochRefused(t *testing.T) {
	w := newWorld(t, 1)
	w.run(time.Second)
	sleeper := w.nodes[1]
	sleeper.frozen = true
	w.run(2 * failAfter)

	sleeper.session.Send(Control{Payload: []byte("old")})
	var ev Events
	frame := sleeper.session.Poll(w.clock(1), &ev)
	if ev.Down {
		t.Error("the sleeper blamed its peer for its own freeze")
	}
	if err := w.nodes[0].session.Receive(w.clock(0), frame, &ev); !errors.Is(err, ErrStale) {
		t.Errorf("its frame got %v", err)
	}
	sleeper.frozen = false
	w.run(time.Second)
	sleeper.session.Send(Control{Payload: []byte("new")})
	w.run(time.Second)
	if got := w.nodes[0].control; sleeper.downs != 1 || len(got) != 1 || string(got[0].Payload) != "new" {
		t.Errorf("the sleeper went down %d times, and its peer got %v", sleeper.downs, got)
	}
}

func TestAFrozenPeerCostsBoundedMemory(t *testing.T) {
	w := newWorld(t, 1)
	e := w.edge(0)
	w.run(100 * time.Millisecond)
	w.nodes[1].frozen = true
	for range 1900 {
		for e.sender.Room() {
			e.push(1000)
		}
		w.step(time.Millisecond)
	}
	var queued int
	for _, f := range w.flights {
		queued += len(f.frame)
	}
	if queued > maxInFlight+2*maxFrame || len(e.results)*1000 > window+maxUnsent+2000 {
		t.Errorf("%d bytes are in the pipe, and %d entries were taken on", queued, len(e.results))
	}
	w.nodes[1].frozen = false
	if e.finish(); !slices.IsSorted(e.taken) || len(e.taken) != len(e.results) {
		t.Errorf("took %d of %d entries", len(e.taken), len(e.results))
	}
}

func TestBulkEdgesDoNotDelayAnUrgentOne(t *testing.T) {
	w := newWorld(t, 1)
	full, huge, urgent := w.edge(0), w.edge(1), w.edge(2)
	for range 100 {
		for full.sender.Room() {
			full.push(1000)
		}
		w.step(time.Millisecond)
	}
	huge.push(16 << 20)
	w.run(5 * time.Millisecond)
	urgent.push(10)
	w.run(4 * time.Millisecond) // two round trips
	if _, ok := urgent.take(); !ok {
		t.Error("the urgent entry is still on its way")
	}
	if _, ok := huge.take(); ok {
		t.Error("the huge entry came first")
	}
	if huge.finish(); len(huge.taken) != 1 {
		t.Error("the huge entry never came")
	}
}

func TestCreditFollowsTheReceiversPace(t *testing.T) {
	w := newWorld(t, 1)
	w.latency = 10 * time.Millisecond
	e := w.edge(0)
	run := func(steps int, take func()) {
		for range steps {
			for e.sender.Room() {
				e.sender.Push(Entry{Payload: payload(0, 0), Records: 256}, nil, &Events{})
			}
			take()
			w.step(time.Millisecond)
		}
	}
	run(300, e.takeAll)
	if fixed := 300 / 20 * window / (256 * recordWeight); len(e.taken) < 3*fixed {
		t.Errorf("a quick receiver took %d entries, where the least credit allows %d", len(e.taken), fixed)
	}
	for range 100 {
		run(50, func() {})
		e.take()
	}
	if e.receiver.weight > window+256*recordWeight || !e.receiver.Waiting() {
		t.Errorf("a slow receiver holds a weight of %d", e.receiver.weight)
	}
}

func TestAgeIgnoresSkewAndCountsStalls(t *testing.T) {
	w := newWorld(t, 1)
	w.latency = 20 * time.Millisecond
	e := w.edge(0)
	for _, c := range []struct{ stall, jump time.Duration }{{}, {stall: time.Second}, {jump: time.Minute}} {
		w.nodes[0].skew += c.jump
		w.run(time.Second)
		born := w.now
		e.push(0)
		w.nodes[1].frozen = true
		w.run(c.stall)
		w.nodes[1].frozen = false
		w.run(30 * time.Millisecond)
		d, _ := e.take()
		if got, want := w.clock(1)-d.Stamp, w.now-born; (got - want).Abs() > time.Millisecond {
			t.Errorf("%+v: age = %v, want %v", c, got, want)
		}
	}
}

func TestADeadSendersEntriesAreDeliveredBeforeItsSuccessors(t *testing.T) {
	w := newWorld(t, 1)
	e := w.edge(0)
	e.push(0)
	w.run(50 * time.Millisecond)
	e.sender = NewSender(2)
	w.reincarnate()
	e.attach()
	e.push(0)
	w.run(50 * time.Millisecond)
	old, _ := e.take()
	e.receiver.Finish(old.ID, "")
	w.run(50 * time.Millisecond)
	if len(e.results[1].done) != 0 {
		t.Error("the old entry's result went to the new one of the same number")
	}
	if e.finish(); !slices.Equal(e.taken, []int{0, 1}) {
		t.Errorf("took %v", e.taken)
	}
}

func TestGarbageInAFrameNeverStopsTheLink(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 1)
		e := w.edge(0)
		w.run(20 * time.Millisecond)
		victim := rapid.IntRange(0, 1).Draw(t, "victim")
		s := w.nodes[victim].session
		junk := rapid.SliceOfN(rapid.OneOf(rapid.ByteMax(4), rapid.Byte()), 0, 30).Draw(t, "junk")
		frame := header{from: s.peer, to: s.self, seq: s.expected, ack: s.base}.append(nil)
		frame = appendUints(frame, uint64(laneAcks-victim), 7, 0, uint64(e.channel.Epoch), 0, uint64(len(junk)))
		_ = s.Receive(w.clock(victim), junk, &Events{})
		if err := s.Receive(w.clock(victim), append(frame, junk...), &Events{}); err != nil {
			e.push(0)
			if e.finish(); len(e.taken) != 1 {
				t.Fatalf("after %v, took %v", err, e.taken)
			}
		}
	})
}
