package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/kafka"
	sqlsink "github.com/actord/actord/runtime/connect/sql"
	"github.com/actord/actord/runtime/flow"
)

// Order is the JSON of a record.
type Order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Cents    int64     `json:"cents"`
	At       time.Time `json:"at"`
}

const (
	lateness   = 5 * time.Second // how far out of order one partition's orders may be
	largeCents = 500_000
)

// parse refuses a time in the future, which would make every order after it late.
func parse(_ context.Context, r kafka.Record) (o Order, err error) {
	switch err = json.Unmarshal(r.Value, &o); {
	case err != nil:
	case o.ID == "" || o.Customer == "":
		err = errors.New("it has no id, or no customer")
	case o.At.Year() < 2000 || time.Until(o.At) > lateness:
		err = fmt.Errorf("its time, %v, is before 2000 or in the future", o.At)
	}
	return o, err
}

const schema = `
CREATE TABLE IF NOT EXISTS totals (customer TEXT PRIMARY KEY, orders BIGINT NOT NULL, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS minutes (minute TEXT PRIMARY KEY, orders BIGINT NOT NULL, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS unreadable (place TEXT NOT NULL, error TEXT NOT NULL)`

type sum struct{ Orders, Cents int64 }

// books keeps the accounts. It must be exact, and nobody is waiting for it.
func books(topic kafka.Config, db *sql.DB) *flow.Flow {
	f := flow.New("books", qos.Linear(0.01), flow.Durable())
	orders, unreadable := flow.TryMap(kafka.Source(f, "orders", topic, flow.IdleAfter(10*time.Second)), "parse", parse)
	unique := flow.Process(flow.KeyBy(orders, func(o Order) string { return o.ID }), "once",
		func(_ context.Context, _ string, seen *bool, o Order, emit func(Order)) error {
			if !*seen {
				emit(o)
			}
			*seen = true
			return nil
		}, flow.StateTTL(7*24*time.Hour))

	// Adding to a row is safe only because each order is written exactly once.
	tables := sqlsink.Config{DB: db, DeadLetters: "dead_letters"}
	sqlsink.Sink(unique, "totals", tables, func(ctx context.Context, tx *sql.Tx, o Order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO totals VALUES ($1, 1, $2)
			ON CONFLICT (customer) DO UPDATE SET orders = totals.orders + 1, cents = totals.cents + $2`, o.Customer, o.Cents)
		return err
	})

	all := flow.KeyBy(flow.EventTime(unique, func(o Order) time.Time { return o.At }, lateness), func(Order) string { return "all" })
	minutes := flow.Window(all, "by minute", flow.Tumbling(time.Minute), func(s sum, o Order) sum { return sum{s.Orders + 1, s.Cents + o.Cents} })
	sqlsink.Sink(minutes, "minutes", tables, func(ctx context.Context, tx *sql.Tx, p flow.Pane[string, sum]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO minutes VALUES ($1, $2, $3)", p.Start.Format(time.RFC3339), p.Value.Orders, p.Value.Cents)
		return err
	})

	sqlsink.Sink(unreadable, "unreadable", tables, func(ctx context.Context, tx *sql.Tx, bad flow.Failure[kafka.Record]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO unreadable VALUES ($1, $2)", fmt.Sprintf("%s/%d@%d", bad.Value.Topic, bad.Value.Partition, bad.Value.Offset), bad.Err)
		return err
	})
	return f
}

// alerts tells of each large order. It has a source of its own, which starts at the present, so it is never behind the books' backlog.
func alerts(topic kafka.Config, tell func(Order)) *flow.Flow {
	f := flow.New("alerts", qos.Deadline(50*time.Millisecond, 100))
	topic.Start, topic.BornAtRecordTime = kafka.At(time.Now()), true
	orders := flow.Map(kafka.Source(f, "orders", topic), "parse", parse, flow.OnError(flow.Skip)) // the books keep those
	large := flow.Filter(orders, "large", func(o Order) bool { return o.Cents >= largeCents })
	flow.Sink(large, "tell", func(_ context.Context, o Order) error {
		tell(o)
		return nil
	})
	return f
}
