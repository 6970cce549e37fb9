package smbs_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
)

func ExampleOptimize() {
	flow := func(name string, cost qos.Func) smbs.Flow {
		return smbs.Flow{
			Name:    name,
			Cost:    cost,
			Sources: []smbs.Source{{Rate: 400, Next: []int{0}}},
			Stages:  []smbs.Stage{{Server: "cpu", Service: time.Millisecond}},
		}
	}
	problem := smbs.Problem{Flows: []smbs.Flow{flow("orders", qos.Linear(100)), flow("archive", qos.Linear(1))}}

	result, err := smbs.Optimize(context.Background(), problem, smbs.Options{Visits: 200_000})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("orders get %.0f%% of the CPU whenever they have work\n", 100*result.Shares["cpu"]["orders"])
	// Output: orders get 100% of the CPU whenever they have work
}
