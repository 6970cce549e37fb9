package actors

import (
	"runtime"
	"sync"
)

// poller lends out the pipes on which workers park. The zero value is ready.
type poller struct {
	mu     sync.Mutex
	pipes  []*pipe // those not lent
	opened int
	closed bool
}

// poll lets Go poll the network, and run what has become runnable.
func (p *poller) poll() {
	if pipe := p.borrow(); pipe != nil {
		pipe.park()
		p.giveBack(pipe)
	}
	// The poll may have woken us ahead of the goroutines that it found.
	runtime.Gosched()
}

// borrow returns nil where there are no pipes, or one for each core is already lent.
func (p *poller) borrow() *pipe {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.pipes) > 0 {
		return pop(&p.pipes)
	}
	if p.closed || p.opened >= runtime.GOMAXPROCS(0) {
		return nil
	}
	p.opened++ // a failure counts, so that it is not tried at every breath
	return openPipe()
}

func (p *poller) giveBack(pipe *pipe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		pipe.close()
	} else {
		p.pipes = append(p.pipes, pipe)
	}
}

func (p *poller) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for len(p.pipes) > 0 {
		pop(&p.pipes).close()
	}
}
