package engine

import (
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/engine/breath"
	"github.com/actord/actord/internal/engine/group"
	"github.com/actord/actord/internal/engine/message"
)

// Engine runs the jobs of one node.
type Engine struct {
	// Goroutines has every goroutine that must end before the node has stopped.
	Goroutines group.Group

	node     string
	logger   *slog.Logger
	observer Observer
	clock    message.Clock
	poller   breath.Poller

	topics sync.Map // of names to *Topic

	ticks ticks

	mu           engineMutex
	now          time.Duration // the latest reading that anyone has brought under mu
	cores        int
	servers      map[string]*Server
	jobs         []*Job
	abandoned    []*Job        // ended with functions still running
	breathing    int           // workers that are taking a breath
	crowdedUntil time.Duration // see noteCrowding
	watchdog     watchdog
	stopped      bool
	stoppedAt    time.Duration
}

// New returns an engine with no servers. The observer may be nil.
func New(node string, logger *slog.Logger, observer Observer) *Engine {
	e := &Engine{
		node: node, logger: logger, observer: observer,
		clock: message.StartClock(), servers: map[string]*Server{}, cores: runtime.GOMAXPROCS(0),
	}
	e.watchdog.engine = e
	return e
}

// Clock returns the clock of every time in the engine.
func (e *Engine) Clock() message.Clock { return e.clock }

// Elapsed returns how long the engine has run.
func (e *Engine) Elapsed() time.Duration {
	e.lock()
	defer e.mu.Unlock()
	return e.elapsed()
}

func (e *Engine) elapsed() time.Duration {
	if e.stopped {
		return e.stoppedAt
	}
	return e.now
}

// SetCores says how many goroutines Go runs at once.
func (e *Engine) SetCores(n int) {
	e.lock()
	defer e.mu.Unlock()
	e.cores = n
}

// Stop cancels what is still running, and dismisses the workers. Its error names
// the functions that have not returned. It must not overlap Job.Start, and is called once.
func (e *Engine) Stop() error {
	e.lock()
	jobs := slices.Clone(e.jobs)
	e.mu.Unlock()
	for _, job := range jobs {
		job.Cancel()
	}
	for _, job := range jobs {
		<-job.done
	}

	e.poller.Close()
	e.lock()
	defer e.mu.Unlock()
	e.stopped, e.stoppedAt = true, e.now
	e.watchdog.stop()
	for _, s := range e.servers {
		if s.dismissWorkers(); s.turns != nil {
			s.turns.timer.Stop()
		}
	}
	var stuck []error
	for _, job := range e.abandoned {
		stuck = append(stuck, job.stuck())
	}
	return errors.Join(stuck...)
}
