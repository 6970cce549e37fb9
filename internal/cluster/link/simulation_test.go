package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "25")
	os.Exit(m.Run())
}

const failAfter = 2 * time.Second

// A world is two nodes and the pipe between them, in virtual time.
type world struct {
	t       rapid.TB
	random  *rand.Rand
	now     time.Duration
	nodes   [2]*node
	flights []flight
	births  byte

	latency, jitter time.Duration
	loss, repeats   float64
	cut             [2]bool // frames to this node vanish
}

type node struct {
	session *Session
	skew    time.Duration
	frozen  bool
	downs   int
	control []Control
}

type flight struct {
	to    int
	due   time.Duration
	frame []byte
}

func newWorld(t rapid.TB, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), latency: time.Millisecond}
	w.nodes = [2]*node{{}, {skew: time.Hour}}
	w.reincarnate()
	return w
}

// reincarnate gives the nodes new sessions, as when either is replaced.
func (w *world) reincarnate() {
	w.births++
	a, b := uuid.UUID{1, w.births}, uuid.UUID{2, w.births}
	w.nodes[0].session, w.nodes[1].session = NewSession(a, b, 0, failAfter), NewSession(b, a, 0, failAfter)
}

func (w *world) clock(i int) time.Duration { return w.now + w.nodes[i].skew }

func (n *node) act(ev *Events) {
	if ev.Down {
		n.downs++
	}
	n.control = append(n.control, ev.Control...)
	for _, o := range ev.Outcomes {
		o.Deliver()
	}
}

func (w *world) step(d time.Duration) {
	w.now += d
	flights := w.flights
	w.flights = nil
	for _, f := range flights {
		n := w.nodes[f.to]
		if f.due > w.now || n.frozen {
			w.flights = append(w.flights, f)
			continue
		}
		var ev Events
		if err := n.session.Receive(w.clock(f.to), f.frame, &ev); err != nil && !errors.Is(err, ErrStale) {
			w.t.Fatal(err)
		}
		n.act(&ev)
	}
	for i, n := range w.nodes {
		for !n.frozen && n.session.Deadline() <= w.clock(i) {
			var ev Events
			frame := n.session.Poll(w.clock(i), &ev)
			n.act(&ev)
			if len(frame) > maxFrame {
				w.t.Fatalf("a frame has %d bytes", len(frame))
			}
			for again := frame != nil; again; again = w.random.Float64() < w.repeats {
				if !w.cut[1-i] && w.random.Float64() >= w.loss {
					delay := w.latency + time.Duration(w.random.Float64()*float64(w.jitter))
					w.flights = append(w.flights, flight{1 - i, w.now + delay, frame})
				}
			}
		}
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.now < end; {
		w.step(time.Millisecond)
	}
}

// An edge runs from node 0 to node 1, and records what both ends see.
type edge struct {
	*world
	channel  Channel
	sender   *Sender
	receiver *Receiver
	results  []*result
	taken    []int
	owed     map[ID]int
	order    []ID
}

type result struct {
	released bool
	done     []string
}

func (r *result) Released()           { r.released = true }
func (r *result) Done(failure string) { r.done = append(r.done, failure) }

func (w *world) edge(number uint32) *edge {
	e := &edge{world: w, channel: Channel{Job: 7, Edge: number}, sender: NewSender(1), receiver: &Receiver{}, owed: map[ID]int{}}
	e.attach()
	return e
}

func (e *edge) attach() {
	e.channel.Epoch++
	e.sender.Attach(e.nodes[0].session, e.channel)
	e.step(time.Duration(e.random.IntN(3)) * time.Millisecond)
	e.receiver.Attach(e.nodes[1].session, e.channel)
}

func payload(n, size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(n)), bytes.Repeat([]byte{byte(n)}, size)...)
}

func (e *edge) push(size int) {
	r := &result{}
	e.sender.Push(Entry{Payload: payload(len(e.results), size), Records: 1, Stamp: e.clock(0), Tracked: true}, r, &Events{})
	e.results = append(e.results, r)
}

func (e *edge) take() (Delivery, bool) {
	d, ok := e.receiver.Take(e.clock(1))
	if ok {
		n := int(binary.BigEndian.Uint32(d.Payload))
		if !bytes.Equal(d.Payload, payload(n, len(d.Payload)-4)) {
			e.t.Fatalf("entry %d arrived damaged", n)
		}
		e.taken, e.owed[d.ID], e.order = append(e.taken, n), n, append(e.order, d.ID)
	}
	return d, ok
}

