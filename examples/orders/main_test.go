package main

import (
	"cmp"
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// TestTheBooksAreExactOverRestartsAndAlertsDoNotWaitForThem has the database stuck until an alert has come.
func TestTheBooksAreExactOverRestartsAndAlertsDoNotWaitForThem(t *testing.T) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "orders")))
	defer broker.Close()
	o := options{kafka: broker.ListenAddrs()[0], topic: "orders", dir: t.TempDir()}
	db, shop := must(openDatabase(t.Context(), o)), must(newShop(broker.ListenAddrs(), o.topic))
	defer func() { _ = db.Close() }()
	defer shop.client.Close()
	if err := cmp.Or(shop.sendBacklog(t.Context(), 600), shop.client.ProduceSync(t.Context(), kgo.StringRecord("nonsense")).FirstErr()); err != nil {
		t.Fatal(err)
	}
	count := func(query string) (n int) {
		if err := db.QueryRow(query).Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	for range 2 {
		ctx, stop := context.WithCancel(t.Context())
		stuck, alerted, ended := must(db.BeginTx(ctx, new(sql.TxOptions))), make(announcer, 1), make(chan error, 1)
		go func() {
			_, err := runFlows(ctx, alerted, o, db)
			ended <- err
		}()
		for waiting := true; waiting; {
			if err := shop.client.ProduceSync(ctx, shop.order(time.Now(), largeCents)...).FirstErr(); err != nil {
				t.Fatal(err)
			}
			select {
			case <-alerted:
				waiting = false
			case <-time.After(100 * time.Millisecond):
			}
		}
		for _ = stuck.Rollback(); count("SELECT coalesce(sum(orders), 0) FROM totals") < shop.sent && len(ended) == 0; {
			time.Sleep(50 * time.Millisecond)
		}
		stop()
		if err := <-ended; err != nil {
			t.Fatal(err)
		}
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
