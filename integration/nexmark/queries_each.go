package main

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// These queries take each bid by itself.

func q0(q *query) {
	result(q, bids(q.events), func(t *Tally, b Bid) { t.add(1, numbers(b.Auction, b.Bidder, b.Price, b.At).texts(b.Extra)) })
}

// inEuros gives the price in thousandths.
func inEuros(b Bid) Bid {
	b.Price *= 908
	return b
}

func q1(q *query) {
	result(q, mapped(bids(q.events), "convert", inEuros), func(t *Tally, b Bid) {
		t.add(1, numbers(b.Auction, b.Bidder, b.Price, b.At).texts(b.Extra))
	})
}

func selected(events flow.Stream[Event]) flow.Stream[Bid] {
	return flow.Filter(bids(events), "select", func(b Bid) bool { return b.Auction%123 == 0 })
}

func q2(q *query) {
	result(q, selected(q.events), func(t *Tally, b Bid) { t.add(1, numbers(b.Auction, b.Price)) })
}

func q10(q *query) {
	lines := mapped(bids(q.events), "format", func(b Bid) string {
		line := make([]byte, 0, 256)
		for _, number := range []int64{b.Auction, b.Bidder, b.Price, b.At, b.At / 60_000} {
			line = append(strconv.AppendInt(line, number, 10), ',')
		}
		return string(append(line, b.Extra...))
	})
	file.WriteTo(lines, "files", file.Output{Dir: q.files, Extension: ".csv", MaxAge: time.Minute})
}

func q14(q *query) {
	type described struct {
		Bid
		TimeOfDay string
		Cs        int64
	}
	out := flow.FlatMap(bids(q.events), "describe", func(_ context.Context, b Bid, emit func(described)) error {
		if b = inEuros(b); b.Price > 1e9 && b.Price < 5e10 {
			emit(described{b, timeOfDay(time.UnixMilli(b.At).UTC().Hour()), int64(strings.Count(b.Extra, "c"))})
		}
		return nil
	})
	result(q, out, func(t *Tally, d described) {
		t.add(1, numbers(d.Auction, d.Bidder, d.Price, d.At, d.Cs).texts(d.TimeOfDay, d.Extra))
	})
}

func timeOfDay(hour int) string {
	switch {
	case hour >= 8 && hour <= 18:
		return "dayTime"
	case hour <= 6 || hour >= 20:
		return "nightTime"
	}
	return "otherTime"
}

var channelID = regexp.MustCompile(`(&|^)channel_id=([^&]*)`)

func q21(q *query) {
	type identified struct {
		Auction, Bidder, Price int64
		Channel, ID            string
	}
	known := map[string]string{"apple": "0", "google": "1", "facebook": "2", "baidu": "3"}
	out := flow.FlatMap(bids(q.events), "identify", func(_ context.Context, b Bid, emit func(identified)) error {
		if id, ok := known[strings.ToLower(b.Channel)]; ok {
			emit(identified{b.Auction, b.Bidder, b.Price, b.Channel, id})
		} else if match := channelID.FindStringSubmatch(b.URL); match != nil {
			emit(identified{b.Auction, b.Bidder, b.Price, b.Channel, match[2]})
		}
		return nil
	}, everyCore)
	result(q, out, func(t *Tally, i identified) { t.add(1, numbers(i.Auction, i.Bidder, i.Price).texts(i.Channel, i.ID)) })
}

func q22(q *query) {
	type located struct {
		Auction, Bidder, Price int64
		Channel                string
		Directories            [3]string
	}
	out := mapped(bids(q.events), "split", func(b Bid) located {
		return located{b.Auction, b.Bidder, b.Price, b.Channel, [3]string(strings.Split(b.URL, "/")[3:6])}
	}, everyCore)
	result(q, out, func(t *Tally, l located) {
		t.add(1, numbers(l.Auction, l.Bidder, l.Price).texts(l.Channel).texts(l.Directories[:]...))
	})
}
