package scenario

import (
	"context"
	"math"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/sim"
)

// onRealCPU skips a test that needs two idle cores, unless it is asked for.
func onRealCPU(t *testing.T) {
	t.Helper()
	if os.Getenv("ACTORD_LONG") == "" {
		t.Skip("needs two idle cores; set ACTORD_LONG=1")
	}
}

func TestRealRanking(t *testing.T) {
	onRealCPU(t)
	checkRanking(t, func(model sim.Model, policy policies.Policy) (sim.Result, runtime.Report) {
		simulated, err := sim.Run(t.Context(), model, sim.Config{Policy: policy, Seed: 1})
		if err != nil {
			t.Fatal(err)
		}
		return simulated, runLive(t, Live{Model: model, Seed: 1}, policy)
	})
}

func TestVirtualRanking(t *testing.T) {
	checkRanking(t, func(model sim.Model, policy policies.Policy) (sim.Result, runtime.Report) {
		return runVirtually(t, model, policy)
	})
}

// checkRanking fails unless policies that differ in the simulator differ the same way on a live node.
func checkRanking(t *testing.T, run func(sim.Model, policies.Policy) (sim.Result, runtime.Report)) {
	model := mustParse(t, `
for: 3s
flows:
  - {name: alerts, every: 8ms, cost: {kind: deadline, at: 20ms, penalty: 10}, stages: [{server: a, service: 1ms}]}
  - {name: bulk, every: 4ms, batch: 10, cost: {kind: linear, slope: 2}, stages: [{server: a, service: 2ms}]}
  - {name: trades, every: 6ms, cost: {kind: linear, slope: 100}, stages: [{server: a, service: 1ms}]}
`)
	type costs struct{ simulated, live float64 }
	measured := map[string]costs{}
	for _, policy := range []policies.Policy{policies.FIFO(), policies.EDF(), policies.LLS(), policies.DQC(), policies.DQCNR(), policies.Lookahead()} {
		simulated, live := run(model, policy)
		c := costs{simulated.MeanCost, live.MeanCost}
		t.Logf("%-9s simulated %.3f, live %.3f", policy.Name(), c.simulated, c.live)
		measured[policy.Name()] = c
	}
	pairs := 0
	for cheap, a := range measured {
		for dear, b := range measured {
			if b.simulated <= 1.2*a.simulated {
				continue
			}
			if pairs++; a.live >= b.live {
				t.Errorf("%s beats %s in the simulator, but not live", cheap, dear)
			}
		}
	}
	if t.Logf("%d pairs differ by over 20%%", pairs); pairs < 10 {
		t.Error("that is too few to show anything")
	}
}

func TestRealSplit(t *testing.T) {
	onRealCPU(t)
	checkSplit(t, Burn)
}

func TestVirtualSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checkSplit(t, sleep)
		time.Sleep(time.Second) // for the actor system's last goroutine
	})
}

// checkSplit times each flow's work while all three have more than they can get done.
func checkSplit(t *testing.T, work func(context.Context, time.Duration) error) {
	const window = 1500 * ms
	model := mustParse(t, `
for: 1s
flows:
  - {share: 1, every: 4ms, arrivals: regular, cost: {kind: linear}, stages: [{server: a, service: 1ms, distribution: constant}]}
  - {share: 3, every: 5ms, arrivals: regular, cost: {kind: linear}, stages: [{server: a, service: 3ms, distribution: constant}]}
  - {share: 6, every: 2ms, arrivals: regular, cost: {kind: linear}, stages: [{server: a, service: 2ms, distribution: constant}]}
`)
	var mu sync.Mutex
	var total time.Duration
	spent := map[time.Duration]time.Duration{} // by service time, which tells the flows apart
	runLive(t, Live{Model: model, Work: func(ctx context.Context, service time.Duration) error {
		mu.Lock()
		defer mu.Unlock()
		if total >= window {
			return nil
		}
		start := time.Now()
		err := work(ctx, service)
		took := time.Since(start)
		total, spent[service] = total+took, spent[service]+took
		return err
	}}, policies.Sharing())
	for _, flow := range model.Flows {
		got, want := float64(spent[flow.Stages[0].Service])/float64(total), flow.Share/10
		t.Logf("a share of %.0f%% got %.2f%%", 100*want, 100*got)
		if math.Abs(got/want-1) > 0.05 {
			t.Error("that is more than 5% off")
		}
	}
}
