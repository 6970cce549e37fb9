package daemon

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
)

func TestAJobThatWasTakenOverIsNotSoonTakenBack(t *testing.T) {
	if pause := new(relapse).postpone(fmt.Errorf("its store %w", checkpoint.ErrTakenOver)); pause < time.Minute {
		t.Errorf("it is restarted after %v", pause)
	}
}

func TestANodeIsNotReadyForTheReasonThatARestartWasRefused(t *testing.T) {
	s, refusal := new(server), errors.New("the state is damaged")
	s.started.Store(true)
	s.restarter.note("orders", refusal)
	if err := s.readiness(); !errors.Is(err, refusal) {
		t.Errorf("it says %v", err)
	}
	s.restarter.note("orders", nil)
	if err := s.readiness(); err != nil {
		t.Errorf("it still says %v", err)
	}
}
