package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
)

const (
	// silentAfter is four heartbeats at their slowest.
	silentAfter = 2 * time.Second
	// maxGone bounds the list of nodes that have gone. It keeps the latest.
	maxGone = 100
)

// Gone is a node that was a member, and has no namesake that is.
type Gone struct {
	Name  string
	Since time.Time // when it was last heard
	Left  bool      // it said goodbye
}

// Gone returns those of the last day, oldest first.
func (n *Node) Gone() []Gone {
	n.state.Lock()
	defer n.state.Unlock()
	live := n.live()
	return slices.DeleteFunc(slices.Clone(n.gone), func(g Gone) bool {
		return time.Since(g.Since) > remember || slices.ContainsFunc(live, func(p *peer) bool { return p.Name == g.Name })
	})
}

func (n *Node) noteGone(p *peer, left bool) {
	n.gone = append(slices.DeleteFunc(n.gone, func(g Gone) bool { return g.Name == p.Name }), Gone{p.Name, n.clock.Time(p.heard), left})
	n.gone = n.gone[max(len(n.gone)-maxGone, 0):]
}

// waits returns, by stage, the nodes that it is on and that are silent, or that it may be on and that are not there.
func (n *Node) waits(l *plan.Layout, places []placement.Place) map[int][]string {
	waits := map[int][]string{}
	for i, at := range places {
		var nodes []string
		if host := n.peers[at.Host]; at.Host == uuid.Nil && !at.Gone {
			nodes = l.Parts[i].Nodes
		} else if host != nil && host != n.self && (!host.up || host.health().Silence > silentAfter) {
			nodes = []string{host.Name}
		}
		for _, stage := range l.Parts[i].Stages {
			if nodes != nil {
				waits[stage] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(waits[stage], nodes))))
			}
		}
	}
	return waits
}

func describeWaits(l *plan.Layout, waits map[int][]string) string {
	var causes []string
	stages := map[string][]string{}
	for _, i := range slices.Sorted(maps.Keys(waits)) {
		cause := strings.Join(waits[i], " or ")
		if stages[cause] = append(stages[cause], l.Graph.Stages[i].Name); len(stages[cause]) == 1 {
			causes = append(causes, cause)
		}
	}
	for i, cause := range causes {
		verb := " is"
		if len(stages[cause]) > 1 {
			verb = " are"
		}
		causes[i] = strings.Join(stages[cause], ", ") + verb + " waiting for node " + cause
	}
	return strings.Join(causes, "; ")
}

// markWaits also counts, as waiting at a stage that cannot go on, what is held for it elsewhere.
func markWaits(job *stats.Job, l *plan.Layout, waits map[int][]string, held map[string]int64) {
	job.Stalled = cmp.Or(describeWaits(l, waits), job.Stalled)
	for i, nodes := range waits {
		name := l.Graph.Stages[i].Name
		row := slices.IndexFunc(job.Stages, func(s stats.Stage) bool { return s.Name == name && slices.Contains(nodes, s.Node) })
		if row < 0 {
			row = slices.IndexFunc(job.Stages, func(s stats.Stage) bool { return s.Name == name })
		}
		if row >= 0 {
			s := &job.Stages[row]
			s.Awaits, s.In, s.Waiting = nodes, s.In+held[name], s.Waiting+held[name]
		}
	}
}

func (g *guest) describeStalls(job *stats.Job) {
	if g.share != nil {
		job.Stalled = g.share.trouble.String()
	}
	markWaits(job, g.layout, g.node.waits(g.layout, g.assignment.Places), nil)
}
