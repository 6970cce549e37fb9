// Orders keeps exact books of the orders in a Kafka topic: totals for each customer, region and minute,
// in SQL and over HTTP. Beside that, an urgent flow tells of large orders at once, however far behind the books are.
//
//	go run ./examples/orders    # made-up orders, a broker in this process, and SQLite
//	go run ./examples/orders --http localhost:8080 --for 1m    # curl localhost:8080/totals/customer-7
//	go run ./examples/orders --kafka localhost:9092 --postgres postgres://localhost/shop --dir state
//
// flows.go has both flows, and records.go what they read.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

type options struct {
	kafka, topic, postgres, dir string
	listener                    net.Listener // for totals, or nil
	demo                        int
	length                      time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.kafka, "kafka", "", "the `addresses` of Kafka's brokers, with commas between (default: a broker in this process)")
	flag.StringVar(&o.topic, "topic", "orders", "the `topic` of orders; it, TOPIC.customers and TOPIC.rules must exist")
	flag.Func("http", "serve /totals/CUSTOMER at this `address`", func(address string) (err error) {
		o.listener, err = net.Listen("tcp", address)
		return err
	})
	flag.StringVar(&o.postgres, "postgres", "", "the `URL` of a PostgreSQL database (default: SQLite, in --dir)")
	flag.StringVar(&o.dir, "dir", "", "the `directory` for checkpoints, which --kafka needs (default: a temporary one)")
	flag.IntVar(&o.demo, "demo", 0, "send a backlog of `N` made-up orders, and then a few a second (default: 100000 without --kafka)")
	flag.DurationVar(&o.length, "for", 0, "how long to run (default: until Ctrl-C, or 5s without --kafka)")
	flag.Parse()
	if flag.NArg() > 0 || o.demo < 0 || o.length < 0 || (o.kafka == "") != (o.dir == "") || o.kafka == "" && o.postgres != "" {
		fmt.Fprintln(os.Stderr, "usage: orders [--kafka ADDRESSES --dir DIR [--postgres URL]] [--topic NAME] [--http ADDRESS] [--demo N] [--for TIME]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once, which loses nothing
	if err := run(ctx, os.Stdout, o); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, o options) (err error) {
	if o.kafka == "" {
		broker, err := newBroker(o.topic)
		if err != nil {
			return err
		}
		defer broker.Close()
		if o.dir, err = os.MkdirTemp("", "orders"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(o.dir) }()
		o.kafka, o.demo, o.length = broker.ListenAddrs()[0], cmp.Or(o.demo, 100_000), cmp.Or(o.length, 5*time.Second)
	}
	db, err := openDatabase(ctx, o)
	if err != nil {
		return fmt.Errorf("the database: %w", err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	report, err := runFlows(ctx, out, o, db)
	if len(report.Flows) > 0 {
		fmt.Fprintf(out, "\n%v\n", report)
	}
	return cmp.Or(err, printBooks(out, db))
}

func openDatabase(ctx context.Context, o options) (db *sql.DB, err error) {
	if o.postgres != "" {
		db, err = sql.Open("pgx", o.postgres)
	} else if err = os.MkdirAll(o.dir, 0o777); err == nil {
		if db, err = sql.Open("sqlite", filepath.Join(o.dir, "orders.db")); err == nil {
			db.SetMaxOpenConns(1) // it has one writer at a time, so let the sinks queue here
		}
	}
	if err == nil {
		_, err = db.ExecContext(ctx, schema)
	}
	return db, err
}

// runFlows returns once the time is up or ctx has ended, and the flows have drained; or once one has failed.
func runFlows(ctx context.Context, out io.Writer, o options, db *sql.DB) (runtime.Report, error) {
	brokers := strings.Split(o.kafka, ",")
	topic := func(name string) kafka.Config { return kafka.Config{Brokers: brokers, Topics: []string{name}} }
	in := inputs{topic(o.topic), topic(o.topic + customersTopic), topic(o.topic + rulesTopic)}
	tasks, ctx := errgroup.WithContext(ctx)
	shop, err := newShop(brokers, o.topic)
	if err != nil {
		return runtime.Report{}, err
	}
	defer shop.client.Close()
	if err := shop.sendBacklog(ctx, o.demo); err != nil {
		return runtime.Report{}, fmt.Errorf("sending made-up orders to topic %q: %w", o.topic, err)
	}
	node, err := runtime.Start(ctx, runtime.WithDataDir(o.dir), runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))))
	if err != nil {
		return runtime.Report{}, err
	}
	if o.length > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, o.length)
		defer stop()
	}
	tell := func(o Order) {
		fmt.Fprintf(out, "large order: %.2f from %q, after %v\n", float64(o.Cents)/100, o.Customer, time.Since(o.At).Round(100*time.Microsecond))
	}
	for _, f := range []*flow.Flow{alerts(in, tell), books(in, db)} {
		tasks.Go(func() error {
			job, err := node.Deploy(ctx, f)
			if err == nil {
				err = job.Wait(ctx)
			}
			if errors.Is(err, ctx.Err()) {
				return nil
			}
			return err
		})
	}
	if o.listener != nil {
		tasks.Go(func() error { return serveTotals(ctx, o.listener, node) })
	}
	if o.demo > 0 {
		tasks.Go(func() error { return shop.keepSelling(ctx) })
	}
	err = tasks.Wait()
	draining, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	err = cmp.Or(err, node.Shutdown(draining))
	for _, job := range node.Jobs() {
		err = cmp.Or(err, job.Wait(draining))
	}
	return node.Report(), err
}

func printBooks(out io.Writer, db *sql.DB) error {
	var customers, orders, cents, regions, minutes, unreadable int64
	err := db.QueryRow(`SELECT count(*), coalesce(sum(orders), 0), coalesce(sum(cents), 0),
		(SELECT count(*) FROM regions), (SELECT count(*) FROM minutes), (SELECT count(*) FROM unreadable) FROM totals`).Scan(&customers, &orders, &cents, &regions, &minutes, &unreadable)
	if err == nil {
		fmt.Fprintf(out, "\nthe books have %d orders of %d customers, for %.2f in %d regions; %d minutes are closed; %d records were unreadable\n",
			orders, customers, float64(cents)/100, regions, minutes, unreadable)
	}
	return err
}
