package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

// slowed returns few events, with their times stretched so that they still fill several windows and two days.
func slowed(n int) (events []Event) {
	const stretch = 150
	generate(7, n, func(e Event) {
		_, numbers, _ := e.fields()
		if *numbers[1] = start + (*numbers[1]-start)*stretch; e.Auction != nil {
			e.Auction.Expires = start + (e.Auction.Expires-start)*stretch
		}
		events = append(events, e)
	})
	return events
}

func TestEveryQueryIsExactAcrossCrashes(t *testing.T) {
	events := slowed(6000)
	p := newPlain(events)
	for number, build := range queries {
		t.Run(nameOf(number), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := flow.New("query", qos.Linear(1), flow.Durable())
				in, out := flowtest.NewInput[Event](f, "events", nil), new(flowtest.Output[Tally])
				q := &query{flow: f, events: in.Stream, files: t.TempDir()}
				q.commit = func(added flow.Stream[Tally]) { out = flowtest.NewOutput(added, "out") }
				build(q)
				job, random := flowtest.Start(t, f), rand.New(rand.NewPCG(uint64(number), 0))
				for rest, step := events, 0; len(rest) > 0; step++ {
					n := min(random.IntN(1500), len(rest))
					in.Send(rest[:n]...)
					if rest = rest[n:]; step%2 == 0 {
						job.Checkpoint()
					} else {
						job.Crash()
					}
				}
				in.End()
				job.Checkpoint()
				got, err := tallyFiles(q.files)
				for _, added := range out.Take() {
					got = got.plus(added)
				}
				if want := p.evaluate(number); got != want || want.Rows == 0 || err != nil {
					t.Errorf("got %+v, want %+v: %v", got, want, err)
				}
			})
		})
	}
}

func TestATimedRunReadsItsFileAndAgrees(t *testing.T) {
	r := run{File: filepath.Join(t.TempDir(), "events"), Events: 5000, Interval: time.Second}
	if err := writeEvents(r.File, 1, r.Events); err != nil {
		t.Fatal(err)
	}
	var events []Event
	generate(1, r.Events, func(e Event) { events = append(events, e) })
	if read, err := readEvents(r.File, r.Events); err != nil || !reflect.DeepEqual(read, events) {
		t.Fatalf("the file has other events: %v", err)
	}
	o := options{seed: 1, events: r.Events, queries: []int{mixed, 9}}
	for number, want := range o.expect() {
		r.Query, r.Dir = number, t.TempDir()
		if m, err := r.onActord(t.Context()); err != nil || !compare(r, want, m, nil).Agrees || compare(r, want, m, &measured{Seconds: 1}).Agrees {
			t.Errorf("%s: %+v, %v", nameOf(number), m, err)
		}
	}
}

func TestTheEventsAreAsTheBenchmarkSays(t *testing.T) {
	const n = 100_000
	counts := map[string]float64{}
	generate(1, n, func(e Event) {
		kind, _, _ := e.fields()
		if counts[fmt.Sprint("kind ", kind)]++; e.Bid != nil {
			counts[fmt.Sprint("hot auction ", e.Bid.Auction%hotEvery == 0)]++
			counts[fmt.Sprint("hot bidder ", e.Bid.Bidder%hotEvery == 1)]++
			counts[fmt.Sprint("band ", bandOf(e.Bid.Price))]++
		}
	})
	for what, part := range map[string]float64{"kind 0": 0.02, "kind 1": 0.06, "hot auction true": 0.92 / 2, "hot bidder true": 0.92 * 3 / 4, "band 2": 0.92 / 3} {
		if got := counts[what] / n; got < 0.98*part || got > 1.02*part {
			t.Errorf("%s: %.3f of the events, and not %.3f", what, got, part)
		}
	}
}

// BenchmarkQueries is for profiling actord by itself.
func BenchmarkQueries(b *testing.B) {
	r := run{File: filepath.Join(b.TempDir(), "events"), Events: warmEvents}
	if err := writeEvents(r.File, 1, r.Events); err != nil {
		b.Fatal(err)
	}
	events, _ := readEvents(r.File, r.Events)
	for r.Query = range queries {
		b.Run(nameOf(r.Query), func(b *testing.B) {
			for b.Loop() {
				r.Dir = b.TempDir()
				if _, err := r.once(b.Context(), "timed", events, 200*time.Millisecond); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
