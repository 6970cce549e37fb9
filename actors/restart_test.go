package actors

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// crash makes an actor panic, by a request that cannot be answered.
func crash(e *Engine, pid *actor.PID) { e.system.Root.Send(pid, request{}) }

// outcome is all that a user can see of a run.
type outcome struct {
	Output  []string
	Stages  []stats.Stage
	Shares  map[string]float64
	Service time.Duration
	Rates   []burst.Status
}

// runCounting runs a flow that counts by key for five seconds. Each tenth of a second it crashes the chosen actors.
func runCounting(t *testing.T, chosen func(*Engine, *Job) []*actor.PID) (got outcome, restarts int) {
	synctest.Test(t, func(t *testing.T) {
		in, log := make(chan int), new(bytes.Buffer)
		f := flow.New("counts", qos.Linear(1), flow.Defaults(flow.Queue(2), flow.Server("db")))
		keyed := flow.KeyBy(flow.FromChan(f, "in", in), func(v int) int { return v % 7 })
		counts := flow.Process(keyed, "count", func(_ context.Context, key int, count *int, _ int, emit func(string)) error {
			time.Sleep(2 * time.Millisecond)
			*count++
			emit(fmt.Sprint(key, ":", *count))
			return nil
		}, flow.Parallel(3))
		flow.Sink(counts, "out", func(_ context.Context, line string) error {
			time.Sleep(3 * time.Millisecond)
			got.Output = append(got.Output, line)
			return nil
		}, flow.Parallel(1))

		config := Config{Policy: policies.SMBS(), Servers: map[string]int{graph.CPU: 1, "db": 2}, Logger: slog.New(slog.NewTextHandler(log, nil))}
		predictor, err := config.AddPredictor(burst.Config{})
		e := Start(config)
		if err = cmp.Or(err, predictor.Start(e, "")); err != nil {
			t.Fatal(err)
		}
		job := e.Prepare(graph.Of(f))
		job.Start()
		e.assign(farShares{"": {"db": {"counts": 7}}})
		time.Sleep(time.Millisecond) // off the ends of slots
		for v := range 500 {
			in <- v
			if time.Sleep(time.Millisecond); v%10 == 0 { // a train is under way
				for _, pid := range chosen(e, job) {
					crash(e, pid)
				}
			}
			time.Sleep(9 * time.Millisecond)
		}
		synctest.Wait()
		got.Shares, got.Rates, got.Service = e.ServerStats()[1].Shares, predictor.State().Flows, job.stages[1].queue.profiles[0].Service()
		close(in)
		<-job.Done()
		got.Stages = job.Stats(true).Stages
		if err := errors.Join(job.Err(), predictor.Stop(), e.Stop()); err != nil {
			t.Fatal(err)
		}
		restarts = strings.Count(log.String(), "level=ERROR")
	})
	return got, restarts
}

func TestRestartingAnyKindOfActorInMidRunChangesNothing(t *testing.T) {
	want, _ := runCounting(t, func(*Engine, *Job) []*actor.PID { return nil })
	if len(want.Output) != 500 || want.Shares["counts"] != 7 || want.Rates[0].Rate != 100 || want.Service != 5*time.Millisecond {
		t.Fatalf("undisturbed, it gave %+v", want)
	}
	for _, kind := range []string{"supervisor", "scheduler", "queue", "operator", "cost-calculator", "optimizer", "burst-predictor"} {
		got, restarts := runCounting(t, func(e *Engine, job *Job) []*actor.PID {
			all := slices.Concat(job.actors, e.listeners.pids, []*actor.PID{e.supervisor, e.schedulers["db"].pid, e.config.predictor.pid})
			return slices.DeleteFunc(all, func(pid *actor.PID) bool { return !strings.HasPrefix(path.Base(pid.Id), kind) })
		})
		if diff := gocmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" || restarts < 50 {
			t.Errorf("after %d failures of each %s:\n%s", restarts, kind, diff)
		}
	}
}

func TestASchedulerChangesItsPolicyAndWorkersUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		go func() {
			defer close(in)
			for v := range 300 {
				in <- v
			}
		}()
		for i, policy := range []policies.Policy{policies.Sharing(), policies.EDF(), policies.SMBS(), policies.Lookahead()} {
			time.Sleep(50 * time.Millisecond)
			e.ask(e.schedulers["far"].pid, configure{policy, 1 + 2*(1-i%2)})
			if workers := e.ServerStats()[1].Workers; workers != 1+2*(1-i%2) {
				t.Errorf("it has %d workers", workers)
			}
		}
		if <-job.Done(); job.Stats(false).Stages[2].Done != 300 {
			t.Errorf("%+v", job.Stats(false))
		}
	})
}
