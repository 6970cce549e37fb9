package file_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

func Example() {
	dir, err := os.MkdirTemp("", "visits")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for day, text := range []string{"/home\n/about\n", "/home\n"} { // the second run goes on from the first
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(day, ".log")), []byte(text), 0o600); err != nil {
			log.Fatal(err)
		}
		if err := countVisits(context.Background(), dir); err != nil {
			log.Fatal(err)
		}
	}
	counts, _ := os.ReadFile(filepath.Join(dir, "counts", "00000001.txt"))
	fmt.Print(string(counts))
	// Output:
	// /home 1
	// /about 1
	// /home 2
}

func countVisits(ctx context.Context, dir string) error {
	f := flow.New("visits", qos.Linear(1), flow.Durable())
	pages := flow.KeyBy(file.Lines(f, "logs", dir+"/*.log"), func(page string) string { return page })
	counts := flow.Process(pages, "count", func(_ context.Context, page string, n *int, _ string, emit func(string)) error {
		*n++
		emit(fmt.Sprint(page, " ", *n))
		return nil
	})
	file.Write(counts, "out", dir+"/counts")
	_, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDataDir(dir+"/state"))
	return err
}

func ExampleJSON() {
	type Order struct{ Cents int }
	f := flow.New("orders", qos.Linear(1), flow.Durable())
	lines := file.Read(f, "files", file.Input{Glob: "/var/log/shop/orders.log*", Follow: true})
	orders, unreadable := file.JSON[Order](lines, "parse")
	reasons := flow.Map(unreadable, "why", func(_ context.Context, f flow.Failure[file.Line]) (string, error) { return f.Err, nil })
	file.WriteTo(reasons, "rejects", file.Output{Dir: "rejects", MaxAge: 24 * time.Hour})
	flow.Sink(orders, "print", func(_ context.Context, o Order) error {
		_, err := fmt.Println(o.Cents)
		return err
	})
}
