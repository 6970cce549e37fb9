package feedback_test

import (
	"fmt"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

// A report climbs from a sink on another node to the stage that feeds it.
func Example() {
	const ms = time.Millisecond
	report := feedback.AtSink("store", qos.Linear(1)).
		Through(feedback.Stage{Server: "b/cpu", Link: 5 * ms, Wait: 20 * ms, Service: 2 * ms}).
		Through(feedback.Stage{Server: "a/cpu", Service: ms})

	below := report.Paths[0].Stages[1:]
	for _, mode := range []feedback.Mode{feedback.None, feedback.Service, feedback.Queueing} {
		fmt.Println(mode, mode.Delay(below...))
	}
	// Output:
	// none 0s
	// service 2ms
	// queueing 27ms
}

func ExampleEstimator() {
	var e feedback.Estimator
	e.Observe(feedback.Sample{Elapsed: time.Second, Arrived: 50, Served: 40, Service: 200 * time.Millisecond})
	fmt.Printf("%.0f a second, %v each\n", e.Rate(), e.Service())
	// Output: 50 a second, 5ms each
}
