package actors

import (
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// Config is what an engine is started with.
type Config struct {
	Node     string // its name in a cluster, if it is in one
	Policy   policies.Policy
	Feedback feedback.Mode
	Servers  map[string]int // workers by server, with graph.CPU among them
	Logger   *slog.Logger
	Observer graph.Observer // may be nil

	// newGate, if set, makes the gate that all the sources of a job pass.
	newGate func(*Job) gate
}

// Engine runs the jobs of one node.
type Engine struct {
	config     Config
	clock      graph.Clock
	system     *actor.ActorSystem
	supervisor *actor.PID
	servers    map[string]*server
	goroutines group
	poller     poller
	cores      int
	surveyor   atomic.Pointer[surveyor] // set in a cluster

	mu           engineMutex
	now          time.Duration // the latest reading that anyone has brought under mu
	jobs         []*Job
	abandoned    []*Job // ended with functions still running
	queues       int
	breathing    int           // workers that are taking a breath
	crowdedUntil time.Duration // see noteCrowding
	watchdog     watchdog
	listeners    listeners
	stopped      bool
	stoppedAt    time.Duration
}

// Start starts an engine's actors. Workers start when there is work.
func Start(config Config) *Engine {
	e := &Engine{config: config, clock: graph.StartClock(), servers: map[string]*server{}, cores: runtime.GOMAXPROCS(0)}
	e.watchdog.engine = e
	e.startSupervisor()
	for name, workers := range config.Servers {
		s := newServer(e, name, workers)
		s.pid = e.spawn("scheduler", func() actor.Actor { return scheduler{s} })
		e.servers[name] = s
	}
	if e.optimizes() {
		e.startOptimizer()
	}
	return e
}

// optimizes reports whether an optimizer sets the shares.
func (e *Engine) optimizes() bool { return e.config.Policy == policies.SMBS() }

// Clock returns the clock of every time in the engine.
func (e *Engine) Clock() graph.Clock { return e.clock }

// Elapsed returns how long the engine has run.
func (e *Engine) Elapsed() time.Duration {
	e.lock()
	defer e.mu.Unlock()
	if e.stopped {
		return e.stoppedAt
	}
	return e.now
}

// Check returns what keeps this engine from running g.
func (e *Engine) Check(g *graph.Graph) error {
	return g.Check(func(name string) bool { return e.servers[name] != nil })
}

// Stats returns the state of the running jobs and of the servers. Histograms of
// delay cost some 50 kB a sink to copy, so they come only if asked for.
func (e *Engine) Stats(histograms bool) (jobs []graph.JobStats, servers []graph.ServerStats) {
	e.lock()
	running := slices.Clone(e.jobs)
	e.mu.Unlock()
	for _, job := range running {
		jobs = append(jobs, job.Stats(histograms))
	}
	return jobs, e.ServerStats()
}

// ServerStats returns the state of the servers, by name.
func (e *Engine) ServerStats() (servers []graph.ServerStats) {
	e.lock()
	defer e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(e.servers)) {
		servers = append(servers, e.servers[name].stats())
	}
	return servers
}

// Stop cancels what is still running, and waits for every goroutine of the
// engine but those stuck in users' functions, which its error names. It must
// not overlap Prepare or Job.Start, and is called once.
func (e *Engine) Stop() error {
	e.lock()
	jobs := slices.Clone(e.jobs)
	e.mu.Unlock()
	for _, job := range jobs {
		job.Cancel()
	}
	for _, job := range jobs {
		<-job.Done()
	}

	e.lock()
	e.stopped, e.stoppedAt = true, e.now
	e.watchdog.stop()
	for _, s := range e.servers {
		s.dismissWorkers()
	}
	var stuck []error
	for _, job := range e.abandoned {
		stuck = append(stuck, job.stuck())
	}
	e.mu.Unlock()

	e.system.Root.Stop(e.supervisor)
	<-e.goroutines.idle()
	e.system.Shutdown()
	e.poller.close()
	return errors.Join(stuck...)
}
