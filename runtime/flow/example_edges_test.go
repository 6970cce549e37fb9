package flow_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// serveOnce sends text to the first client that connects to the address returned.
func serveOnce(text string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprint(conn, text)
			_ = conn.Close()
		}
		_ = listener.Close()
	}()
	return listener.Addr().String()
}

func ExampleSource_connection() {
	address := serveOnce("one\ntwo\n")
	f := flow.New("feed", qos.Linear(1))
	lines := flow.Source(f, "lines", func(ctx context.Context, e *flow.Emitter[string]) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		hangUp := func() { _ = conn.Close() }
		defer hangUp()
		defer context.AfterFunc(ctx, hangUp)() // ends a read that is waiting
		scanner := bufio.NewScanner(conn)
		for scanner.Scan() {
			if err := e.Emit(ctx, scanner.Text()); err != nil {
				return err
			}
		}
		return cmp.Or(ctx.Err(), scanner.Err())
	}, flow.Retry(5, time.Second))
	printAndRun(f, lines)
	// Output:
	// one
	// two
}

func ExampleBatch_database() {
	ctx := context.Background()
	insertRows := func(_ context.Context, rows []string) error {
		_, err := fmt.Println("insert", rows)
		return err
	}
	f := flow.New("orders", qos.Linear(1))
	orders := flow.FromSlice(f, "orders", []string{"tea", "milk"})

	rows := flow.Batch(orders, "batch", 500, 5*time.Second)
	flow.Sink(rows, "insert", insertRows,
		flow.Server("db"), flow.Timeout(2*time.Second), flow.Retry(3, time.Second))
	_, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithServer("db", 8))
	if err != nil {
		log.Fatal(err)
	}
	// Output: insert [tea milk]
}
