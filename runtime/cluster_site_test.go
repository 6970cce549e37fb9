package runtime_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A site is a cluster on a network in memory, in virtual time.
type site struct {
	t *testing.T
	// flows builds what each node registers.
	flows   func(node string) []*flow.Flow
	options []runtime.Option
	nodes   map[string]*runtime.Node
	all     []*runtime.Node
	killed  bool

	*fake.Network
	fake.Transcript
}

// atSite runs a test whose nodes all register the flow that build returns.
func atSite(t *testing.T, build func(node string) *flow.Flow, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{
			t: t, nodes: map[string]*runtime.Node{}, Network: fake.NewNetwork(1),
			flows: func(node string) []*flow.Flow { return []*flow.Flow{build(node)} },
		}
		defer func() {
			for _, n := range s.all {
				_ = n.Shutdown(expiredContext())
			}
			time.Sleep(time.Minute)
			if t.Failed() {
				t.Log("\n" + s.String())
			}
		}()
		test(s)
	})
}

func plugged(supplied any) (option runtime.Option) {
	inspect.Plug(&option, supplied)
	return option
}

func expiredContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// patience bounds a wait, since heartbeats keep virtual time from ever deadlocking.
func (s *site) patience() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// start starts nodes, and gives them time to meet.
func (s *site) start(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.Set(func() { delete(s.CutOff, name) })
		n, err := runtime.Start(s.patience(), append([]runtime.Option{
			runtime.WithCluster(runtime.ClusterConfig{Node: name}), plugged(s.Opener()), runtime.WithWorkers(2),
			runtime.WithLogger(slog.New(slog.NewTextHandler(&s.Transcript, nil)).With("at", name)),
		}, s.options...)...)
		s.must(err)
		s.nodes[name], s.all = n, append(s.all, n)
		s.must(n.Register(s.flows(name)...))
	}
	time.Sleep(50 * time.Millisecond)
}

// deploy has node a own the first flow.
func (s *site) deploy() *runtime.Job {
	s.t.Helper()
	job, err := s.nodes["a"].Deploy(s.patience(), s.flows("a")[0])
	s.must(err)
	return job
}

func (s *site) finish(job *runtime.Job) runtime.FlowReport {
	s.t.Helper()
	s.must(job.Wait(s.patience()))
	report := job.Report()
	if len(report.Losses) == 0 && !s.killed { // a dead node takes its last counts with it
		checkAccounts(s.t, report)
	}
	return report
}

// stop shuts nodes down cleanly, all at once.
func (s *site) stop(names ...string) {
	var all sync.WaitGroup
	for _, name := range names {
		n, ctx := s.nodes[name], s.patience()
		all.Go(func() {
			if err := n.Shutdown(ctx); err != nil {
				s.t.Errorf("shutting down %s: %v", name, err)
			}
		})
	}
	all.Wait()
}

// kill ends a node without a word to the others.
func (s *site) kill(name string) {
	s.killed = true
	s.Set(func() { s.CutOff[name] = true })
	_ = s.nodes[name].Shutdown(expiredContext())
}

func (s *site) partition(name string, d time.Duration) {
	s.Set(func() { s.CutOff[name] = true })
	time.Sleep(d)
	s.Set(func() { delete(s.CutOff, name) })
}

// pacedNumbers emits 0 to n-1, ten at a time and a hundred a second.
func pacedNumbers(f *flow.Flow, n int, opts ...flow.Option) flow.Stream[int] {
	return flow.Source(f, "numbers", func(ctx context.Context, e *flow.Emitter[int]) error {
		for i := range n {
			if i%10 == 0 {
				time.Sleep(100 * time.Millisecond)
			}
			if err := e.Emit(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}, opts...)
}

// nodesOf returns the nodes on which a stage has handled anything.
func nodesOf(report runtime.FlowReport, stage string) string {
	nodes := map[string]bool{}
	for _, s := range report.Stages {
		if s.Name == stage && s.Done > 0 {
			nodes[s.Node] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(nodes)), " ")
}
