package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// TestTheBooksAreExactOverRestartsAndAlertsDoNotWaitForThem has the database stuck until an alert has come, and
// again until a new total has been served. Its orders are large only by a rule that it sends.
func TestTheBooksAreExactOverRestartsAndAlertsDoNotWaitForThem(t *testing.T) {
	broker := must(newBroker("orders"))
	defer broker.Close()
	o := options{kafka: broker.ListenAddrs()[0], topic: "orders", dir: t.TempDir()}
	db, shop := must(openDatabase(t.Context(), o)), must(newShop(broker.ListenAddrs(), o.topic))
	defer func() { _ = db.Close() }()
	defer shop.client.Close()
	rule := &kgo.Record{Topic: o.topic + rulesTopic, Value: []byte(`{"large_cents": 30000}`)}
	if err := cmp.Or(shop.sendBacklog(t.Context(), 600), shop.client.ProduceSync(t.Context(), kgo.StringRecord("nonsense"), rule).FirstErr()); err != nil {
		t.Fatal(err)
	}
	count := func(query string) (n int) {
		if err := db.QueryRow(query).Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	isBehind := func() bool {
		return count("SELECT coalesce(sum(orders), 0) FROM totals") < shop.sent || count("SELECT coalesce(sum(cents), 0) FROM regions") < count("SELECT sum(cents) FROM totals")
	}
	catchUp := func(ended chan error) {
		for isBehind() && len(ended) == 0 {
			time.Sleep(50 * time.Millisecond)
		}
	}
	served := func(customer string) (total sum) {
		answer := must(http.Get("http://" + o.listener.Addr().String() + "/totals/" + customer))
		_, _ = json.NewDecoder(answer.Body).Decode(&total), answer.Body.Close() // for a new customer it is an error
		return total
	}
	for range 2 {
		ctx, stop := context.WithCancel(t.Context())
		stuck, alerted, ended := must(db.BeginTx(ctx, new(sql.TxOptions))), make(announcer, 1), make(chan error, 1)
		o.listener = must(net.Listen("tcp", "127.0.0.1:0"))
		go func() {
			_, err := runFlows(ctx, alerted, o, db)
			ended <- err
		}()
		for waiting := true; waiting; {
			if err := shop.client.ProduceSync(ctx, shop.order(time.Now(), 30_000)...).FirstErr(); err != nil {
				t.Fatal(err)
			}
			select {
			case <-alerted:
				waiting = false
			case err := <-ended:
				t.Fatal(err)
			case <-time.After(100 * time.Millisecond):
			}
		}
		_ = stuck.Rollback()
		catchUp(ended)

		var last Order
		stuck, records := must(db.BeginTx(ctx, new(sql.TxOptions))), shop.order(time.Now(), 1)
		_ = json.Unmarshal(records[0].Value, &last)
		before := served(last.Customer)
		if err := shop.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		for served(last.Customer) != before.plus(last) {
			time.Sleep(10 * time.Millisecond)
		}
		_ = stuck.Rollback()
		catchUp(ended)
		stop()
		if err := <-ended; err != nil {
			t.Fatal(err)
		}
	}
	if count("SELECT sum(cents) FROM regions WHERE region <> 'unknown'") != count("SELECT sum(cents) FROM totals") {
		t.Error("the regions do not add up to the totals")
	}
	orders, inMinutes := count("SELECT sum(orders) FROM totals"), count("SELECT sum(orders) FROM minutes")
	if orders != shop.sent || count("SELECT count(*) FROM unreadable") != 1 || count("SELECT max(orders) FROM minutes") != 60 || inMinutes < 400 {
		t.Errorf("%d orders were sent; the books have %d, and their minutes %d", shop.sent, orders, inMinutes)
	}
}

// announcer tells of what is written to it.
type announcer chan struct{}

func (a announcer) Write(p []byte) (int, error) {
	select {
	case a <- struct{}{}:
	default:
	}
	return len(p), nil
}
