package runtime

import (
	"context"

	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/graph"
)

// watchForRenaming lets the sinks of a durable flow find out whether it is another flow renamed, whose output it would repeat.
// The graph is the deployment's own copy.
func (n *Node) watchForRenaming(g *graph.Graph) {
	if g.Durable == nil {
		return
	}
	g.Durable = new(*g.Durable)
	g.Durable.Predecessors = func(ctx context.Context, sink *graph.Stage) ([]graph.FormerSink, error) {
		return durable.Predecessors(ctx, n.config.checkpoints(), g, sink, n.wantedFlows())
	}
}

// wantedFlows returns the stored names of the flows that are running, are being deployed, or were given to Run.
func (n *Node) wantedFlows() (names []string) {
	n.companions.Range(func(name, _ any) bool {
		names = append(names, name.(string))
		return true
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	for name := range n.reserved {
		names = append(names, name)
	}
	for _, job := range n.jobs {
		if !job.ended() {
			names = append(names, graph.Of(job.flow).StoredName())
		}
	}
	return names
}
