package servers_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

const nodeVariable = "SERVERS_TEST_NODE"

// runNode is a daemon for a rig's job, until its parent has gone. It keeps printing the job's report.
func runNode(described string) {
	var r rig
	if err := json.Unmarshal([]byte(described), &r); err != nil {
		panic(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	f, _ := r.flow(flow.Spread())
	os.Exit(daemon.Run(context.Background(), os.Args[1:], func(ctx context.Context, node *runtime.Node) error {
		go func() {
			for range time.Tick(50 * time.Millisecond) {
				report, _ := node.Report().Flow(r.Name)
				_ = json.NewEncoder(os.Stdout).Encode(report)
			}
		}()
		return daemon.Deploy(ctx, node, f)
	}, daemon.UntilDone()))
}
