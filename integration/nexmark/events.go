package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// Event is one of the three. All times are in Unix milliseconds.
type Event struct {
	Person  *Person
	Auction *Auction
	Bid     *Bid
}

// Person has joined.
type Person struct {
	ID, At                                int64
	Name, Email, Card, City, State, Extra string
}

// Auction has opened.
type Auction struct {
	ID, At, Expires, Seller, Category, InitialBid, Reserve int64
	Item, Description, Extra                               string
}

// Bid has been made. Its Number breaks ties, so that each query has one right answer.
type Bid struct {
	Number, At, Auction, Bidder, Price int64
	Channel, URL, Extra                string
}

// Time returns the event's own.
func (e Event) Time() time.Time {
	switch {
	case e.Bid != nil:
		return time.UnixMilli(e.Bid.At)
	case e.Auction != nil:
		return time.UnixMilli(e.Auction.At)
	}
	return time.UnixMilli(e.Person.At)
}

const (
	lateness      = 4 * time.Second
	perMilli      = 10
	cycle         = 50 // events: a person, three auctions, and then bids
	auctionsEach  = 3
	firstID       = 1000
	firstCategory = 10
	openAuctions  = 100
	activePeople  = 1000
	hotEvery      = 100
	lead          = 10 // IDs that are used before their events have come
	coldChannels  = 10_000
)

// The first event is a minute before midnight, so that queries by day have two.
var start = time.Date(2026, time.January, 1, 23, 59, 0, 0, time.UTC).UnixMilli()

var (
	hotChannels = []string{"Apple", "Google", "Facebook", "Baidu"}
	states      = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
)

type generator struct {
	*rand.Rand
	letters        string
	channels, urls []string
}

// generate yields n events, which depend only on the seed.
func generate(seed uint64, n int, yield func(Event)) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	letters := make([]byte, 1<<16)
	for i := range letters {
		letters[i] = byte('a' + g.IntN(26))
	}
	g.letters = string(letters)
	for i := range len(hotChannels) + coldChannels {
		channel, url := fmt.Sprint("channel-", i), fmt.Sprintf("https://www.example.com/%s/%s/%s/item.htm?query=1", g.text(5), g.text(5), g.text(5))
		if i < len(hotChannels) {
			channel = hotChannels[i]
		} else if g.IntN(10) > 0 {
			url += fmt.Sprint("&channel_id=", g.Int32())
		}
		g.channels, g.urls = append(g.channels, channel), append(g.urls, url)
	}
	for number := range int64(n) {
		yield(g.event(number))
	}
}

func (g generator) event(number int64) Event {
	at, place := start+number/perMilli, number%cycle
	person, auction := number/cycle, number/cycle*auctionsEach+min(place, auctionsEach)-1 // the latest
	switch {
	case place == 0:
		return Event{Person: &Person{
			ID: firstID + person, At: at, Name: g.text(6) + " " + g.text(8), Email: g.text(7) + "@example.com",
			Card: strings.Repeat("0000 ", 4), City: g.text(10), State: states[g.IntN(len(states))], Extra: g.text(120),
		}}
	case place <= auctionsEach:
		const lasts = openAuctions * cycle / auctionsEach / perMilli
		seller, initial := g.person(person), g.price()
		if g.IntN(4) > 0 {
			seller = person / hotEvery * hotEvery
		}
		return Event{Auction: &Auction{
			ID: firstID + auction, At: at, Expires: at + 1 + g.Int64N(2*lasts), Seller: firstID + seller, Category: firstCategory + g.Int64N(5),
			InitialBid: initial, Reserve: initial + g.price(), Item: g.text(12), Description: g.text(50), Extra: g.text(380),
		}}
	}
	oldest := max(auction-openAuctions, 0)
	b := &Bid{Number: number, At: at, Auction: oldest + g.Int64N(auction-oldest+1+lead), Bidder: g.person(person), Price: g.price(), Extra: g.text(68)}
	if g.IntN(2) > 0 {
		b.Auction = auction / hotEvery * hotEvery
	}
	if g.IntN(4) > 0 {
		b.Bidder = person/hotEvery*hotEvery + 1
	}
	channel := g.IntN(len(hotChannels))
	if g.IntN(2) > 0 {
		channel = len(hotChannels) + g.IntN(coldChannels)
	}
	b.Auction, b.Bidder, b.Channel, b.URL = firstID+b.Auction, firstID+b.Bidder, g.channels[channel], g.urls[channel]
	return Event{Bid: b}
}

func (g generator) person(latest int64) int64 {
	active := min(latest+1, activePeople)
	return latest + 1 - active + g.Int64N(active+lead)
}

func (g generator) price() int64 { return int64(math.Round(100 * math.Pow(10, 6*g.Float64()))) }

// text is within a fifth of a length.
func (g generator) text(length int) string {
	length += g.IntN(2*(length/5)+1) - length/5
	return g.letters[g.IntN(len(g.letters)-length):][:length]
}
