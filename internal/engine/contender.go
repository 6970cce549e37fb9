package engine

import "github.com/actord/actord/policies"

// contender is what a server's policy chooses among: an inbox, or one line of a sorted inbox.
type contender struct {
	pool    *pool
	line    *line // nil for an inbox
	view    policies.Queue
	offered bool

	resumable fifo[*Train] // paused, and wanting a worker
	due       fifo[*Train] // set aside, and now wanting a replica
	aside     int          // trains that are set aside, due or not
}

// firstTrain returns the train that a pick would go on with, if there is one.
func (c *contender) firstTrain() *Train {
	if c.resumable.len() > 0 {
		return c.resumable.first()
	} else if c.due.len() > 0 {
		return c.due.first()
	}
	return nil
}

// trainsAtHead is how many places such trains take in the policy's view.
func (c *contender) trainsAtHead() int { return min(c.resumable.len()+c.due.len(), 1) }

func (c *contender) setOffered(eligible bool) {
	if eligible && !c.offered {
		c.pool.server.offer(c)
	} else if !eligible && c.offered {
		c.pool.server.withdraw(c)
	}
}

// contenders yields all of the pool's.
func (p *pool) contenders(yield func(*contender) bool) {
	if !yield(&p.inbox.contender) || p.sorter == nil {
		return
	}
	for i := range p.sorter.lines {
		if !yield(&p.sorter.lines[i].contender) {
			return
		}
	}
}

func (p *pool) isOffered() bool {
	for c := range p.contenders {
		if c.offered {
			return true
		}
	}
	return false
}

// contender returns the one through which the train gets a worker.
func (t *Train) contender() *contender {
	if t.line != nil {
		return &t.line.contender
	}
	return &t.pool.inbox.contender
}
