package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
)

var (
	errStarting = errors.New("starting")
	errDraining = errors.New("draining")
)

// A server is one run of the serve command.
type server struct {
	*command
	settings  *settings
	logger    *slog.Logger
	node      *runtime.Node
	restarter restarter

	started, draining atomic.Bool
}

func (c *command) serve(stop stopping, args []string) error {
	settings, err := c.readSettings(args)
	if err != nil {
		return err
	}
	s := &server{command: c, settings: settings, logger: settings.logger(c.stderr)}
	host, _ := os.Hostname() // a name is only a label here
	exporters := newExporters(exporterConfig{service: c.name, node: cmp.Or(settings.cluster.Node, host), console: c.stdout, logger: s.logger})
	defer unlessAborted(stop.abort, func() { exporters.stop() })

	opts := exporters.options()
	for _, options := range c.nodeOptions {
		more, err := options()
		if err != nil {
			return err
		}
		opts = append(opts, more...)
	}
	port, err := openAdminPort(settings, s.logger)
	if err != nil {
		return err
	}
	defer port.close(stop.abort)
	if s.node, err = runtime.Start(stop.abort, settings.nodeOptions(s.logger, opts)...); err != nil {
		if strings.HasPrefix(err.Error(), "WithBurstControl: ") && settings.given("burst-slot", "burst-horizon", "burst-period") {
			return usageError{err} // they are checked together with the program's own settings
		}
		return err
	}
	s.node.Monitor() // another node's waterfalls may begin here
	if port != nil {
		port.serve(admin.New(stop.abort, s.node, append([]admin.Option{admin.WithReadiness(s.readiness)}, c.adminOptions...)...))
	}
	s.logStart(port)
	return s.run(stop)
}

func (s *server) logStart(port *adminPort) {
	attrs := []any{"policy", s.node.Report().Policy}
	if addr := s.node.Addr(); addr != "" {
		attrs = append(attrs, "address", addr)
	}
	if port != nil {
		attrs = append(attrs, "dashboard", port.url())
	}
	s.logger.Info("node started", attrs...)
}

func (s *server) readiness() error {
	if s.draining.Load() {
		return errDraining
	} else if !s.started.Load() {
		return errStarting
	}
	return s.restarter.trouble()
}

// run sets the node up, keeps it going until it is time to stop, and stops it.
func (s *server) run(stop stopping) error {
	ctx, cancel := context.WithCancel(stop.drain)
	defer cancel()
	var working sync.WaitGroup
	var failed atomic.Bool
	if !s.untilDone {
		working.Go(func() { s.restarter.run(ctx, s.node, s.logger) })
	}
	working.Go(func() {
		err := s.start(ctx)
		if err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, inspect.ErrShutDown)) {
			s.logger.Error("setup failed", "error", err)
			failed.Store(true)
		}
		if err == nil && s.untilDone {
			for _, job := range s.node.Jobs() {
				_ = job.Wait(ctx) // failures are counted below, with those of the drain
			}
		}
		if err != nil || s.untilDone {
			cancel()
		}
	})
	<-ctx.Done()

	// A job that had failed before was waiting to be restarted, and has nothing to drain.
	excused := map[*runtime.Job]bool{}
	for _, job := range s.node.Jobs() {
		excused[job] = !s.untilDone && inspect.Failure(job) != nil
	}
	if !s.shutDown(stop, &working) || failed.Load() {
		return errLogged
	}
	var failures []error
	for _, job := range s.node.Jobs() {
		if !excused[job] {
			failures = append(failures, inspect.Failure(job))
		}
	}
	return errors.Join(failures...)
}

func (s *server) start(ctx context.Context) error {
	if s.setup != nil {
		r := role{owner: s.settings.owner, minNodes: s.settings.minNodes, logger: s.logger}
		if err := s.setup(context.WithValue(ctx, roleKey{}, r), s.node); err != nil {
			return err
		}
	}
	s.started.Store(true)
	s.logger.Info("ready", "jobs", len(s.node.Jobs()))
	return nil
}

// shutDown reports whether the node drained.
func (s *server) shutDown(stop stopping, working *sync.WaitGroup) bool {
	s.draining.Store(true)
	if stop.drain.Err() != nil {
		s.logger.Info("draining; a second signal stops at once", "timeout", s.settings.drainTimeout)
	}
	ctx, cancel := context.WithTimeout(stop.abort, s.settings.drainTimeout)
	defer cancel()
	// What is left is counted before the node gives up, while other nodes still report theirs.
	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	var abandoned atomic.Int64
	defer context.AfterFunc(ctx, func() {
		_, waiting := s.totals()
		abandoned.Store(waiting)
		giveUp()
	})()
	err := s.node.Shutdown(patience)
	unlessAborted(ctx, working.Wait)

	delivered, _ := s.totals()
	attrs := []any{"delivered", delivered}
	if err != nil {
		attrs = append(attrs, "abandoned", abandoned.Load())
	}
	if err != nil && err != context.Canceled { //nolint:errorlint // only the bare one says nothing new
		attrs = append(attrs, "error", err)
	}
	switch {
	case err == nil:
		s.logger.Info("stopped", attrs...)
	case stop.abort.Err() != nil:
		s.logger.Error("stopped by a second signal", attrs...)
	case ctx.Err() != nil:
		s.logger.Error("stopped at the end of --drain-timeout", attrs...)
	default:
		s.logger.Error("stopped", attrs...)
	}
	return err == nil
}

func (s *server) totals() (delivered, waiting int64) {
	for _, f := range s.node.Report().Flows {
		delivered += f.Delivered
		for _, stage := range f.Stages {
			waiting += stage.Waiting
		}
	}
	return delivered, waiting
}

// unlessAborted calls wait, and leaves it behind if ctx ends first.
func unlessAborted(ctx context.Context, wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
