package main

import (
	"cmp"
	"context"

	"github.com/actord/actord/runtime/flow"
)

// These queries revise their results with each bid.

// banded counts in all, and then in each band of prices.
type banded [4]int64

func bandOf(price int64) int {
	switch {
	case price < 10_000:
		return 1
	case price < 1_000_000:
		return 2
	}
	return 3
}

func (b banded) plus(price int64) banded {
	b[0]++
	b[bandOf(price)]++
	return b
}

// statistics are those of a group of bids.
type statistics struct {
	Minute int64 // the latest
	Counts [3]banded
}

// The things that are counted.
const (
	allBids = iota
	distinctBidders
	distinctAuctions
)

// statisticsBy keeps the statistics of each group.
func statisticsBy[G comparable](in flow.Stream[Bid], groupOf func(Bid) G, opts ...flow.Option) flow.Stream[flow.Change[G, statistics]] {
	type sighting struct {
		Group         G
		ID            int64
		Minute        int32
		Counted, Band uint8
	}
	type member struct {
		Group G
		ID    int64
	}
	sightings := func(name string, counted uint8, id func(Bid) int64) flow.Stream[sighting] {
		return mapped(in, name, func(b Bid) sighting {
			return sighting{groupOf(b), id(b), int32(b.At % millisADay / 60_000), counted, uint8(bandOf(b.Price))}
		})
	}
	// A member's first sighting counts in all, as band 0, and its first in each band counts there.
	firsts := func(name string, counted uint8, id func(Bid) int64) flow.Stream[sighting] {
		return flow.Process(flow.KeyBy(sightings(name, counted, id), func(s sighting) member { return member{s.Group, s.ID} }), "distinct "+name,
			func(_ context.Context, _ member, seen *uint8, s sighting, emit func(sighting)) error {
				for _, band := range [...]uint8{0, s.Band} {
					if s.Band = band; *seen&(1<<band) == 0 {
						*seen |= 1 << band
						emit(s)
					}
				}
				return nil
			}, opts...)
	}
	all := flow.Merge(sightings("each", allBids, Bid.bidder), firsts("bidders", distinctBidders, Bid.bidder), firsts("auctions", distinctAuctions, Bid.auction))
	return flow.Aggregate(flow.KeyBy(all, func(s sighting) G { return s.Group }), "count", func(st statistics, s sighting) statistics {
		if st.Counts[s.Counted][s.Band]++; s.Counted == allBids {
			st.Counts[allBids][0]++
		}
		st.Minute = max(st.Minute, int64(s.Minute))
		return st
	}, opts...)
}

func (st statistics) after(r row) row {
	return r.numbers(st.Counts[allBids][:]...).numbers(st.Counts[distinctBidders][:]...).numbers(st.Counts[distinctAuctions][:]...)
}

func q15(q *query) {
	revised(q, statisticsBy(bids(q.events), Bid.day), func(day int64, st statistics) row { return st.after(numbers(day)) })
}

func q16(q *query) {
	type group struct {
		Channel string
		Day     int64
	}
	revised(q, statisticsBy(bids(q.events), func(b Bid) group { return group{b.Channel, b.day()} }), func(g group, st statistics) row {
		return st.after(numbers(g.Day, st.Minute).texts(g.Channel))
	})
}

func q17(q *query) {
	type prices struct {
		Counts           banded
		Least, Most, Sum int64
	}
	byAuctionAndDay := flow.KeyBy(bids(q.events), func(b Bid) [2]int64 { return [2]int64{b.Auction, b.day()} })
	out := flow.Aggregate(byAuctionAndDay, "statistics", func(p prices, b Bid) prices {
		return prices{p.Counts.plus(b.Price), min(cmp.Or(p.Least, b.Price), b.Price), max(p.Most, b.Price), p.Sum + b.Price}
	})
	revised(q, out, func(key [2]int64, p prices) row {
		return numbers(key[:]...).numbers(p.Counts[:]...).numbers(p.Least, p.Most, p.Sum/p.Counts[0], p.Sum)
	})
}

func q18(q *query) {
	byBidderAndAuction := flow.KeyBy(bids(q.events), func(b Bid) [2]int64 { return [2]int64{b.Bidder, b.Auction} })
	revised(q, flow.Aggregate(byBidderAndAuction, "last", func(_, b Bid) Bid { return b }), func(_ [2]int64, b Bid) row { return b.row() })
}

func highestFirst(a, b Bid) int {
	return cmp.Or(cmp.Compare(b.Price, a.Price), cmp.Compare(a.Number, b.Number))
}

func q19(q *query) {
	result(q, flow.Top(flow.KeyBy(bids(q.events), Bid.auction), "top", 10, highestFirst), func(t *Tally, c flow.Change[int64, []Bid]) {
		for rank, b := range c.New {
			if rank < len(c.Old) {
				if c.Old[rank].Number == b.Number {
					continue
				}
				t.add(-1, c.Old[rank].row().numbers(int64(rank+1)))
			}
			t.add(1, b.row().numbers(int64(rank+1)))
		}
	})
}
