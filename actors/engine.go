package actors

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/breath"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
)

// Config is what an engine is started with.
type Config struct {
	Node     string // its name in a cluster, if it is in one
	Policy   policies.Policy
	Feedback feedback.Mode
	// Servers has the workers of each server, with graph.CPU among them. If that has 0, it follows GOMAXPROCS.
	Servers  map[string]int
	Rates    map[string]float64 // calls a second, of the servers that have a limit
	Logger   *slog.Logger
	Observer engine.Observer // may be nil

	predictor *Predictor // nil without burst control
}

// Engine is a node's engine, and the actors that run it.
type Engine struct {
	config     Config
	core       *engine.Engine
	clock      message.Clock
	system     *actor.ActorSystem
	supervisor *actor.PID
	schedulers map[string]*scheduler
	surveyor   atomic.Pointer[surveyor] // set in a cluster
	cores      atomic.Int64             // GOMAXPROCS, when it was last looked at
	following  sync.Mutex               // held while that is acted on
	queues     atomic.Int64
	stopped    chan struct{}

	mu        sync.Mutex
	jobs      []*Job
	listeners listeners
}

// Start starts an engine's actors. Workers start when there is work.
func Start(config Config) *Engine {
	e := &Engine{config: config, schedulers: map[string]*scheduler{}, stopped: make(chan struct{})}
	e.core = engine.New(config.Node, config.Logger, config.Observer)
	e.clock = e.core.Clock()
	e.cores.Store(int64(runtime.GOMAXPROCS(0)))
	e.startSupervisor()
	for name, workers := range config.Servers {
		e.schedulers[name] = startScheduler(e, name, cmp.Or(workers, int(e.cores.Load())))
	}
	if e.optimizes() {
		e.startOptimizer(e)
	}
	return e
}

// optimizes reports whether an optimizer sets the shares.
func (e *Engine) optimizes() bool { return e.config.Policy == policies.SMBS() }

// Clock returns the clock of every time in the engine.
func (e *Engine) Clock() message.Clock { return e.clock }

// Elapsed returns how long the engine has run.
func (e *Engine) Elapsed() time.Duration { return e.core.Elapsed() }

// Logger returns the node's logger.
func (e *Engine) Logger() *slog.Logger { return e.config.Logger }

// Observer returns the node's observer, which may be nil.
func (e *Engine) Observer() engine.Observer { return e.config.Observer }

// Check returns what keeps this engine from running g.
func (e *Engine) Check(g *graph.Graph) error {
	return g.Check(func(name string) bool { return e.schedulers[name] != nil })
}

func (e *Engine) running() []*Job {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.jobs)
}

// Stats returns the state of the running jobs and of the servers. Histograms of
// delay are slow to copy, so they come only if asked for.
func (e *Engine) Stats(histograms bool) (jobs []stats.Job, servers []stats.Server) {
	for _, job := range e.running() {
		jobs = append(jobs, job.Stats(histograms))
	}
	return jobs, e.ServerStats()
}

// ServerStats returns the state of the servers, by name.
func (e *Engine) ServerStats() (servers []stats.Server) {
	e.followCores()
	for _, name := range slices.Sorted(maps.Keys(e.schedulers)) {
		servers = append(servers, e.schedulers[name].server.Stats())
	}
	return servers
}

// Stop cancels what is still running, and waits for every goroutine of the
// engine but those stuck in users' functions, which its error names. It must
// not overlap Prepare or Job.Start, and is called once.
func (e *Engine) Stop() error {
	err := e.core.Stop()
	close(e.stopped)
	e.system.Root.Stop(e.supervisor)
	<-e.core.Goroutines.Idle()
	e.system.Shutdown()
	return err
}

// A Breather lets a busy goroutine that is not a worker take breaths as workers do.
type Breather struct {
	engine *Engine
	rhythm breath.Rhythm
}

// Breather returns a breather for one goroutine.
func (e *Engine) Breather() *Breather { return &Breather{engine: e} }

// Rested says that the goroutine has just waited for something.
func (b *Breather) Rested() { b.rhythm.Rested(b.engine.clock.Now()) }

// Breathe takes a breath, if one is due.
func (b *Breather) Breathe() { b.engine.core.Breathe(&b.rhythm) }

// Answer reads a key's state, if it is on this node.
func (e *Engine) Answer(ctx context.Context, q engine.Question, finished ...*engine.Job) engine.Answer {
	return e.core.Answer(ctx, q, finished...)
}
