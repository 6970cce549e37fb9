//go:build unix

package integration_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// The test binary becomes a node when this variable holds a nodeSpec.
const nodeVariable = "ACTORD_TEST_NODE"

func init() {
	if spec := os.Getenv(nodeVariable); spec != "" {
		if err := runNode(spec); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

type nodeSpec struct {
	Cluster      runtime.ClusterConfig
	Relay, Count []string // the nodes of these stages
	Replicas     int      // of the count
	Large        int      // bytes that number 50 carries
}

// A nodeLine is one line of a node's output.
type nodeLine struct {
	Ready   bool                `json:",omitempty"`
	Arrived *numbered           `json:",omitempty"`
	Report  *runtime.FlowReport `json:",omitempty"`
}

const numberKeys = 7

type numbered struct {
	N, Count int // a number, and how many of its key had come by then
	By       string
	Cargo    []byte `json:"-" cbor:"cargo"`
}

// numbersFlow counts an endless run of numbers by key, and prints them on its owner.
func numbersFlow(spec nodeSpec, say func(nodeLine) error) *flow.Flow {
	f := flow.New("numbers", qos.Linear(1))
	// On a slow machine, a source that ran further ahead would take minutes to drain.
	ahead := make(chan struct{}, 100)
	numbers := flow.Source(f, "numbers", func(ctx context.Context, e *flow.Emitter[numbered]) error {
		for n := 0; ; n++ {
			select {
			case ahead <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			v := numbered{N: n}
			if n == 50 {
				v.Cargo = make([]byte, spec.Large)
			}
			if err := e.Emit(ctx, v); err != nil {
				return err
			}
			if n%10 == 9 {
				time.Sleep(25 * time.Millisecond)
			}
		}
	}, flow.AllowRestartLoss())
	relayed := flow.Map(numbers, "relay", func(_ context.Context, v numbered) (numbered, error) {
		time.Sleep(time.Millisecond) // so that an upset finds messages under way
		return v, nil
	}, flow.On(spec.Relay...))
	counted := flow.Process(flow.KeyBy(relayed, func(v numbered) int { return v.N % numberKeys }), "count",
		func(_ context.Context, _ int, seen *int, v numbered, emit func(numbered)) error {
			*seen++
			v.Count, v.By = *seen, spec.Cluster.Node
			emit(v)
			return nil
		}, flow.On(spec.Count...), flow.Parallel(max(spec.Replicas, 1)))
	flow.Sink(counted, "print", func(_ context.Context, v numbered) error {
		select {
		case <-ahead:
		default: // a repeat
		}
		if v.N == 50 && len(v.Cargo) != spec.Large {
			return fmt.Errorf("the cargo has %d bytes", len(v.Cargo))
		}
		return say(nodeLine{Arrived: &v})
	})
	return f
}

// runNode runs until SIGTERM. Node a owns the job.
func runNode(text string) error {
	var spec nodeSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	go func() { // a test that dies leaves no node behind
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var saying sync.Mutex
	say := func(line nodeLine) error {
		saying.Lock()
		defer saying.Unlock()
		return json.NewEncoder(os.Stdout).Encode(line)
	}
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	running := goleak.IgnoreCurrent()
	ctx, f := context.Background(), numbersFlow(spec, say)
	node, err := runtime.Start(ctx, runtime.WithCluster(spec.Cluster), runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	if err := errors.Join(node.Register(f), say(nodeLine{Ready: true})); err != nil {
		return err
	}
	if spec.Cluster.Node != "a" {
		<-signalled.Done()
		return errors.Join(node.Shutdown(ctx), goleak.Find(running))
	}
	job, err := node.Deploy(ctx, f)
	if err != nil {
		return err
	}
	_ = job.Wait(signalled) // the second Wait has its error
	return errors.Join(node.Shutdown(ctx), job.Wait(ctx), say(nodeLine{Report: new(job.Report())}), goleak.Find(running))
}
