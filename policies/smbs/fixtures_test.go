package smbs

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// pipeline is a flow with one stage on each of the servers, in turn.
func pipeline(name string, rate float64, cost qos.Func, service time.Duration, servers ...string) Flow {
	f := Flow{Name: name, Cost: cost, Sources: []Source{{Rate: rate, Next: []int{0}}}}
	for i, server := range servers {
		f.Stages = append(f.Stages, Stage{Server: server, Service: service, Next: []int{i + 1}})
	}
	f.Stages[len(servers)-1].Next = nil
	return f
}

func problem(flows ...Flow) Problem { return Problem{Flows: flows} }

// tangle is flows of mixed costs, each across two or more of the servers, which all have the given load.
func tangle(seed uint64, flows, servers int, load float64) Problem {
	random := rand.New(rand.NewPCG(seed, 2))
	var p Problem
	loads := map[string]float64{}
	for i := range flows {
		knee, worth := time.Duration(30+random.IntN(200))*ms, math.Pow(10, random.Float64())
		costs := []qos.Func{qos.Linear(5 * worth), qos.Sigmoid(worth, knee, knee/8), qos.Deadline(knee, worth), qos.Convex(20*worth, 2)}
		rate, service := 10*math.Pow(4, random.Float64()), time.Duration(1e6*math.Pow(4, random.Float64()))
		var path []string
		for _, server := range random.Perm(servers)[:2+random.IntN(servers-1)] {
			path = append(path, fmt.Sprint(server))
			loads[fmt.Sprint(server)] += rate * service.Seconds()
		}
		p.Flows = append(p.Flows, pipeline(fmt.Sprint("flow-", i), rate, costs[i%len(costs)], service, path...))
	}
	for _, f := range p.Flows {
		for i, s := range f.Stages {
			f.Stages[i].Service = time.Duration(float64(s.Service) * load / loads[s.Server])
		}
	}
	return p
}

func optimize(t rapid.TB, p Problem, o Options) Result {
	t.Helper()
	result, err := Optimize(context.Background(), p, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func costs(t rapid.TB, e Evaluator, p Problem, visits int, candidates ...Shares) []float64 {
	t.Helper()
	found, err := e.Costs(context.Background(), p, candidates, Trial{Seed: 1, Visits: visits})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func near(t rapid.TB, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= within) {
		t.Errorf("%s is %.6g, want %.6g within %g", what, got, want, within)
	}
}
