package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// nodeActive tells a listening actor that the node has done work, or that a job
// has come or gone. An idle node sends none, so a listener needs no ticker.
type nodeActive struct{}

type listeners struct {
	pids []*actor.PID
	next time.Duration // work is not announced again before this
}

// listen has nodeActive sent to pid, some ten times a second while there is work.
func (e *Engine) listen(pid *actor.PID) {
	e.lock()
	defer e.mu.Unlock()
	e.listeners.pids = append(e.listeners.pids, pid)
}

// announce sends nodeActive. It is called with mu held.
func (e *Engine) announce(jobsChanged bool) {
	if !jobsChanged && e.now < e.listeners.next {
		return
	}
	e.listeners.next = e.now + feedbackInterval/2
	for _, pid := range e.listeners.pids {
		e.system.Root.Send(pid, nodeActive{})
	}
}
