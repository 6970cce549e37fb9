package cluster

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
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

// A meter is the CPU server's busy time when the load was last measured.
type meter struct {
	at, busy time.Duration
	told     float64
}

func (n *Node) measureLoad() {
	servers := n.engine.ServerStats()
	cpu := servers[slices.IndexFunc(servers, func(s stats.Server) bool { return s.Name == graph.CPU })]
	m, own, now := &n.meter, &n.self.status, n.clock.Now()
	own.Workers = cpu.Workers
	if elapsed := now - m.at; elapsed >= tickInterval {
		own.Load += (min(float64(cpu.Busy-m.busy)/float64(elapsed)/float64(cpu.Workers), 1) - own.Load) / 2
	}
	m.at, m.busy = now, cpu.Busy
	if math.Abs(own.Load-m.told) > 0.02 {
		m.told = own.Load
		n.tellStatus()
	}
}
