package runtime_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/runtime"
)

func ExampleWithBurstControl() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "actord")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a real node keeps its directory

	node, err := runtime.Start(ctx,
		runtime.WithBurstControl(burst.Config{Slot: time.Second, Horizon: 30 * time.Second, Period: 24 * time.Hour}),
		runtime.WithDataDir(dir))
	if err != nil {
		log.Fatal(err)
	}
	// Deploy flows here.
	fmt.Println("reactions:", node.Report().Burst.Counts[burst.Limit])
	if err := node.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: reactions: 0
}
