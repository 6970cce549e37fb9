package engine

import (
	"errors"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/wake"
)

// Permanent marks an error that another attempt would not mend.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }

func isPermanent(err error) bool {
	_, is := errors.AsType[Permanent](err)
	return is
}

// retryPause returns a stage's pause after so many failures, from 1.
func retryPause(s *graph.Stage, failures int) time.Duration {
	if s.MaxBackoff == 0 {
		return s.Backoff
	}
	return backoff.Pause(s.Backoff, s.MaxBackoff, failures)
}

// GivesUp reports whether the present attempt would be the last, if it ended with err.
func (t *Train) GivesUp(err error) bool { return t.attempts >= t.Stage.Retries || isPermanent(err) }

// Succeeded tells the train that what Advance was retrying has worked, so that
// the next timer gets all its attempts.
func (t *Train) Succeeded() { t.attempts = 0 }

// retry has the current message, h, or else a timer, tried again after a pause. It returns a reason instead if the message would by then be too late.
func (t *Train) retry(h *message.Header, err error) (dropped error) {
	p, pause := t.pool, retryPause(t.Stage, t.attempts+1)
	if h != nil && p.job.Graph.DropExpired && p.slack(h, t.Clock.Now()) < pause {
		return message.Expired
	}
	t.attempts++
	t.plain = false // so that end forgets the attempts
	t.retried = message.TraceOf(&t.traced)
	t.leave(err)
	if h == nil || !p.SetsAside() || !t.backOffAside(pause) {
		t.wantsTurn = true
		t.Await(func() { wake.Sleep(t.Job, pause) })
	}
	return nil
}
