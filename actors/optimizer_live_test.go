package actors_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// queries is a flow that keeps the "db" server busy 42% of the time, for a minute.
func queries(name string, cost qos.Func, seed uint64) *flow.Flow {
	f := flow.New(name, cost)
	times := flow.Source(f, "ask", func(ctx context.Context, e *flow.Emitter[time.Duration]) error {
		random := rand.New(rand.NewPCG(seed, 1))
		for range 1500 {
			time.Sleep(time.Duration(random.ExpFloat64() * 40e6))
			if err := e.Emit(ctx, time.Duration(random.ExpFloat64()*17e6)); err != nil {
				return err
			}
		}
		return nil
	})
	flow.Sink(times, "query", func(_ context.Context, d time.Duration) error {
		time.Sleep(d)
		return nil
	}, flow.Server("db"))
	return f
}

func TestSMBSCostsLessThanEqualShares(t *testing.T) {
	cost := func(policy policies.Policy) (mean float64) {
		synctest.Test(t, func(t *testing.T) {
			flows := []*flow.Flow{queries("cheap", qos.Linear(1), 1), queries("dear", qos.Linear(100), 2)}
			report, err := runtime.Run(t.Context(), flows, runtime.WithPolicy(policy), runtime.WithServer("db", 1))
			if err != nil {
				t.Fatal(err)
			}
			mean = report.MeanCost
		})
		return mean
	}
	equal, optimized := cost(policies.Sharing()), cost(policies.SMBS())
	t.Logf("mean cost %.3g with equal shares, %.3g with SMBS", equal, optimized)
	if optimized > 0.7*equal {
		t.Error("SMBS saved less than 30%")
	}
}
