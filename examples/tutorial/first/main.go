// First is the tutorial's first program.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func main() {
	f := flow.New("errors", qos.Linear(1))
	lines := flow.FromSlice(f, "lines", []string{"/home 200", "/pay 500", "/home 200"})
	failed := flow.Filter(lines, "failed", func(line string) bool { return strings.HasSuffix(line, " 500") })
	flow.Sink(failed, "print", func(_ context.Context, line string) error {
		_, err := fmt.Println("alert:", line)
		return err
	})
	report, err := runtime.Run(context.Background(), []*flow.Flow{f})
	fmt.Printf("%v\nerror: %v\n", report, err)
}
