package main

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/actord/actord/runtime/flow"
)

func inCategory10(events flow.Stream[Event]) flow.Stream[Auction] {
	return flow.Filter(auctions(events), "category", func(a Auction) bool { return a.Category == 10 })
}

func q3(q *query) {
	type offer struct {
		Name, City, State string
		Auction           int64
	}
	local := flow.Filter(people(q.events), "local", func(p Person) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	out := flow.JoinAll(flow.KeyBy(inCategory10(q.events), func(a Auction) int64 { return a.Seller }), flow.KeyBy(local, func(p Person) int64 { return p.ID }), "join",
		func(a Auction, p Person) offer { return offer{p.Name, p.City, p.State, a.ID} })
	result(q, out, func(t *Tally, o offer) { t.add(1, numbers(o.Auction).texts(o.Name, o.City, o.State)) })
}

// lot is what q4 and q6 need of an auction, and price what they need of a bid.
type (
	lot   struct{ ID, Expires, Seller, Category int64 }
	price struct{ Auction, At, Price int64 }
)

// highestPrices has the highest so far that was bid while each auction was open.
func highestPrices(q *query) flow.Stream[flow.Change[lot, int64]] {
	type offer struct {
		Lot   lot
		Price int64
	}
	events := q.inEventTime()
	prices := mapped(bids(events), "prices", func(b Bid) price { return price{b.Auction, b.At, b.Price} })
	lots := mapped(auctions(events), "lots", func(a Auction) lot { return lot{a.ID, a.Expires, a.Seller, a.Category} })
	offers := flow.Lookup(flow.KeyBy(prices, func(p price) int64 { return p.Auction }), flow.KeyBy(lots, func(l lot) int64 { return l.ID }), "look up", nil,
		func(p price, l lot, found bool) offer {
			if !found || p.At > l.Expires {
				return offer{}
			}
			return offer{l, p.Price}
		})
	valid := flow.Filter(offers, "valid", func(o offer) bool { return o.Price > 0 })
	return flow.Aggregate(flow.KeyBy(valid, func(o offer) lot { return o.Lot }), "highest", func(highest int64, o offer) int64 { return max(highest, o.Price) })
}

func q4(q *query) {
	type mean struct{ Sum, Count int64 }
	byCategory := flow.KeyBy(highestPrices(q), func(c flow.Change[lot, int64]) int64 { return c.Key.Category })
	means := flow.Aggregate(byCategory, "mean", func(m mean, c flow.Change[lot, int64]) mean {
		if m.Sum += c.New - c.Old; c.Old == 0 {
			m.Count++
		}
		return m
	})
	revised(q, means, func(category int64, m mean) row { return numbers(category, m.Sum/m.Count) })
}

// q6 takes a seller's last auctions to be those that expire last.
func q6(q *query) {
	type sale struct{ Expires, Auction, Price int64 }
	bySeller := flow.KeyBy(highestPrices(q), func(c flow.Change[lot, int64]) int64 { return c.Key.Seller })
	latest := flow.Aggregate(bySeller, "last ten", func(last [10]sale, c flow.Change[lot, int64]) [10]sale {
		s := sale{c.Key.Expires, c.Key.ID, c.New}
		i, has := slices.BinarySearchFunc(last[:], s, func(a, b sale) int {
			return cmp.Or(cmp.Compare(b.Expires, a.Expires), cmp.Compare(b.Auction, a.Auction))
		})
		if i < len(last) {
			if !has {
				copy(last[i+1:], last[i:])
			}
			last[i] = s
		}
		return last
	})
	revised(q, latest, func(seller int64, last [10]sale) row {
		var sum, n int64
		for _, s := range last {
			sum, n = sum+s.Price, n+min(s.Price, 1)
		}
		return numbers(seller, sum/n)
	})
}

// match is a bid and its auction.
type match struct {
	Bid     Bid
	Auction Auction
}

func (m match) row() row { return m.Auction.after(m.Bid.row()) }

func q9(q *query) {
	events := q.inEventTime()
	matches := flow.Lookup(flow.KeyBy(bids(events), Bid.auction), flow.KeyBy(auctions(events), Auction.id), "look up", nil,
		func(b Bid, a Auction, _ bool) match { return match{b, a} })
	valid := flow.Filter(matches, "valid", func(m match) bool { return m.Bid.At <= m.Auction.Expires })
	winners := flow.Aggregate(flow.KeyBy(valid, func(m match) int64 { return m.Auction.ID }), "winner", func(best, m match) match {
		if highestFirst(m.Bid, best.Bid) < 0 {
			return m
		}
		return best
	})
	revised(q, winners, func(_ int64, m match) row { return m.row() })
}

const sideRows = 10_000

func q13(q *query) {
	type side struct {
		Key   int64
		Value string
	}
	type enriched struct {
		Auction, Bidder, Price, At int64
		Value                      string
	}
	table := make([]side, sideRows)
	for i := range table {
		table[i] = side{int64(i), strconv.Itoa(i)}
	}
	rows := flow.KeyBy(flow.FromSlice(q.flow, "table", table), func(s side) int64 { return s.Key })
	out := flow.Lookup(flow.KeyBy(bids(q.events), func(b Bid) int64 { return b.Auction % sideRows }), rows, "look up", nil,
		func(b Bid, s side, _ bool) enriched { return enriched{b.Auction, b.Bidder, b.Price, b.At, s.Value} })
	result(q, out, func(t *Tally, e enriched) { t.add(1, numbers(e.Auction, e.Bidder, e.Price, e.At).texts(e.Value)) })
}

func q20(q *query) {
	out := flow.JoinAll(flow.KeyBy(bids(q.events), Bid.auction), flow.KeyBy(inCategory10(q.events), Auction.id), "join",
		func(b Bid, a Auction) match { return match{b, a} }, everyCore)
	result(q, out, func(t *Tally, m match) { t.add(1, m.row()) })
}
