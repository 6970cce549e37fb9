package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// orders is bulk work that allocates and keeps state, as most does: it decodes JSON into a total for each customer.
type orders struct {
	customers int64
	windowed  bool // the totals are for a day, which outlasts the run
}

type order struct {
	ID       int64   `json:"id"`
	Customer string  `json:"customer"`
	Item     string  `json:"item"`
	Amount   float64 `json:"amount"`
}

type total struct {
	Count    int64
	Sum      float64
	LastItem string
}

func (o order) customer() string { return o.Customer }
func (o order) time() time.Time  { return time.UnixMicro(o.ID) }

func (t total) add(o order) total { return total{t.Count + 1, t.Sum + o.Amount, o.Item} }

// decode makes up the JSON of an order, and decodes it. The first for each
// customer only fills the table, before anything is measured, and skips the JSON.
func (w *orders) decode(id int64) (o order) {
	if id < w.customers {
		return order{id, fmt.Sprint("customer-", id), fmt.Sprint("item-", id%1000), 1}
	}
	text := strconv.AppendInt(append(make([]byte, 0, 96), `{"id":`...), id, 10)
	text = strconv.AppendInt(append(text, `,"customer":"customer-`...), id*1_000_003%w.customers, 10)
	text = strconv.AppendInt(append(text, `","item":"item-`...), id%1000, 10)
	text = strconv.AppendInt(append(text, `","amount":`...), id%500, 10)
	if err := json.Unmarshal(append(text, `.99}`...), &o); err != nil {
		panic(err)
	}
	return o
}

// onChannels and onActord call counted with each order that is in a total.
func (w *orders) onChannels(ids <-chan int64, counted func(int64)) {
	decoded := produce(buffer, func(out chan<- order) {
		for id := range ids {
			out <- w.decode(id)
		}
	})
	totals := map[string]*total{}
	for o := range decoded {
		t := totals[o.Customer]
		if t == nil {
			t = new(total)
			totals[o.Customer] = t
		}
		*t = t.add(o)
		counted(o.ID)
	}
}

func (w *orders) onActord(ids flow.Stream[int64], counted func(int64)) {
	decoded := flow.Map(ids, "decode", func(_ context.Context, id int64) (order, error) { return w.decode(id), nil })
	if w.windowed {
		byCustomer := flow.KeyBy(flow.EventTime(decoded, order.time, 0), order.customer)
		ignore(flow.Window(byCustomer, "total", flow.Tumbling(24*time.Hour), func(t total, o order) total {
			counted(o.ID)
			return t.add(o)
		}))
		return
	}
	ignore(flow.Process(flow.KeyBy(decoded, order.customer), "total", func(_ context.Context, _ string, t *total, o order, _ func(total)) error {
		*t = t.add(o)
		counted(o.ID)
		return nil
	}))
}

func ignore[T any](in flow.Stream[T]) {
	flow.Sink(in, "out", func(context.Context, T) error { return nil })
}

// ordersOf returns four pipelines of orders, with so many customers in all.
func ordersOf(customers int, windowed bool) func(scale) *background {
	const pipelines = 4
	return func(s scale) *background {
		w := &orders{int64(s.count(customers / pipelines)), windowed}
		b, filled := newBackground(pipelines, 1, increment, 16), new(sync.WaitGroup)
		filled.Add(pipelines)
		b.settle = filled.Wait
		for i, p := range b.pipelines {
			b.pipelines[i].orders, b.pipelines[i].sink = w, func(id int64) {
				if p.sink(id); id == w.customers {
					filled.Done()
				}
			}
		}
		return b
	}
}
