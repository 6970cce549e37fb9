package sim_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func ExampleRun() {
	model := sim.Model{For: time.Minute, Flows: []sim.Flow{{
		Name:     "alerts",
		Cost:     qos.Deadline(20*time.Millisecond, 100),
		Arrivals: sim.Arrivals{Every: 10 * time.Millisecond},
		Stages:   []sim.Stage{{Server: "cpu", Service: 500 * time.Microsecond}},
	}, {
		Name:     "archive",
		Cost:     qos.Linear(1),
		Arrivals: sim.Arrivals{Every: 4 * time.Millisecond, Batch: 50, Regular: true},
		Stages:   []sim.Stage{{Server: "cpu", Service: 3 * time.Millisecond, Distribution: sim.Constant}},
	}}}

	for _, policy := range []policies.Policy{policies.FIFO(), policies.Lookahead()} {
		result, err := sim.Run(context.Background(), model, sim.Config{Policy: policy})
		if err != nil {
			log.Fatal(err)
		}
		alerts := result.Flows[0]
		fmt.Printf("%s: %d%% of alerts on time\n", policy.Name(), 100*alerts.OnTime/alerts.Delivered)
	}
	// Output:
	// fifo: 31% of alerts on time
	// lookahead: 100% of alerts on time
}
