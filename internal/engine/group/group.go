// Package group counts goroutines, so that stopping can wait for them.
package group

import "sync"

// Group counts goroutines. Unlike a WaitGroup it can be waited for in a select,
// and joined while it is being waited for. The zero value is empty.
type Group struct {
	mu      sync.Mutex
	members int
	emptied chan struct{}
}

// Join adds a member.
func (g *Group) Join() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members++
}

// Leave removes one.
func (g *Group) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members--; g.members == 0 && g.emptied != nil {
		close(g.emptied)
		g.emptied = nil
	}
}

// Size returns the number of members.
func (g *Group) Size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.members
}

// Idle returns a channel that is closed when the group is next empty.
func (g *Group) Idle() <-chan struct{} {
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
func (g *Group) Schedule(fn func()) {
	g.Join()
	go func() {
		defer g.Leave()
		fn()
	}()
}

// Throughput is how many messages an actor takes before it lets others run.
func (*Group) Throughput() int { return 300 }
