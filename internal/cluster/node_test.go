package cluster

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// A room is a network on which every frame reaches all its nodes at once.
type room struct {
	mu    sync.Mutex
	seats map[membership.Member]Listener
	cut   bool
}

type roomSeat struct {
	*room
	self membership.Member
}

func (s roomSeat) Self() membership.Member { return s.self }
func (roomSeat) Redial(netip.AddrPort)     {}
func (roomSeat) Forget(netip.AddrPort)     {}
func (s roomSeat) Close()                  { s.do(func() { delete(s.seats, s.self) }) }

func (r *room) do(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (s roomSeat) Members() (others []membership.Member) {
	s.do(func() {
		for m := range s.seats {
			if m != s.self {
				others = append(others, m)
			}
		}
	})
	return others
}

func (s roomSeat) Send(to netip.AddrPort, frame []byte) {
	s.do(func() {
		for m, l := range s.seats {
			if m.Addr == to && !s.cut {
				l.Receive(frame)
			}
		}
	})
}

// start returns a node that has had time to meet the others, and its stop.
func (r *room) start(t *testing.T, name string) (*Node, func()) {
	engine := actors.Start(actors.Config{Policy: policies.FIFO(), Servers: map[string]int{graph.CPU: 1}, Logger: slog.New(slog.DiscardHandler)})
	self := membership.Member{Name: name, Incarnation: uuid.New(), Addr: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(name[0]))}
	n, err := Start(t.Context(), Config{Membership: Membership{Node: name, FailAfter: defaultFailAfter}}, engine, func(_ context.Context, _ Config, l Listener) (Network, error) {
		r.do(func() { r.seats[self] = l })
		return roomSeat{r, self}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(3 * time.Second)
	return n, func() { _, _ = n.Close(t.Context()), engine.Stop() }
}

func TestAPostOutwaitsACongestedLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &room{seats: map[membership.Member]Listener{}}
		a, stopA := r.start(t, "a")
		defer stopA()
		b, stopB := r.start(t, "b")
		defer stopB()
		r.do(func() { r.cut = true })
		for range 100 {
			a.Publish("bulk", make([]byte, 32<<10))
			synctest.Wait()
		}
		a.Publish("shares", []byte("the last"))
		time.Sleep(time.Second)
		r.do(func() { r.cut = false })
		time.Sleep(time.Second)
		if got := string(b.Read("shares")["a"]); got != "the last" {
			t.Errorf("b has %q", got)
		}
	})
}

func TestPartingsAreNotKeptForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &room{seats: map[membership.Member]Listener{}}
		a, stopA := r.start(t, "a")
		defer stopA()
		a.now(func() { a.former[uuid.New()] = parting{never, -remember} })
		_, stopB := r.start(t, "b")
		stopB()
		time.Sleep(3 * time.Second)
		a.now(func() {
			if len(a.former) != 1 {
				t.Errorf("it remembers %d nodes, where one has left lately", len(a.former))
			}
		})
	})
}
