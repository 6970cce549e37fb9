package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// alarm gives a stage an empty train at the time that it asked for.
type alarm struct {
	at    time.Duration
	rung  bool
	woken bool // by Replica.Wake
	timer *time.Timer
}

func (p *pool) setAlarm(at time.Duration) {
	a := &p.alarm
	if a.at == at {
		return
	}
	a.at, a.rung = at, at <= p.engine.now
	switch {
	case at == message.Never || a.rung:
		if a.timer != nil {
			a.timer.Stop()
		}
	case a.timer == nil:
		a.timer = time.AfterFunc(at-p.engine.now, p.ring)
	default:
		a.timer.Reset(at - p.engine.now)
	}
}

// ring is called by the timer, without the lock.
func (p *pool) ring() {
	p.engine.lock()
	defer p.engine.mu.Unlock()
	p.alarm.rung = p.alarm.at <= p.engine.now
	p.refresh()
}
