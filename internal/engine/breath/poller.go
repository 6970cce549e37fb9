package breath

import (
	"runtime"
	"sync"
)

// Poller lends out the pipes on which workers park. The zero value is ready.
type Poller struct {
	mu     sync.Mutex
	pipes  []*pipe // those not lent
	opened int
	closed bool
}

// poll lets Go poll the network, and run what has become runnable.
func (p *Poller) poll() {
	if pipe := p.borrow(); pipe != nil {
		pipe.park()
		p.giveBack(pipe)
	}
	// The poll may have woken us ahead of the goroutines that it found.
	runtime.Gosched()
}

// borrow returns nil where there are no pipes, or one for each core is already lent.
func (p *Poller) borrow() *pipe {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.pipes) - 1; last >= 0 {
		lent := p.pipes[last]
		p.pipes = p.pipes[:last]
		return lent
	}
	if p.closed || p.opened >= runtime.GOMAXPROCS(0) {
		return nil
	}
	p.opened++ // a failure counts, so that it is not tried at every breath
	return openPipe()
}

func (p *Poller) giveBack(pipe *pipe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		pipe.close()
	} else {
		p.pipes = append(p.pipes, pipe)
	}
}

// Close closes the pipes, each as it is given back.
func (p *Poller) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, pipe := range p.pipes {
		pipe.close()
	}
	p.pipes = nil
}
