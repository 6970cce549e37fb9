package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime/flow"
)

// keptJobs is how many ended jobs a node goes on reporting.
const keptJobs = 1000

// Node runs jobs on a set of servers. It is safe for concurrent use.
type Node struct {
	engine     *actors.Engine
	config     *config
	extensions []extension   // those that have started
	cluster    *cluster.Node // nil without WithCluster
	// check and launch are the engine's, unless the node is in a cluster.
	check  func(*graph.Graph) error
	launch func(context.Context, *graph.Graph) (execution, error)

	companions sync.Map // has the stored name of each flow that was given to Run

	deploying sync.WaitGroup
	mu        sync.Mutex
	jobs      map[string]*Job                    // the latest of each name
	reserved  map[string]context.CancelCauseFunc // the names being deployed, and how to give each up
	restoring map[string]restoring
	deployed  int
	closing   bool

	stop    sync.Once
	stopErr error
}

// Start starts a node with no jobs. The context bounds only this call.
func Start(ctx context.Context, opts ...Option) (*Node, error) {
	c, err := newConfig(opts)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(c.extensions))
	for _, name := range names {
		if err := c.extensions[name].configure(&c.engine); err != nil {
			return nil, err
		}
	}
	n := &Node{
		engine: actors.Start(c.engine), config: c,
		jobs: map[string]*Job{}, reserved: map[string]context.CancelCauseFunc{}, restoring: map[string]restoring{},
	}
	n.check, n.launch = n.checkAlone, n.launchLocally
	for _, name := range names {
		if err := c.extensions[name].start(ctx, n); err != nil {
			return nil, errors.Join(err, n.Shutdown(ctx))
		}
		n.extensions = append(n.extensions, c.extensions[name])
	}
	return n, nil
}

func (n *Node) launchLocally(ctx context.Context, g *graph.Graph) (execution, error) {
	job := n.engine.Prepare(g)
	if g.Durable != nil {
		if err := n.resume(ctx, job, g); err != nil {
			return nil, err
		}
	}
	job.Start()
	return job, nil
}

// Deploy checks a flow and starts it, while other jobs run. A node runs one job
// of each name at a time. The context bounds only this call, which restores a durable flow.
func (n *Node) Deploy(ctx context.Context, f *flow.Flow) (*Job, error) {
	g, err := n.checked(f)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	n.watchForRenaming(g)
	if err := n.reserve(g.Name, giveUp); err != nil {
		return nil, err
	}
	defer n.deploying.Done()
	run, err := n.launch(ctx, g)
	if err != nil && errors.Is(context.Cause(ctx), inspect.ErrShutDown) {
		err = fmt.Errorf("flow %q: %w", g.Name, inspect.ErrShutDown)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.reserved, g.Name)
	if err != nil {
		return nil, err
	}
	n.deployed++
	job := &Job{flow: f, sequence: n.deployed, done: make(chan struct{})}
	job.inspectedJob = inspect.NewJob(job.figures, job.failed, n.config.instruments().observer.Arrivals(g.Name))
	job.called = slices.ContainsFunc(g.Stages, func(s *graph.Stage) bool { return s.Called })
	job.running.Store(&run)
	go job.follow(run)
	n.jobs[g.Name] = job
	if n.deployed%(keptJobs/10) == 0 {
		n.forgetOldJobs()
	}
	return job, nil
}

// checked returns a flow's graph as it is now, or all that is wrong with it.
func (n *Node) checked(f *flow.Flow) (*graph.Graph, error) {
	g, err := graphOf(f)
	if err != nil {
		return nil, err
	}
	if err := n.check(g); err != nil {
		return nil, err
	}
	elected := n.config.registry != nil
	return g, errors.Join(n.checkDurable(g), g.CheckRestarts(elected))
}

func graphOf(f *flow.Flow) (*graph.Graph, error) {
	if f == nil || graph.Of(f) == nil {
		return nil, errors.New("a flow is nil or zero; make each with flow.New")
	}
	return new(*graph.Of(f)), nil
}

func (n *Node) reserve(name string, giveUp context.CancelCauseFunc) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closing {
		return fmt.Errorf("flow %q: %w", name, inspect.ErrShutDown)
	}
	if job := n.jobs[name]; n.reserved[name] != nil || (job != nil && !job.ended()) {
		return fmt.Errorf("flow %q is already running; drain that job, or give this flow another name", name)
	}
	n.reserved[name] = giveUp
	n.deploying.Add(1)
	return nil
}

// Jobs returns the jobs that were deployed on this node and are in its report,
// in the order of their deployment.
func (n *Node) Jobs() []*Job {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sortedJobs()
}

// sortedJobs returns the jobs in the order of their deployment. The caller holds mu.
func (n *Node) sortedJobs() []*Job {
	return slices.SortedFunc(maps.Values(n.jobs), func(a, b *Job) int { return a.sequence - b.sequence })
}

func (n *Node) forgetOldJobs() {
	ended := slices.DeleteFunc(n.sortedJobs(), func(job *Job) bool { return !job.ended() })
	for _, job := range ended[:max(len(ended)-keptJobs, 0)] {
		delete(n.jobs, job.final.Name)
	}
}

// Report returns the figures of the running jobs, and of the last thousand that
// have ended: for each name, those of the latest. It works after Shutdown too.
func (n *Node) Report() Report { return n.report(n.Jobs()) }
