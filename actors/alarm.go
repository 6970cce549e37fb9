package actors

import (
	"time"

	"github.com/actord/actord/internal/graph"
)

// alarm gives a stage an empty train at the time that it asked for.
type alarm struct {
	at    time.Duration
	rung  bool
	timer *time.Timer
}

func (q *queue) setAlarm(at time.Duration) {
	a := &q.alarm
	if a.at == at {
		return
	}
	a.at, a.rung = at, at <= q.engine.now
	switch {
	case at == graph.Never || a.rung:
		if a.timer != nil {
			a.timer.Stop()
		}
	case a.timer == nil:
		a.timer = time.AfterFunc(at-q.engine.now, q.ring)
	default:
		a.timer.Reset(at - q.engine.now)
	}
}

// ring is called by the timer, without the lock.
func (q *queue) ring() {
	q.engine.lock()
	defer q.engine.mu.Unlock()
	q.alarm.rung = q.alarm.at <= q.engine.now
	q.refresh()
}
