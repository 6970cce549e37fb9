package flow_test

import (
	"context"
	"testing"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// A key of an interface type may hold a slice, as decoded JSON can.
func TestAKeyThatCannotBeHashedCostsOnlyItsMessage(t *testing.T) {
	type keyed = flow.Keyed[any, any]
	count := func(n int, _ any) int { return n + 1 }
	windowed := func(w flow.Windows) func(keyed) {
		return func(in keyed) { recordValues(flow.Window(in, "keyed", w, count)) }
	}
	for name, addStage := range map[string]func(keyed){
		"tumbling": windowed(flow.Tumbling(time.Second)),
		"session":  windowed(flow.Session(time.Second)),
		"process": func(in keyed) {
			recordValues(flow.Process(in, "keyed", func(_ context.Context, _ any, _ *int, _ any, emit func(int)) error {
				emit(1)
				return nil
			}))
		},
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			f, values := timeFlow(flow.Defaults(flow.OnError(flow.Skip))), make(chan any)
			addStage(flow.KeyBy(flow.FromChan(f, "in", values), func(v any) any { return v }))
			job := startJob(t, f)
			values <- []int{1}
			time.Sleep(time.Minute) // so it is alone in its window
			values <- "good"
			drainJob(t, job)
			if report := job.Report(); report.Failed != 1 || report.Delivered != 1 {
				t.Fatalf("want one failure and one result:\n%v", report)
			}
		})
	}
}
