// Service is the tutorial's last program: urgent alerts and exact counts, from one log.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

func main() {
	os.Exit(daemon.Run(context.Background(), os.Args[1:], func(ctx context.Context, node *runtime.Node) error {
		return daemon.Deploy(ctx, node, alerts(), counts())
	}))
}

func alerts() *flow.Flow {
	f := flow.New("alerts", qos.SLO(0.99, 20*time.Millisecond), flow.Durable())
	lines := file.Read(f, "log", file.Input{Glob: "web.log", Follow: true})
	failed := flow.Filter(lines, "failed", func(l file.Line) bool { return strings.HasSuffix(l.Text, " 500") })
	flow.Sink(failed, "print", func(_ context.Context, l file.Line) error {
		_, err := fmt.Println("alert:", l.Text)
		return err
	})
	return f
}

func counts() *flow.Flow {
	f := flow.New("counts", qos.Linear(0.01), flow.Durable())
	lines := file.Read(f, "log", file.Input{Glob: "web.log", Follow: true})
	byPage := flow.KeyBy(lines, func(l file.Line) string {
		page, _, _ := strings.Cut(l.Text, " ")
		return page
	})
	totals := flow.Process(byPage, "count", func(_ context.Context, page string, n *int, _ file.Line, emit func(string)) error {
		*n++
		emit(fmt.Sprint(page, " ", *n))
		return nil
	})
	file.Write(totals, "out", "counts")
	return f
}
