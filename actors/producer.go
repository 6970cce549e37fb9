package actors

import (
	"context"
	"errors"

	"github.com/actord/actord/internal/graph"
)

// produce is the body of the source's goroutine. A source that fails drains its
// job: what it has emitted is still good.
func (s *source) produce(ctx context.Context) {
	err := graph.ErrGoexit
	defer func() {
		if err != nil && !s.stoppedBy(ctx, err) {
			s.failed(err)
		}
		s.end()
		s.running.Store(false)
	}()
	for attempt := 0; ; attempt++ {
		if err = s.attempt(ctx); err == nil || attempt == s.Retries || ctx.Err() != nil || s.hasEnded() {
			return
		}
		if graph.Sleep(ctx, s.Backoff); ctx.Err() != nil {
			return
		}
	}
}

// hasEnded reports whether the source can emit no more, as after Close.
func (s *source) hasEnded() bool {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	return s.ended
}

func (s *source) attempt(ctx context.Context) (err error) {
	defer graph.Recover(&err)
	return s.run(ctx)
}

// stoppedBy reports whether err only says that the source was told to stop.
func (s *source) stoppedBy(ctx context.Context, err error) bool {
	return errors.Is(err, graph.ErrClosed) || s.job.ctx.Err() != nil ||
		(ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errDraining)))
}

func (s *source) failed(err error) {
	text := err.Error()
	s.engine.lock()
	s.lastError = text
	s.engine.mu.Unlock()
	if s.Skip {
		s.engine.config.Logger.Warn("a source failed", "flow", s.job.graph.Name, "stage", s.Name, "error", withStack(err))
		return
	}
	s.job.noteFailure(s.stage, err)
	s.job.Drain()
}
