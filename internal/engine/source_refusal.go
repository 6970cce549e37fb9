package engine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/actord/actord/internal/graph"
)

// refusals are the reasons for which a value would make a durable job's results wrong, and that only running can show.
type refusals struct {
	unacknowledged bool // a value that has no done function
	once           sync.Once
	grown          error // any value at all
}

var errUnacknowledged = errors.New("it has emitted a value that can be neither replayed nor acknowledged, so a restart would lose or repeat it; " +
	"use Emitter.EmitAck (for FromPID, Request) or flow.FromLog, or give the source flow.AllowRestartLoss()")

// refuse fails the job if a value is not to be emitted. That is before any checkpoint can hold the value, or commit what came of it.
func (s *Source) refuse(birth Birth) error {
	if !s.stage.job.durable() {
		return nil
	}
	r := &s.refusals
	r.once.Do(func() { r.grown = s.checkNothingWasFlushed() })
	err := r.grown
	if r.unacknowledged && birth.Done == nil {
		err = errUnacknowledged
	}
	if err == nil || s.hasEnded() {
		return nil
	}
	s.stage.Fail(err)
	return err
}

func (s *Source) checkNothingWasFlushed() error {
	stored := s.stage.job.Stored()
	if stored == nil || s.stage.Kind != graph.Source || s.stage.AllowRestartLoss {
		return nil
	}
	for below := range s.stage.Below {
		if stored.HadFlushed(below.Name) {
			return fmt.Errorf("its input has grown since an earlier run reached its end and flushed stage %q, whose results would now be wrong. "+
				"Start afresh with flow.Durable(flow.KeepOpen()), which leaves windows, joins and timers open at the end, "+
				"or accept the loss by giving this source flow.AllowRestartLoss()", below.Name)
		}
	}
	return nil
}
