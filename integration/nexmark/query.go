package main

import (
	"context"
	goruntime "runtime"

	"github.com/actord/actord/runtime/flow"
)

// queries are in order, from q0.
var queries = []func(*query){q0, q1, q2, q3, q4, q5, q6, q7, q8, q9, q10, q11, q12, q13, q14, q15, q16, q17, q18, q19, q20, q21, q22}

var everyCore = flow.Parallel(goruntime.GOMAXPROCS(0))

// A query is a flow that is being built.
type query struct {
	flow   *flow.Flow
	events flow.Stream[Event]
	files  string // a directory for its output
	tally  Tally
	// commit, if it is set, is given what each result adds to the tally.
	commit func(flow.Stream[Tally])
}

// result ends a query in its tally.
func result[T any](q *query, results flow.Stream[T], add func(*Tally, T)) {
	if q.commit == nil {
		flow.Sink(results, "tally", func(_ context.Context, v T) error { add(&q.tally, v); return nil })
		return
	}
	q.commit(mapped(results, "tally", func(v T) (t Tally) { add(&t, v); return t }))
}

// revised ends a query whose results replace earlier ones.
func revised[K, V comparable](q *query, changes flow.Stream[flow.Change[K, V]], toRow func(K, V) row) {
	result(q, changes, func(t *Tally, c flow.Change[K, V]) {
		if c.Old != *new(V) {
			t.add(-1, toRow(c.Key, c.Old))
		}
		t.add(1, toRow(c.Key, c.New))
	})
}

func (q *query) inEventTime() flow.Stream[Event] {
	q.events = flow.EventTime(q.events, Event.Time, lateness)
	return q.events
}

func bids(events flow.Stream[Event]) flow.Stream[Bid] {
	return only(events, "bids", func(e Event) *Bid { return e.Bid })
}

func auctions(events flow.Stream[Event]) flow.Stream[Auction] {
	return only(events, "auctions", func(e Event) *Auction { return e.Auction })
}

func people(events flow.Stream[Event]) flow.Stream[Person] {
	return only(events, "people", func(e Event) *Person { return e.Person })
}

func only[T any](events flow.Stream[Event], name string, pick func(Event) *T) flow.Stream[T] {
	return flow.FlatMap(events, name, func(_ context.Context, e Event, emit func(T)) error {
		if v := pick(e); v != nil {
			emit(*v)
		}
		return nil
	})
}

func mapped[T, U any](in flow.Stream[T], name string, fn func(T) U, opts ...flow.Option) flow.Stream[U] {
	return flow.Map(in, name, func(_ context.Context, v T) (U, error) { return fn(v), nil }, opts...)
}

func same[T any](v T) T { return v }

func count[T any](n int64, _ T) int64 { return n + 1 }

func (b Bid) auction() int64 { return b.Auction }
func (b Bid) bidder() int64  { return b.Bidder }
func (a Auction) id() int64  { return a.ID }

const millisADay = 24 * 60 * 60 * 1000

func (b Bid) day() int64 { return b.At / millisADay }
