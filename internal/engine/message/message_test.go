package message

import (
	"errors"
	"flag"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	os.Exit(m.Run())
}

// checkQueue drives a queue, and a slice as its model. Value makes the value that has a number.
func checkQueue[T comparable](t *rapid.T, value func(int) T) {
	q, cargoes := NewQueue[T](), []*Cargo[T]{NewCargo[T](), NewCargo[T]()}
	var model []Message[T]
	var memory [][]Message[T] // all that it has been given, or has made
	var held [2][]Message[T]
	serial := 0
	fresh := func(t *rapid.T, size int) (items []Message[T], stamp Stamp) {
		stamp = Stamp{Earliest: time.Duration(serial), Now: time.Duration(serial + 1), Arrived: true}
		for range size {
			serial++
			m := Message[T]{Header{Born: time.Duration(serial)}, value(serial)}
			if rapid.IntRange(0, 9).Draw(t, "ticket") == 0 {
				m.Ticket = new(Ticket)
			}
			items = append(items, m)
			m.Queued, m.Arrived = stamp.Earliest, stamp.Earliest
			model = append(model, m)
		}
		memory = append(memory, items)
		return items, stamp
	}
	span := func(t *rapid.T) (position, n int) {
		position = rapid.IntRange(0, len(model)).Draw(t, "position") * rapid.IntRange(0, 1).Draw(t, "within")
		return position, rapid.IntRange(0, min(len(model)-position, 20)).Draw(t, "n")
	}
	t.Repeat(map[string]func(*rapid.T){
		"push": func(t *rapid.T) { q.Push(fresh(t, rapid.IntRange(0, 9).Draw(t, "n"))) },
		"adopt": func(t *rapid.T) {
			items, stamp := fresh(t, rapid.IntRange(1, 9).Draw(t, "n"))
			q.Adopt(items, 0, len(items), true, stamp)
		},
		"drop": func(t *rapid.T) {
			position, n := span(t)
			q.Drop(position, n, func(h *Header) {
				if h.Born != model[position].Born {
					t.Fatal("it dropped another message")
				}
				model = slices.Delete(model, position, position+1)
			})
		},
		"lend": func(t *rapid.T) {
			i := rapid.IntRange(0, 1).Draw(t, "train")
			cargoes[i].Clear(0, cargoes[i].Len())
			cargoes[i].Return()
			position, n := span(t)
			q.Lend(cargoes[i], position, n)
			cargoes[i].Unpack(false)
			held[i], model = slices.Clone(model[position:position+n]), slices.Delete(model, position, position+n)
		},
		"": func(t *rapid.T) {
			for i, m := range model {
				if born, arrived, queued := q.Times(i); born != m.Born || arrived != m.Arrived || queued != m.Queued {
					t.Fatalf("message %d was born at %v, want %v", i, born, m.Born)
				}
			}
			if q.Len() != len(model) || !slices.Equal(cargoes[0].Messages, held[0]) || !slices.Equal(cargoes[1].Messages, held[1]) {
				t.Fatal("it has other messages than were sent, or a train than it took")
			}
			for _, c := range slices.Concat(q.chunks[q.first:], q.spare) {
				memory = append(memory, c.items)
			}
			present := slices.Concat(model, held[0], held[1])
			for _, m := range slices.Concat(append(memory, cargoes[0].whole, cargoes[0].aside)...) {
				if (m.Ticket != nil || q.pointers && m.Value != *new(T)) && !slices.ContainsFunc(present, func(p Message[T]) bool { return p.Born == m.Born }) {
					t.Fatalf("message %d has left, but is kept alive", m.Born)
				}
			}
		},
	})
}

func TestAQueueActsAsASliceAndKeepsNothingThatHasLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkQueue(t, func(n int) *int { return &n }) })
	rapid.Check(t, func(t *rapid.T) { checkQueue(t, func(n int) int { return n }) })
}

func TestOnlyPointerFreeTypesSkipClearing(t *testing.T) {
	type plain struct {
		A [2]float64
		B bool
	}
	for value, want := range map[any]bool{
		0: false, uintptr(0): false, plain{}: false, [1]plain{}: false,
		"": true, new(int): true, time.Time{}: true, [1]struct{ E error }{}: true,
	} {
		if got := HoldsPointers(reflect.TypeOf(value)); got != want {
			t.Errorf("%T: got %v", value, got)
		}
	}
}

type recorder struct {
	settled int
	results []error
}

func (r *recorder) Settled()       { r.settled++ }
func (r *recorder) Done(err error) { r.results = append(r.results, err) }

func TestADerivedTicketFinishesAllItsParents(t *testing.T) {
	var held, arriving Ticket
	var ofHeld, ofArriving recorder
	held.Follow(&ofHeld)
	arriving.Follow(&ofArriving)
	held.Park()
	output := Derive(&arriving, &held)
	output.Retain()
	output.Release(ErrDropped)
	if ofHeld.settled != 1 || ofArriving.settled != 0 || len(ofHeld.results)+len(ofArriving.results) != 0 {
		t.Fatalf("before the last release: %+v, %+v", ofHeld, ofArriving)
	}
	failure := errors.New("a failure, which outranks the drop before it")
	output.Release(failure)
	want := recorder{1, []error{failure}}
	if !reflect.DeepEqual(ofHeld, want) || !reflect.DeepEqual(ofArriving, want) {
		t.Fatalf("got %+v and %+v", ofHeld, ofArriving)
	}
}

func TestAMergerFollowsTheSlowestActiveSender(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		senders := slices.Repeat([]Progress{NoProgress}, rapid.IntRange(1, 7).Draw(t, "senders"))
		merger := NewMerger(len(senders))
		for range 20 {
			i := rapid.IntRange(0, len(senders)-1).Draw(t, "sender")
			senders[i] = Progress{Watermark: rapid.Int64Range(0, 9).Draw(t, "at"), Idle: rapid.Bool().Draw(t, "idle"), Phase: Phase(rapid.IntRange(0, 1).Draw(t, "phase"))}
			var active, all []int64
			for _, p := range senders {
				if all = append(all, p.Watermark); p.Phase == Open && !p.Idle {
					active = append(active, p.Watermark)
				}
			}
			want := Progress{Watermark: slices.Max(all), Phase: Ended}
			if slices.ContainsFunc(senders, func(p Progress) bool { return p.Phase == Open }) {
				want.Phase, want.Idle = Open, active == nil
			}
			if active != nil {
				want.Watermark = slices.Min(active)
			}
			if got := merger.Merge(i, senders[i]); got != want {
				t.Fatalf("%+v gave %+v, want %+v", senders, got, want)
			}
		}
	})
}
