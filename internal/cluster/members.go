package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/cluster/placement"
)

const (
	// linger keeps the link to a node that has left, to acknowledge its goodbye.
	linger = time.Second
	// never is the next epoch with an incarnation that is over.
	never = math.MaxUint64
	// remember is how long a parting is kept: far longer than gossip lists the dead.
	remember = 24 * time.Hour
)

// A parting is what is kept of a forgotten peer, in case gossip names it again.
type parting struct {
	nextEpoch uint64
	at        time.Duration
}

// A Member is a live node, as this one sees it.
type Member struct {
	Name    string
	Addr    string
	Self    bool
	Leaving bool
	Load    float64
	Link    link.Health // zero for this node
}

// Members returns the live nodes by name, this one among them.
func (n *Node) Members() (members []Member) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, p := range n.live() {
		m := Member{Name: p.Name, Addr: p.Addr.String(), Self: p == n.self, Leaving: p.status.Leaving, Load: p.status.Busiest}
		if p != n.self {
			m.Link = p.health()
		}
		members = append(members, m)
	}
	return members
}

// AwaitMembers waits until count nodes, this one included, are ready for the flows.
func (n *Node) AwaitMembers(ctx context.Context, count int, flows ...string) error {
	var ready []string
	err := n.await(ctx, func() bool {
		ready = ready[:0]
		for _, p := range n.live() {
			lacks := func(flow string) bool { return p.status.Flows[flow] == "" }
			if p == n.self || p.status.Workers > 0 && !p.status.Leaving && !slices.ContainsFunc(flows, lacks) {
				ready = append(ready, p.Name)
			}
		}
		ready = slices.Compact(ready)
		return len(ready) >= count
	})
	if err != nil {
		return fmt.Errorf("waiting for %d nodes, with only %q ready: %w", count, ready, err)
	}
	return nil
}

// live returns the nodes that are up, by name.
func (n *Node) live() []*peer {
	peers := slices.DeleteFunc(slices.Collect(maps.Values(n.peers)), func(p *peer) bool { return !p.up })
	slices.SortFunc(peers, func(a, b *peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Addr.Compare(b.Addr)) })
	return peers
}

// isLive reports whether a node of that name is up.
func (n *Node) isLive(name string) bool {
	return slices.ContainsFunc(n.live(), func(p *peer) bool { return p.Name == name })
}

func (n *Node) others() []*peer {
	return slices.DeleteFunc(n.live(), func(p *peer) bool { return p == n.self })
}

// addPeer starts a link. The first is that of the node with itself.
func (n *Node) addPeer(m membership.Member) {
	p := &peer{Member: m, node: n, posts: map[string][]byte{}, unposted: map[string]bool{}, due: atOnce, redialed: n.clock.Now()}
	self, failAfter := m.Incarnation, maxFailAfter
	if n.self != nil {
		self, failAfter = n.self.Incarnation, n.config.FailAfter
	} else {
		n.self = p
	}
	p.session = link.NewSession(self, m.Incarnation, n.former[m.Incarnation].nextEpoch, failAfter)
	p.pid = n.engine.Spawn("link", p)
	n.wire.Lock()
	defer n.wire.Unlock()
	n.peers[m.Incarnation] = p
	p.timer = time.AfterFunc(maxFailAfter, p.wake)
	p.wake()
}

// review makes the links match what gossip says, and looks after quiet ones.
func (n *Node) review() {
	listed := map[uuid.UUID]bool{}
	members := n.network.Members()
	if n.session != nil {
		members = slices.Concat(members, n.session.Members())
	}
	for _, m := range members {
		listed[m.Incarnation] = true
		if n.peers[m.Incarnation] == nil && n.former[m.Incarnation].nextEpoch != never {
			n.addPeer(m)
			for _, g := range n.guests {
				g.connect()
			}
		}
	}
	now := n.clock.Now()
	for _, p := range n.peers {
		if health := p.health(); p.up && health.Up {
			p.heard, p.silence = now-health.Silence, health.Silence
		}
		switch {
		case p == n.self:
		case p.left && now-p.leftAt > linger, !p.left && !p.up && !listed[p.Incarnation] && !p.health().Up:
			n.forget(p)
		case !p.left:
			n.redialIfQuiet(p, now)
		}
	}
}

// redialInterval is how long a link is quiet before its connection is made anew.
func (n *Node) redialInterval() time.Duration { return max(n.config.FailAfter/5, 250*time.Millisecond) }

func (n *Node) redialIfQuiet(p *peer, now time.Duration) {
	interval := n.redialInterval()
	if now-p.redialed < interval {
		return
	}
	for _, other := range n.peers { // the connection may serve its successor
		if other.Addr == p.Addr && other.up && other.health().Silence < interval {
			return
		}
	}
	p.redialed = now
	n.network.Redial(p.Addr)
}

func (n *Node) forget(p *peer) {
	p.close()
	n.wire.Lock()
	delete(n.peers, p.Incarnation)
	last := parting{p.session.Epoch() + 1, n.clock.Now()}
	n.wire.Unlock()
	if p.left {
		last.nextEpoch = never
	}
	maps.DeleteFunc(n.former, func(_ uuid.UUID, old parting) bool { return last.at-old.at > remember })
	n.former[p.Incarnation] = last
	for _, other := range n.peers {
		if other.Addr == p.Addr {
			return
		}
	}
	n.network.Forget(p.Addr)
}

// meet takes up with a peer whose link has come up.
func (n *Node) meet(p *peer, epoch uint64) {
	if p.left || n.peers[p.Incarnation] != p {
		return
	}
	for _, other := range n.peers {
		switch {
		case other == p:
		case other.Addr == p.Addr && other != n.self:
			n.retire(other, false) // it has been restarted, so there is no need to wait for it
		case other.Name == p.Name && other.up:
			n.logger.Warn("two nodes have one name; unless one of them has just died, rename it",
				"name", p.Name, "addresses", []string{other.Addr.String(), p.Addr.String()})
		}
	}
	p.up, p.epoch, p.heard, p.silence = true, epoch, n.clock.Now(), 0
	n.logger.Info("a node joined", "peer", p.Name, "address", p.Addr.String())
	p.send(control{Status: &n.self.status})
	for topic := range n.self.posts {
		p.unposted[topic] = true
	}
	p.post()
}

// retire gives up on an incarnation for good.
func (n *Node) retire(p *peer, clean bool) {
	if !p.left {
		p.left, p.leftAt = true, n.clock.Now()
		n.lose(p, clean)
	}
}

// lose acts on a peer's going. If it was clean, all that it said has arrived.
func (n *Node) lose(p *peer, clean bool) {
	if !p.up {
		return
	}
	p.up, p.status, p.awaited = false, placement.Status{}, false
	clear(p.posts)
	n.noteGone(p, clean)
	if clean {
		n.logger.Info("a node left", "peer", p.Name)
	} else {
		n.logger.Warn("a node has died or is cut off", "peer", p.Name, "address", p.Addr.String())
	}
	for _, j := range n.jobs {
		j.lose(p, clean)
	}
	for _, g := range n.guests {
		if g.owner == p {
			n.logger.Warn("stopping a job whose owner has gone", "flow", g.assignment.Flow, "owner", p.Name)
			g.end()
		}
	}
}

func (n *Node) tellStatus() {
	for _, p := range n.others() {
		p.send(control{Status: &n.self.status})
	}
}
