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

// alarmIsDue reports whether the alarm is worth a train that takes no messages. A handler that goes by arrival
// sets an alarm again that has rung, for as long as older messages wait. In a sorted inbox only its lines can
// serve those, and an empty train would be picked ahead of them for ever. Their trains serve the alarm too.
func (p *pool) alarmIsDue() bool {
	if !p.alarm.rung {
		return false
	}
	seen := p.alarm.at <= p.departed
	return !seen || p.sorter == nil || p.inbox.waiting() == 0 || p.inbox.firstQueued() >= p.alarm.at
}

// ring is called by the timer, without the lock.
func (p *pool) ring() {
	p.engine.lock()
	defer p.engine.mu.Unlock()
	p.alarm.rung = p.alarm.at <= p.engine.now
	p.refresh()
}
