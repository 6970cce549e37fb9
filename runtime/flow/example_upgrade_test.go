package flow_test

import (
	"context"
	"fmt"
	"os"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func ExampleMigrate() {
	dir, err := os.MkdirTemp("", "actord-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	type oldAccount struct{ Cents int }
	type account struct{ Balance int }
	migrate := flow.Migrate(func(old oldAccount) (account, error) {
		return account{Balance: old.Cents}, nil
	})

	runBank(dir, []int{1000}, func(a *oldAccount, cents int) { a.Cents += cents })
	runBank(dir, []int{1000, 1}, func(a *account, cents int) { a.Balance += cents }, migrate)
	// Output:
	// {Cents:1000}
	// {Balance:1001}
}

// runBank adds the payments that are new to one account, and prints that.
func runBank[A any](dir string, payments []int, add func(*A, int), opts ...flow.Option) {
	f := flow.New("bank", qos.Linear(1), flow.Durable())
	byOwner := flow.KeyBy(flow.FromSlice(f, "payments", payments), func(int) string { return "owner" })
	accounts := flow.Process(byOwner, "accounts", func(_ context.Context, _ string, a *A, cents int, emit func(A)) error {
		add(a, cents)
		emit(*a)
		return nil
	}, opts...)
	flow.Sink(accounts, "print", func(_ context.Context, a A) error {
		_, err := fmt.Printf("%+v\n", a)
		return err
	})
	if _, err := runtime.Run(context.Background(), []*flow.Flow{f}, runtime.WithDataDir(dir)); err != nil {
		fmt.Println(err)
	}
}
