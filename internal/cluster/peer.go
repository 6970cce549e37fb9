package cluster

import (
	"errors"
	"math"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/codec"
)

// A peer is one incarnation of a node, perhaps this one, and the link actor
// that sends to it. Frames from it are taken in on the network's goroutine,
// which spares them a hop.
type peer struct {
	membership.Member
	node      *Node
	pid       *actor.PID
	complaint sync.Once // of a bad frame

	// Under Node.wire.
	session *link.Session
	timer   *time.Timer
	due     time.Duration // when the actor will next run
	closed  bool

	// Under Node.state.
	up       bool
	epoch    uint64 // in which it came up
	status   placement.Status
	posts    map[string][]byte
	unposted map[string]bool // topics of this node's that it has yet to be sent
	left     bool            // it has said goodbye, or another has taken its address
	leftAt   time.Duration   // when
	awaited  bool            // it is owed the state of a part
	redialed time.Duration
	// As of the last tick while it was up: when it was last heard, and how long ago.
	heard, silence time.Duration
}

// flush asks a link actor to send what is due.
type flush struct{}

const atOnce = time.Duration(math.MinInt64)

// kick has the actor run in time for whatever has changed in the session. It is
// called with Node.wire held, and does nothing on a nil peer.
func (p *peer) kick() {
	if p != nil && p.due != atOnce && p.session.Deadline() < p.due {
		p.due = atOnce
		p.wake()
	}
}

func (p *peer) wake() { p.node.engine.Root().Send(p.pid, flush{}) }

func (p *peer) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(flush); !ok {
		return
	}
	n := p.node
	for frame := p.poll(); frame != nil; frame = p.poll() {
		if p == n.self {
			n.receive(frame)
		} else {
			n.network.Send(p.Addr, frame)
		}
	}
}

func (p *peer) poll() (frame []byte) {
	p.node.withWire(func(ev *link.Events) {
		if p.closed {
			return
		}
		now := p.node.clock.Now()
		frame = p.session.Poll(now, ev)
		p.announce(ev)
		if p.due = atOnce; frame == nil {
			p.due = p.session.Deadline()
			p.timer.Reset(p.due - now)
		}
	})
	return frame
}

// receive takes in a frame. One from a node that gossip has yet to name is lost.
func (n *Node) receive(frame []byte) {
	var p *peer
	var err error
	n.withWire(func(ev *link.Events) {
		if p = n.peers[link.From(frame)]; p != nil && !p.closed {
			err = p.session.Receive(n.clock.Now(), frame, ev)
			p.announce(ev)
			p.kick()
		}
	})
	if err != nil && !errors.Is(err, link.ErrStale) {
		p.complaint.Do(func() {
			n.logger.Warn("refused a node's frame; any more will not be logged", "peer", p.Name, "address", p.Addr.String(), "error", err)
		})
	}
}

// withWire calls change with the wire locked, and then acts on its events.
func (n *Node) withWire(change func(*link.Events)) {
	var ev link.Events
	n.delivering.RLock()
	defer n.delivering.RUnlock()
	func() {
		n.wire.Lock()
		defer n.wire.Unlock()
		change(&ev)
	}()
	for _, outcome := range ev.Outcomes {
		outcome.Deliver()
	}
	for _, wake := range ev.Wake {
		wake()
	}
}

// announce passes a session's events to the coordinator. It is called with
// Node.wire held, which keeps them in order.
func (p *peer) announce(ev *link.Events) {
	n, down, up, received := p.node, ev.Down, ev.Up, ev.Control
	if p == n.self || !down && !up && len(received) == 0 {
		return
	}
	epoch := p.session.Epoch()
	n.later(func() {
		if down {
			n.lose(p, false)
		}
		if up {
			n.meet(p, epoch)
		}
		for _, c := range received {
			m, err := codec.Unmarshal[control](c.Payload)
			if err != nil {
				n.logger.Error("a node sent a message that cannot be read", "peer", p.Name, "error", err)
			} else if p.up {
				n.handle(p, stamped{m, c.Stamp})
			}
		}
	})
}

// send sends a control message, unless the link is down. It is called with
// Node.state held.
func (p *peer) send(m control) { p.sendStamped(stamped{m, p.node.clock.Now()}) }

func (p *peer) sendStamped(m stamped) {
	n := p.node
	if p == n.self {
		n.later(func() { n.handle(p, m) })
		return
	}
	if !p.up {
		return
	}
	payload, err := codec.Marshal(m.control)
	if err != nil {
		n.logger.Error("a message cannot be sent", "peer", p.Name, "error", err)
		return
	}
	n.wire.Lock()
	defer n.wire.Unlock()
	// The coordinator may not have heard yet that the epoch has ended, and
	// what it says in the old one must not arrive in the new.
	if p.session.Epoch() == p.epoch {
		p.session.Send(link.Control{Payload: payload, Stamp: m.stamp})
		p.kick()
	}
}

func (p *peer) health() link.Health {
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	return p.session.Health()
}

// congested reports whether news that will soon be stale had better not be sent.
func (p *peer) congested() bool {
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	return p.session.Backlog() > 16
}

func (p *peer) flushed() bool {
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	return p.session.Flushed()
}

func (p *peer) close() {
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	p.closed = true
	p.timer.Stop()
	p.node.engine.Root().Stop(p.pid)
}
