package markovpredict_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/markovpredict"
)

func ExamplePredict() {
	server := markovpredict.Server{Flows: []markovpredict.Flow{
		{Rate: 4, Service: 100 * time.Millisecond, Share: 1},
		{Rate: 4, Service: 100 * time.Millisecond, Share: 10},
	}}
	p, err := markovpredict.Predict(context.Background(), server, markovpredict.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Method)
	for _, q := range p.Queues {
		fmt.Printf("%.2f messages, %v\n", q.MeanLength, q.MeanDelay.Round(100*time.Microsecond))
	}
	// Output:
	// exact
	// 3.23 messages, 808.5ms
	// 0.77 messages, 191.5ms
}
