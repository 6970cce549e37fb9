package actors

import (
	"runtime"
	"sync"
	"time"
)

// While every core is busy, Go fires timers only when it preempts, and polls the
// network only every 10 ms. An urgent source would wait that long to be heard,
// whatever the policy. So a busy worker now and then takes a breath: it parks
// until the network poller wakes it.
const (
	breathInterval = 400 * time.Microsecond
	// restAsBreath is how long a slot must have been free for that to count as a breath.
	restAsBreath = 20 * time.Microsecond
	// maxBreathInterval is Go's own time slice.
	maxBreathInterval = 10 * time.Millisecond
)

// breatheIfDue is called by the holder of a seeking slot. It may drop the lock.
func (s *server) breatheIfDue(slot *slot) {
	e := s.engine
	if e.now < slot.breathAt {
		return
	}
	// A breath can be long, so let a free worker have what is ready.
	s.seeking--
	s.wake()
	began := e.now
	e.breathing++
	e.mu.Unlock()
	e.poller.poll()
	e.lock()
	e.breathing--
	s.seeking++
	slot.breathAt = nextBreath(began, e.now)
	e.noteCrowding(began)
}

// nextBreath returns when a breath is next due. Other busy goroutines keep the
// core for a whole time slice; running at least as long as we waited keeps them
// from starving us.
func nextBreath(began, ended time.Duration) time.Duration {
	return ended + min(max(breathInterval, ended-began), maxBreathInterval)
}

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
