package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/kafka"
	sqlsink "github.com/actord/actord/runtime/connect/sql"
	"github.com/actord/actord/runtime/flow"
)

const (
	lateness   = 5 * time.Second // how far out of order one partition's orders may be
	largeCents = 500_000         // until a rule says otherwise
)

const schema = `
CREATE TABLE IF NOT EXISTS totals (customer TEXT PRIMARY KEY, orders BIGINT NOT NULL, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS regions (region TEXT PRIMARY KEY, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS minutes (minute TEXT PRIMARY KEY, orders BIGINT NOT NULL, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS unreadable (place TEXT NOT NULL, error TEXT NOT NULL)`

type sum struct {
	Orders int64 `json:"orders"`
	Cents  int64 `json:"cents"`
}

func (s sum) plus(o Order) sum { return sum{s.Orders + 1, s.Cents + o.Cents} }

func buyer(o Order) string { return o.Customer }

// inputs has a configuration for each topic.
type inputs struct{ orders, customers, rules kafka.Config }

// books keeps the accounts. It must be exact, and nobody is waiting for it.
func books(in inputs, db *sql.DB) *flow.Flow {
	f := flow.New("books", qos.Linear(0.01), flow.Durable())
	orders, unreadable := flow.TryMap(kafka.Source(f, "orders", in.orders, flow.IdleAfter(10*time.Second)), "parse", parse)
	unique := flow.Distinct(flow.KeyBy(orders, func(o Order) string { return o.ID }), "once", flow.StateTTL(7*24*time.Hour))

	tables := sqlsink.Config{DB: db, DeadLetters: "dead_letters"}
	totals := flow.Aggregate(flow.KeyBy(unique, buyer), "totals", sum.plus, flow.Queryable())
	sqlsink.Sink(totals, "save totals", tables, func(ctx context.Context, tx *sql.Tx, c flow.Change[string, sum]) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO totals VALUES ($1, $2, $3)
			ON CONFLICT (customer) DO UPDATE SET orders = $2, cents = $3`, c.Key, c.New.Orders, c.New.Cents)
		return err
	})

	// Orders wait until the customers have loaded, which is when their topic has been read up to where it ended at the start.
	customers, unreadableCustomers := flow.TryMap(kafka.Source(f, "customers", in.customers), "parse customers", parseCustomer)
	type sale struct {
		Region string
		Cents  int64
	}
	sales := flow.Lookup(flow.KeyBy(unique, buyer), flow.KeyBy(customers, func(c Customer) string { return c.ID }), "find region",
		func(c Customer) bool { return c.Region == "" },
		func(o Order, c Customer, _ bool) sale { return sale{cmp.Or(c.Region, "unknown"), o.Cents} })
	// Adding to a row is safe only because each order is written exactly once.
	sqlsink.Sink(sales, "regions", tables, func(ctx context.Context, tx *sql.Tx, s sale) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO regions VALUES ($1, $2) ON CONFLICT (region) DO UPDATE SET cents = regions.cents + $2", s.Region, s.Cents)
		return err
	})

	all := flow.KeyBy(flow.EventTime(unique, func(o Order) time.Time { return o.At }, lateness), func(Order) string { return "all" })
	minutes := flow.Window(all, "by minute", flow.Tumbling(time.Minute), sum.plus)
	sqlsink.Sink(minutes, "minutes", tables, func(ctx context.Context, tx *sql.Tx, p flow.Pane[string, sum]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO minutes VALUES ($1, $2, $3)", p.Start.Format(time.RFC3339), p.Value.Orders, p.Value.Cents)
		return err
	})

	sqlsink.Sink(flow.Merge(unreadable, unreadableCustomers), "unreadable", tables, func(ctx context.Context, tx *sql.Tx, bad flow.Failure[kafka.Record]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO unreadable VALUES ($1, $2)", fmt.Sprintf("%s/%d@%d", bad.Value.Topic, bad.Value.Partition, bad.Value.Offset), bad.Err)
		return err
	})
	return f
}

// alerts tells of each large order. It has a source of its own, which starts at the present, so it is never behind the books' backlog.
func alerts(in inputs, tell func(Order)) *flow.Flow {
	f := flow.New("alerts", qos.Deadline(50*time.Millisecond, 100))
	in.orders.Start, in.orders.BornAtRecordTime = kafka.At(time.Now()), true
	in.rules.Reread = true                                                                            // this flow is not durable, so it starts with no rules
	orders := flow.Map(kafka.Source(f, "orders", in.orders), "parse", parse, flow.OnError(flow.Skip)) // the books keep those
	rules := flow.Map(kafka.Source(f, "rules", in.rules), "parse rules", parseRules, flow.OnError(flow.Skip))
	type judged struct {
		Order
		Large bool
	}
	judgements := flow.Broadcast(flow.KeyBy(orders, buyer), rules, "judge", func(o Order, r Rules) judged {
		return judged{o, o.Cents >= cmp.Or(r.LargeCents, largeCents)}
	})
	large := flow.Filter(judgements, "large", func(j judged) bool { return j.Large })
	flow.Sink(large, "tell", func(_ context.Context, j judged) error {
		tell(j.Order)
		return nil
	})
	return f
}