func (e *edge) takeAll() {
	for ok := true; ok; {
		_, ok = e.take()
	}
}

func failureOf(n int) string {
	if n%5 == 0 {
		return fmt.Sprint("failed ", n)
	}
	return ""
}

// judge releases or finishes one of the entries taken, in no order.
func (e *edge) judge() {
	if len(e.order) == 0 {
		return
	}
	i := e.random.IntN(len(e.order))
	if id := e.order[i]; e.random.IntN(3) == 0 {
		e.receiver.Release(id)
	} else {
		e.receiver.Finish(id, failureOf(e.owed[id]))
		e.order = slices.Delete(e.order, i, i+1)
	}
}

func (e *edge) moveSender() {
	e.sender = RestoreSender(e.sender.Snapshot(e.clock(0)), e.clock(0), func(k Kept) Receipt { return e.results[k.Seq] })
	e.attach()
}

func (e *edge) moveReceiver() {
	e.receiver, e.order = RestoreReceiver(e.receiver.Snapshot(e.clock(1)), e.clock(1))
	e.attach()
}

func (e *edge) killReceiver() {
	e.receiver, e.order = &Receiver{}, nil
	e.reincarnate()
	e.attach()
}

func (e *edge) finish() {
	e.sender.Close()
	for end := e.now + time.Minute; !e.sender.Settled() || !e.receiver.Ended(); e.step(5 * time.Millisecond) {
		if e.now > end {
			e.t.Fatalf("stuck with %d of %d entries taken", len(e.taken), len(e.results))
		}
		for e.takeAll(); len(e.order) > 0; {
			e.judge()
		}
	}
}

// simulate runs one edge through a bad network and the given upsets.
func simulate(t *rapid.T, upsets ...func(*edge)) *edge {
	w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
	w.loss = rapid.Float64Range(0, 0.3).Draw(t, "loss")
	w.repeats = rapid.Float64Range(0, 0.3).Draw(t, "repeats")
	w.jitter = time.Duration(rapid.IntRange(0, 8).Draw(t, "jitter")) * time.Millisecond
	e := w.edge(0)
	for range 400 {
		if e.sender.Room() {
			e.push([]int{0, 10, 300, 3000, 0, 10, 300, 50_000}[w.random.IntN(8)])
		}
		for range w.random.IntN(3) {
			e.take()
			e.judge()
		}
		if w.random.IntN(50) == 0 {
			upsets[w.random.IntN(len(upsets))](e)
		}
		w.step(3 * time.Millisecond)
		if e.receiver.weight > maxWindow+51_000 {
			t.Fatalf("the receiver holds %d bytes", e.receiver.weight)
		}
	}
	e.finish()
	return e
}

func partition(d time.Duration) func(*edge) {
	return func(e *edge) {
		e.cut = [2]bool{true, e.random.IntN(2) == 0}
		for range 40 {
			e.step(d / 40)
		}
		e.cut = [2]bool{}
	}
}

func TestEntriesArriveOnceInOrderWhileBothEndsRemember(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := simulate(t, partition(failAfter/2), partition(2*failAfter), (*edge).moveSender, (*edge).moveReceiver)
		if len(e.taken) != len(e.results) {
			t.Fatalf("took %d of %d entries", len(e.taken), len(e.results))
		}
		for n, r := range e.results {
			if e.taken[n] != n || !slices.Equal(r.done, []string{failureOf(n)}) {
				t.Fatalf("place %d has entry %d, with results %q", n, e.taken[n], r.done)
			}
		}
	})
}

func TestEntriesArriveAtLeastOnceWhenReceiversDie(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := simulate(t, (*edge).killReceiver, (*edge).moveSender, (*edge).moveReceiver, partition(2*failAfter))
		for n, r := range e.results {
			if !slices.Contains(e.taken, n) {
				t.Fatalf("entry %d never arrived", n)
			}
			if len(r.done) != 1 || r.done[0] != failureOf(n) && (r.done[0] != Lost || !r.released) {
				t.Fatalf("entry %d has results %q; released: %v", n, r.done, r.released)
			}
		}
	})
}
