package cluster

import (
	"math"
	"time"

	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/graph"
)

const (
	// tickInterval paces feedback and the watch on links.
	tickInterval   = 100 * time.Millisecond
	reportInterval = 300 * time.Millisecond // of a part's figures, to its owner
	loadInterval   = 500 * time.Millisecond

	// A tick visits every job, so a node with no work and no news for restAfter
	// takes one only every restInterval, until it has either.
	restAfter    = 3 * time.Second
	restInterval = 2 * time.Second
)

// pace says when a node ticks. It is under Node.state.
type pace struct {
	timer   *time.Timer
	ticked  time.Duration
	roused  time.Duration // when there was last work or news
	resting bool
}

type tickDue struct{}

// Active says that the engine has had work, or that a job has come or gone.
func (n *Node) Active() {
	n.state.Lock()
	defer n.state.Unlock()
	n.rouse()
}

func (n *Node) rouse() {
	if n.pace.roused = n.clock.Now(); n.pace.resting && !n.closed {
		n.pace.resting = false
		n.pace.timer.Reset(tickInterval)
	}
}

func (n *Node) mayRest(now time.Duration) bool {
	for _, g := range n.guests {
		if g.heedsIdleness { // it must be told again and again that its input is idle
			return false
		}
	}
	return now-n.pace.roused > restAfter && !n.self.status.Leaving
}

func (n *Node) tick() {
	last, now, next := n.pace.ticked, n.clock.Now(), tickInterval
	due := func(interval time.Duration) bool { return now/interval != last/interval }
	if n.pace.ticked, n.pace.resting = now, n.mayRest(now); n.pace.resting {
		next = min(restInterval, n.redialInterval())
	}
	n.pace.timer.Reset(next)

	n.review()
	for _, p := range n.peers {
		p.post()
	}
	if due(loadInterval) {
		n.measureLoad()
	}
	for _, g := range n.guests {
		g.tick(due(reportInterval))
	}
	if due(placement.BalanceInterval) {
		placement.Balance(n.world(), func(job, part int) time.Duration { return n.jobs[job].accounts.service(part) })
	}
}

// A meter is the servers' busy times when their loads were last measured.
type meter struct {
	at      time.Duration
	servers map[string]gauge
	told    placement.Status
}

type gauge struct {
	busy time.Duration
	load float64
}

func (n *Node) measureLoad() {
	m, own, now := &n.meter, &n.self.status, n.clock.Now()
	if own.Busiest = 0; m.servers == nil {
		m.servers = map[string]gauge{}
	}
	for _, s := range n.engine.ServerStats() {
		g := m.servers[s.Name]
		if elapsed := now - m.at; elapsed >= tickInterval {
			g.load += (min(float64(s.Busy-g.busy)/float64(elapsed)/float64(s.Workers), 1) - g.load) / 2
		}
		if m.servers[s.Name], own.Busiest = (gauge{s.Busy, g.load}), max(own.Busiest, g.load); s.Name == graph.CPU {
			own.Workers, own.Load = s.Workers, g.load
		}
	}
	if m.at = now; max(math.Abs(own.Load-m.told.Load), math.Abs(own.Busiest-m.told.Busiest)) > 0.02 {
		m.told = *own
		n.tellStatus()
	}
}
