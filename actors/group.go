package actors

import "sync"

// group counts goroutines. Unlike a WaitGroup it can be waited for in a select,
// and joined while it is being waited for. The zero value is empty.
type group struct {
	mu      sync.Mutex
	members int
	emptied chan struct{}
}

func (g *group) join() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members++
}

func (g *group) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members--; g.members == 0 && g.emptied != nil {
		close(g.emptied)
		g.emptied = nil
	}
}

func (g *group) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.members
}

// idle returns a channel that is closed when the group is next empty.
func (g *group) idle() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members == 0 {
		empty := make(chan struct{})
		close(empty)
		return empty
	}
	if g.emptied == nil {
		g.emptied = make(chan struct{})
	}
	return g.emptied
}

// Schedule runs fn on a goroutine of the group. With Throughput it makes the
// group an actor.Dispatcher, so that stopping can wait for actors too.
func (g *group) Schedule(fn func()) {
	g.join()
	go func() {
		defer g.leave()
		fn()
	}()
}

// Throughput is how many messages an actor takes before it lets others run.
func (*group) Throughput() int { return 300 }
