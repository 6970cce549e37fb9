package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// plain evaluates the queries with loops and maps, from all the events at once. It shares no logic with the flows.
type plain struct {
	people   map[int64]*Person
	auctions map[int64]*Auction
	bids     []*Bid
	Tally
}

func newPlain(events []Event) *plain {
	p := &plain{people: map[int64]*Person{}, auctions: map[int64]*Auction{}}
	for _, e := range events {
		switch {
		case e.Person != nil:
			p.people[e.Person.ID] = e.Person
		case e.Auction != nil:
			p.auctions[e.Auction.ID] = e.Auction
		default:
			p.bids = append(p.bids, e.Bid)
		}
	}
	return p
}

func (p *plain) evaluate(query int) Tally {
	p.Tally = Tally{}
	whole := map[int]func(){
		3: p.q3, 4: p.q4, 5: p.q5, 6: p.q6, 7: p.q7, 8: p.q8, 9: p.q9, 11: p.q11, 15: p.q15, 16: p.q16, 17: p.q17, 18: p.q18, 19: p.q19,
	}
	if evaluate := whole[query]; evaluate != nil {
		evaluate()
		return p.Tally
	}
	for _, b := range p.bids {
		if r, ok := p.each(query, b); ok {
			p.add(1, r)
		}
	}
	return p.Tally
}

func (p *plain) each(query int, b *Bid) (row, bool) {
	first := numbers(b.Auction, b.Bidder)
	switch query {
	case 0:
		return first.numbers(b.Price, b.At).texts(b.Extra), true
	case 1:
		return first.numbers(b.Price*908, b.At).texts(b.Extra), true
	case 2:
		return numbers(b.Auction, b.Price), b.Auction%123 == 0
	case 10:
		return first.numbers(b.Price, b.At, b.At/60_000).texts(b.Extra), true
	case 12:
		return numbers(b.Bidder), true
	case 13:
		return first.numbers(b.Price, b.At).texts(strconv.FormatInt(b.Auction%sideRows, 10)), true
	case 14:
		euros, cs := b.Price*908, len(b.Extra)-len(strings.ReplaceAll(b.Extra, "c", ""))
		return first.numbers(euros, b.At, int64(cs)).texts(timeOfDay(int(b.At%millisADay/3_600_000)), b.Extra), euros > 1e9 && euros < 5e10
	case 20:
		if a := p.auctions[b.Auction]; a != nil && a.Category == 10 {
			return a.after(b.row()), true
		}
	case 21:
		_, id, found := strings.Cut(b.URL, "&channel_id=")
		if hot := slices.Index(hotChannels, b.Channel); hot >= 0 {
			id, found = strconv.Itoa(hot), true
		}
		return first.numbers(b.Price).texts(b.Channel, id), found
	case 22:
		return first.numbers(b.Price).texts(b.Channel).texts(strings.Split(strings.TrimPrefix(b.URL, "https://"), "/")[1:4]...), true
	}
	return 0, false
}

func groups[K comparable, T any](values []T, key func(T) K) map[K][]T {
	all := map[K][]T{}
	for _, v := range values {
		all[key(v)] = append(all[key(v)], v)
	}
	return all
}

func (p *plain) q3() {
	for _, a := range p.auctions {
		if s := p.people[a.Seller]; a.Category == 10 && s != nil && slices.Contains([]string{"OR", "ID", "CA"}, s.State) {
			p.add(1, numbers(a.ID).texts(s.Name, s.City, s.State))
		}
	}
}

func (p *plain) winners() []*Bid {
	best := map[int64]*Bid{}
	for _, b := range p.bids {
		if a := p.auctions[b.Auction]; a != nil && a.At <= b.At && b.At <= a.Expires && (best[a.ID] == nil || b.Price > best[a.ID].Price) {
			best[a.ID] = b
		}
	}
	return slices.Collect(maps.Values(best))
}

func total(bids []*Bid) (sum int64) {
	for _, b := range bids {
		sum += b.Price
	}
	return sum
}

func (p *plain) q4() {
	for category, won := range groups(p.winners(), func(b *Bid) int64 { return p.auctions[b.Auction].Category }) {
		p.add(1, numbers(category, total(won)/int64(len(won))))
	}
}

