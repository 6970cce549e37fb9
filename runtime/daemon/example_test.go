package daemon_test

import (
	"context"
	"flag"
	"fmt"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

func ExampleRun() {
	flags := new(flag.FlagSet)
	greeting := flags.String("greeting", "hello", "The `word` to greet with.")

	setup := func(ctx context.Context, node *runtime.Node) error {
		f := flow.New("greetings", qos.Linear(1))
		flow.Sink(flow.FromSlice(f, "places", []string{"north", "south"}), "greet", func(_ context.Context, place string) error {
			fmt.Println(*greeting, place)
			return nil
		})
		return daemon.Deploy(ctx, node, f)
	}

	args := []string{"--greeting", "morning,", "--admin", "off", "--log-level", "warn"} // os.Args[1:]
	fmt.Println("status", daemon.Run(context.Background(), args, setup, daemon.WithFlags(flags), daemon.UntilDone()))
	// Output:
	// morning, north
	// morning, south
	// status 0
}
