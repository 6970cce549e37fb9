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

func contents(r *Ring[*int]) (values []*int) {
	for i := range r.Len() {
		values = append(values, r.at(i).Value)
	}
	return values
}

func TestARingActsAsASliceAndKeepsNothingThatHasLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, train := NewRing[*int](), NewRing[*int]()
		var model []*int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				messages := make([]Message[*int], rapid.IntRange(0, 9).Draw(t, "n"))
				for i := range messages {
					messages[i].Value = new(int)
					model = append(model, messages[i].Value)
				}
				r.push(messages)
			},
			"take": func(t *rapid.T) {
				position := rapid.IntRange(0, len(model)).Draw(t, "position")
				n := rapid.IntRange(0, len(model)-position).Draw(t, "n")
				train.Clear()
				r.Take(train, position, n)
				if train.head != 0 || !slices.Equal(contents(train), model[position:position+n]) {
					t.Fatal("the train has other messages than were taken")
				}
				model = slices.Delete(model, position, position+n)
			},
			"": func(t *rapid.T) {
				kept := 0
				for _, m := range r.items {
					if m.Value != nil {
						kept++
					}
				}
				if !slices.Equal(contents(r), model) || kept != len(model) {
					t.Fatalf("the ring has %d messages and keeps %d alive; want %d", r.Len(), kept, len(model))
				}
			},
		})
	})
}

func TestSendersAndRingsKeepNoTicketThatHasLeft(t *testing.T) {
	tickets := func(messages []Message[int]) (n int) {
		for _, m := range messages {
			if m.Ticket != nil {
				n++
			}
		}
		return n
	}
	rapid.Check(t, func(t *rapid.T) {
		r, train, held := new(Ring[int]), new(Ring[int]), 0
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				sent, ticketed := make([]Message[int], rapid.IntRange(1, 9).Draw(t, "n")), 0
				for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(sent)-1), 0, 2).Draw(t, "ticketed") {
					sent[i].Ticket, ticketed = new(Ticket), max(ticketed, i+1)
				}
				held += tickets(sent)
				if r.Receive(sent, ticketed); tickets(sent) > 0 {
					t.Fatal("the sender keeps a ticket alive")
				}
			},
			"take": func(t *rapid.T) {
				position := rapid.IntRange(0, r.Len()).Draw(t, "position")
				r.Take(train, position, rapid.IntRange(0, r.Len()-position).Draw(t, "n"))
				held -= tickets(train.items)
				if train.Clear(); tickets(train.items) > 0 || tickets(r.items) != held {
					t.Fatalf("the train keeps %d tickets alive, and the ring %d for %d", tickets(train.items), tickets(r.items), held)
				}
			},
		})
	})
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
		if got := holdsPointers(reflect.TypeOf(value)); got != want {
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