func (p *plain) q5() {
	counts, most := map[[2]int64]int64{}, map[int64]int64{}
	for _, b := range p.bids {
		for end := b.At/2000*2000 + 2000; end <= b.At+10_000; end += 2000 {
			counts[[2]int64{b.Auction, end}]++
			most[end] = max(most[end], counts[[2]int64{b.Auction, end}])
		}
	}
	for key, n := range counts {
		if n == most[key[1]] {
			p.add(1, numbers(key[0], n, key[1]))
		}
	}
}

func (p *plain) q6() {
	for seller, won := range groups(p.winners(), func(b *Bid) int64 { return p.auctions[b.Auction].Seller }) {
		slices.SortFunc(won, func(a, b *Bid) int {
			return cmp.Or(cmp.Compare(p.auctions[a.Auction].Expires, p.auctions[b.Auction].Expires), cmp.Compare(a.Auction, b.Auction))
		})
		won = won[max(len(won)-10, 0):]
		p.add(1, numbers(seller, total(won)/int64(len(won))))
	}
}

func byPrice(a, b *Bid) int { return cmp.Compare(a.Price, b.Price) }

func (p *plain) q7() {
	for _, window := range groups(p.bids, func(b *Bid) int64 { return b.At / 10_000 }) {
		highest := slices.MaxFunc(window, byPrice).Price
		for _, b := range window {
			if b.Price == highest {
				p.add(1, numbers(b.Auction, b.Bidder, b.Price, b.At).texts(b.Extra))
			}
		}
	}
}

func (p *plain) q8() {
	keen := map[*Person]bool{}
	for _, a := range p.auctions {
		if s := p.people[a.Seller]; s != nil && s.At/10_000 == a.At/10_000 && !keen[s] {
			keen[s] = true
			p.add(1, numbers(s.ID, s.At/10_000*10_000).texts(s.Name))
		}
	}
}

func (p *plain) q9() {
	for _, b := range p.winners() {
		p.add(1, p.auctions[b.Auction].after(b.row()))
	}
}

func (p *plain) q11() {
	for bidder, own := range groups(p.bids, (*Bid).bidder) {
		first := 0
		for i, b := range own {
			if i == len(own)-1 || own[i+1].At >= b.At+10_000 {
				p.add(1, numbers(bidder, int64(i+1-first), own[first].At, b.At+10_000))
				first = i + 1
			}
		}
	}
}

// distinct appends to a row how many different things some bids have: in all, and in each band of prices.
func distinct(r row, bids []*Bid, thing func(*Bid) int64) row {
	for _, band := range [][2]int64{{0, 1 << 62}, {0, 10_000}, {10_000, 1_000_000}, {1_000_000, 1 << 62}} {
		things := map[int64]bool{}
		for _, b := range bids {
			if band[0] <= b.Price && b.Price < band[1] {
				things[thing(b)] = true
			}
		}
		r = r.numbers(int64(len(things)))
	}
	return r
}

func number(b *Bid) int64 { return b.Number }

func allDistinct(r row, bids []*Bid) row {
	return distinct(distinct(distinct(r, bids, number), bids, (*Bid).bidder), bids, (*Bid).auction)
}

func (p *plain) q15() {
	for day, own := range groups(p.bids, (*Bid).day) {
		p.add(1, allDistinct(numbers(day), own))
	}
}

func (p *plain) q16() {
	for day, ofDay := range groups(p.bids, (*Bid).day) {
		for channel, own := range groups(ofDay, func(b *Bid) string { return b.Channel }) {
			p.add(1, allDistinct(numbers(day, own[len(own)-1].At%millisADay/60_000).texts(channel), own))
		}
	}
}

func (p *plain) q17() {
	for key, own := range groups(p.bids, func(b *Bid) [2]int64 { return [2]int64{b.Auction, b.day()} }) {
		p.add(1, distinct(numbers(key[:]...), own, number).
			numbers(slices.MinFunc(own, byPrice).Price, slices.MaxFunc(own, byPrice).Price, total(own)/int64(len(own)), total(own)))
	}
}

func (p *plain) q18() {
	for _, own := range groups(p.bids, func(b *Bid) [2]int64 { return [2]int64{b.Bidder, b.Auction} }) {
		p.add(1, own[len(own)-1].row())
	}
}

func (p *plain) q19() {
	for _, own := range groups(p.bids, (*Bid).auction) {
		slices.SortStableFunc(own, func(a, b *Bid) int { return byPrice(b, a) })
		for i, b := range own[:min(len(own), 10)] {
			p.add(1, b.row().numbers(int64(i+1)))
		}
	}
}
