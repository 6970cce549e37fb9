package engine

import (
	"context"
	"errors"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/wake"
)

// produce is the body of the source's goroutine. A source that fails drains its
// job: what it has emitted is still good.
func (s *Source) produce() {
	ctx, err := s.ctx, ErrGoexit
	defer func() {
		if err != nil && !s.stoppedBy(ctx, err) {
			s.failed(err)
		}
		if s.end(); s.leave != nil {
			s.leave()
		}
		s.running.Store(false)
	}()
	if !s.stage.Called && s.stage.job.abandoned {
		err = nil
		return
	}
	for attempt := 0; ; attempt++ {
		if err = s.attempt(ctx); err == nil || attempt == s.stage.Retries || isPermanent(err) || ctx.Err() != nil || s.hasEnded() {
			return
		}
		if wake.Sleep(ctx, retryPause(s.stage.Stage.Stage, attempt+1)); ctx.Err() != nil {
			return
		}
	}
}

// hasEnded reports whether the source can emit no more, as after Close.
func (s *Source) hasEnded() bool {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	return s.ended
}

func (s *Source) attempt(ctx context.Context) (err error) {
	defer message.Recover(&err)
	return s.run(ctx)
}

// stoppedBy reports whether err only says that the source was told to stop.
func (s *Source) stoppedBy(ctx context.Context, err error) bool {
	return errors.Is(err, ErrClosed) || s.stage.job.ctx.Err() != nil ||
		(ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errDraining)))
}

func (s *Source) failed(err error) {
	text := err.Error()
	s.failing.Store(true)
	s.engine.lock()
	s.stage.lastError = text
	s.engine.mu.Unlock()
	if _, panicked := errors.AsType[*message.Panic](err); s.kept != nil && (panicked || errors.Is(err, ErrGoexit)) && s.stage.job.durable() {
		s.stage.Fail(err) // its position may be past a value that it did not finish emitting
		return
	}
	if s.stage.Skip {
		s.engine.logger.Warn("a source failed", "flow", s.stage.job.Graph.Name, "stage", s.stage.Name, "error", withStack(err))
		return
	}
	s.stage.job.noteFailure(s.stage, err)
	s.stage.job.Drain()
}
