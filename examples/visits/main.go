// Visits counts the lines of growing files, exactly once, on as many nodes as it is started on.
//
//	go run ./examples/visits --data-dir state
//	go run ./examples/visits --etcd 127.0.0.1:2379 --checkpoints shared --node a
//
// kubernetes.yaml runs three of it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

func main() {
	flags := new(flag.FlagSet)
	logs := flags.String("logs", "logs/*.log", "Follow the files that match this `pattern`. Each line is a page.")
	out := flags.String("out", "counts", "Write each page's count to this `directory`.")

	os.Exit(daemon.Run(context.Background(), os.Args[1:], func(ctx context.Context, node *runtime.Node) error {
		return daemon.Deploy(ctx, node, visits(*logs, *out))
	}, daemon.WithFlags(flags)))
}

func visits(logs, out string) *flow.Flow {
	f := flow.New("visits", qos.Linear(1), flow.Durable(), flow.Spread())
	lines := file.Read(f, "logs", file.Input{Glob: logs, Follow: true})
	pages := flow.KeyBy(lines, func(l file.Line) string { return strings.TrimSpace(l.Text) })
	counts := flow.Process(pages, "count", func(_ context.Context, page string, n *int, _ file.Line, emit func(string)) error {
		*n++
		emit(fmt.Sprint(page, " ", *n))
		return nil
	}, flow.Parallel(8))
	file.Write(counts, "out", out)
	return f
}
