package actors

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// nodeActive tells a listening actor that the node has done work, or that a job
// has come or gone. An idle node sends none, so a listener needs no ticker.
type nodeActive struct{}

type listeners struct {
	pids   []*actor.PID
	next   time.Duration // work is not announced again before this
	events int64         // announced or not
}

// listen has nodeActive sent to pid, some ten times a second while there is work.
func (e *Engine) listen(pid *actor.PID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners.pids = append(e.listeners.pids, pid)
}

func (e *Engine) announce(jobsChanged bool) {
	now := e.clock.Now()
	e.mu.Lock()
	e.listeners.events++
	due := jobsChanged || now >= e.listeners.next
	if due {
		e.listeners.next = now + feedbackInterval/2
	}
	e.mu.Unlock()
	if due {
		e.followCores()
		e.wakeListeners(nil)
	}
}

func (e *Engine) wakeListeners(except *actor.PID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pid := range e.listeners.pids {
		if pid != except {
			e.system.Root.Send(pid, nodeActive{})
		}
	}
}

// activity returns a number that stays the same only while the node is idle.
func (e *Engine) activity() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.ContainsFunc(e.jobs, func(j *Job) bool { return j.rounds.due.Load() }) {
		e.listeners.events++
	}
	return e.listeners.events
}
