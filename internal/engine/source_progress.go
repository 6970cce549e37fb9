package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/actord/actord/internal/engine/message"
)

// Advance passes on progress, after all that was emitted. Any phase but Open ends the source.
func (s *Source) Advance(progress message.Progress) {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if s.ended {
		return
	}
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.advance(progress)
}

// Step passes a watermark on, after all that was emitted.
func (s *Source) Step(watermark int64) {
	s.Advance(message.Progress{Watermark: watermark, Born: s.engine.clock.Now()})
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
	if !s.ended {
		s.advance(message.Progress{Watermark: s.progress.Watermark, Born: s.engine.now, Loaded: true})
	}
}

// advance is called with both locks.
func (s *Source) advance(progress message.Progress) {
	if progress.Phase != message.Open {
		s.ended = true
		close(s.closed)
		s.hurry()
	}
	if s.lease != nil {
		s.lease.giveUp()
	}
	progress.Loaded = progress.Loaded || s.progress.Loaded
	s.progress = progress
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
	job := s.stage.job
	isCutShort := job.windDownCtx.Err() != nil || s.failing.Load()
	last := message.Progress{Watermark: message.AfterTime, Born: s.engine.clock.Now(), Phase: message.Ended}
	if job.durable() && (isCutShort || job.Graph.Durable.KeepOpen) {
		last.Phase = message.Suspended
	}
	// A user who has said to go on after the source's failure takes what it has emitted for all that there is.
	isWhole := !isCutShort || s.failing.Load() && s.stage.Skip
	last.Loaded, last.CutShort = isWhole, !isWhole && last.Phase == message.Ended

	s.emitting.Lock()
	defer s.emitting.Unlock()
	if s.ended {
		return
	}
	s.cutShort.Store(isCutShort)
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if before := s.progress; before.Timeless { // an inlet, whose table has said all there is to say
		last.Watermark, last.Timeless, last.Loaded = before.Watermark, true, before.Loaded
	}
	s.advance(last)
}

// Drained reports whether some source of the job was stopped while it may have had more to emit.
func (t *Train) Drained() bool {
	return slices.ContainsFunc(t.pool.job.Stages, func(s *Stage) bool { return s.source != nil && s.source.cutShort.Load() })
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
