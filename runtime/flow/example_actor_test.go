package flow_test

import (
	"context"
	"fmt"
	"log"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type Payment struct {
	Account string
	Cents   int
}

// Accounts is an ordinary actor, which knows nothing of flows.
type Accounts struct{ balances map[string]int }

func (a *Accounts) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.balances = map[string]int{}
	case Payment:
		a.balances[m.Account] += m.Cents
		ctx.Respond(fmt.Sprint(m.Account, " has ", a.balances[m.Account]))
	}
}

func ExampleKeyedActor() {
	system := actor.NewActorSystem()
	props := actor.PropsFromProducer(func() actor.Actor { return new(Accounts) })

	f := flow.New("payments", qos.Linear(1))
	payments, pid := flow.FromPID[Payment](f, "in", system)
	byAccount := flow.KeyBy(payments, func(p Payment) string { return p.Account })
	balances := flow.KeyedActor[string](byAccount, "accounts", system, props,
		flow.Parallel(4), flow.Supervisor(actor.NewRestartingStrategy()))
	flow.Sink(balances, "print", printLine)

	system.Root.Send(pid, Payment{"savings", 250})
	system.Root.Send(pid, Payment{"savings", 100})
	system.Root.Poison(pid) // ends the source

	if _, err := runtime.Run(context.Background(), []*flow.Flow{f}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// savings has 250
	// savings has 350
}
