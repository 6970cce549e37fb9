package main

import (
	"context"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// leaders are the values that have the highest score.
type leaders[T any] struct {
	Score  int64
	Values []T
}

func (l leaders[T]) with(score int64, v T) leaders[T] {
	switch {
	case score > l.Score:
		return leaders[T]{score, []T{v}}
	case score == l.Score:
		l.Values = append(l.Values, v)
	}
	return l
}

func everything[T any](T) string { return "all" }

func q5(q *query) {
	type pane = flow.Pane[int64, int64]
	auctionIDs := flow.KeyBy(mapped(bids(q.inEventTime()), "auction", Bid.auction), same)
	counts := flow.Window(auctionIDs, "count", flow.Sliding(10*time.Second, 2*time.Second), count, flow.Combine(func(a, b int64) int64 { return a + b }))
	hottest := flow.Window(flow.KeyBy(counts, everything), "hottest", flow.Tumbling(2*time.Second),
		func(l leaders[int64], p pane) leaders[int64] { return l.with(p.Value, p.Key) })
	result(q, hottest, func(t *Tally, p flow.Pane[string, leaders[int64]]) {
		for _, auction := range p.Value.Values {
			t.add(1, numbers(auction, p.Value.Score, p.End.UnixMilli()))
		}
	})
}

func q7(q *query) {
	highest := flow.Window(flow.KeyBy(bids(q.inEventTime()), everything), "highest", flow.Tumbling(10*time.Second),
		func(l leaders[Bid], b Bid) leaders[Bid] { return l.with(b.Price, b) })
	result(q, highest, func(t *Tally, p flow.Pane[string, leaders[Bid]]) {
		for _, b := range p.Value.Values {
			t.add(1, numbers(b.Auction, b.Bidder, b.Price, b.At).texts(b.Extra))
		}
	})
}

func q8(q *query) {
	type activity struct {
		Person int64
		Name   string // if the person has joined
		Sells  bool
	}
	activities := flow.FlatMap(q.inEventTime(), "activities", func(_ context.Context, e Event, emit func(activity)) error {
		if e.Person != nil {
			emit(activity{Person: e.Person.ID, Name: e.Person.Name})
		} else if e.Auction != nil {
			emit(activity{Person: e.Auction.Seller, Sells: true})
		}
		return nil
	})
	windows := flow.Window(flow.KeyBy(activities, func(a activity) int64 { return a.Person }), "window", flow.Tumbling(10*time.Second),
		func(all, a activity) activity { return activity{a.Person, all.Name + a.Name, all.Sells || a.Sells} })
	keen := flow.Filter(windows, "keen", func(p flow.Pane[int64, activity]) bool { return p.Value.Name != "" && p.Value.Sells })
	result(q, keen, func(t *Tally, p flow.Pane[int64, activity]) {
		t.add(1, numbers(p.Key, p.Start.UnixMilli()).texts(p.Value.Name))
	})
}

func q11(q *query) {
	bidders := flow.KeyBy(mapped(bids(q.inEventTime()), "bidder", Bid.bidder), same)
	result(q, flow.Window(bidders, "sessions", flow.Session(10*time.Second), count), func(t *Tally, p flow.Pane[int64, int64]) {
		t.add(1, numbers(p.Key, p.Value, p.Start.UnixMilli(), p.End.UnixMilli()))
	})
}

// q12's windows depend on the clock, so its tally is of each bidder's total.
func q12(q *query) {
	bidders := flow.KeyBy(mapped(bids(q.events), "bidder", Bid.bidder), same)
	result(q, flow.Window(bidders, "count", flow.Tumbling(10*time.Second), count), func(t *Tally, p flow.Pane[int64, int64]) {
		t.add(p.Value, numbers(p.Key))
	})
}
