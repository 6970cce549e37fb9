package engine

import (
	"context"
	"errors"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// Advance passes on progress, after all that was emitted. Any phase but Open ends the source.
func (s *Source) Advance(progress message.Progress) {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if s.ended {
		return
	}
	if progress.Phase != message.Open {
		s.ended = true
		close(s.closed)
		s.hurry()
	}
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.giveUp()
	}
	progress.Loaded = progress.Loaded || s.stage.Kind == graph.Source && s.progress.Loaded
	s.progress = progress
	s.passProgress()
}

// Loaded tells any table below that the source has emitted all that it had when the run began.
func (s *Source) Loaded() {
	if !s.stage.FeedsTable {
		return
	}
	s.emitting.Lock()
	defer s.emitting.Unlock()
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.ended || s.progress.Loaded {
		return
	}
	if s.lease != nil {
		s.lease.giveUp()
	}
	s.progress.Loaded, s.progress.Born = true, s.engine.now
	s.passProgress()
}

func (s *Source) passProgress() {
	if s.outbox.waiting > 0 || s.stage.job.cancelled {
		return
	}
	if before := s.beforeBarrier; before != nil {
		s.tell(*before)
		s.beforeBarrier, s.crossed = nil, s.crossed+1
		s.stage.passBarrier(0)
	}
	s.tell(s.progress)
}

func (s *Source) tell(progress message.Progress) {
	if !progress.Same(s.passed) {
		s.passed = progress
		s.stage.passOn(0, progress)
	}
}

// end suspends a durable source that has more to come, so that the windows below it stay open.
func (s *Source) end() {
	phase, job := message.Ended, s.stage.job
	if job.durable() && (job.windDownCtx.Err() != nil || s.failing.Load()) {
		phase = message.Suspended
	}
	s.Advance(message.Progress{Watermark: message.AfterTime, Born: s.engine.clock.Now(), Phase: phase})
}

// Close ends the source, and waits for every done function. Draining ends a source's context, but only to
// stop it emitting, so that does not cut the wait short.
func (s *Source) Close(ctx context.Context) error {
	if s.end(); s.acks.awaitsItself() {
		return nil
	}
	settled := s.acks.outstanding.Idle()
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
	}
	if !errors.Is(context.Cause(ctx), errDraining) {
		return ctx.Err()
	}
	<-settled
	return nil
}
