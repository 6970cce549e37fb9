package runtime_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Two nodes, as a rule in two processes, share one flow.
func ExampleWithCluster() {
	shout := flow.New("shout", qos.Linear(1))
	words := flow.FromSlice(shout, "words", []string{"over", "there"})
	loud := flow.Map(words, "upper", func(_ context.Context, word string) (string, error) {
		return strings.ToUpper(word), nil
	}, flow.On("b"))
	flow.Sink(loud, "print", func(_ context.Context, word string) error {
		_, err := fmt.Println(word)
		return err
	})

	ctx := context.Background()
	a, err := runtime.Start(ctx, runtime.WithCluster(runtime.ClusterConfig{Node: "a"}))
	if err != nil {
		log.Fatal(err)
	}
	b, err := runtime.Start(ctx, runtime.WithCluster(runtime.ClusterConfig{Node: "b", Join: []string{a.Addr()}}))
	if err != nil {
		log.Fatal(err)
	}
	if err := b.Register(shout); err != nil {
		log.Fatal(err)
	}
	job, err := a.Deploy(ctx, shout)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Wait(ctx), b.Shutdown(ctx), a.Shutdown(ctx))
}
