package daemon

import (
	"context"
	"log/slog"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A role is what the flags say of a node's part in its cluster. Setup's context carries it.
type role struct {
	owner    bool
	minNodes int
	logger   *slog.Logger
}

type roleKey struct{}

// Deploy lets one program serve as any node of a cluster. Call it from setup,
// with setup's context.
//
// It registers the flows. If this node is their owner, it then waits
// for --min-nodes nodes that have done so, and deploys them. A node is the owner
// unless it was given --join; --owner overrides that. With --etcd every node deploys them, and one is elected.
func Deploy(ctx context.Context, node *runtime.Node, flows ...*flow.Flow) error {
	r, ok := ctx.Value(roleKey{}).(role)
	if !ok {
		r = role{owner: true}
	}
	if err := node.Register(flows...); err != nil || !r.owner {
		return err
	}
	if r.minNodes > 1 {
		var names []string
		for _, f := range flows {
			names = append(names, graph.Of(f).Name)
		}
		r.logger.Info("waiting for nodes to join", "nodes", r.minNodes, "address", node.Addr())
		if err := node.AwaitMembers(ctx, r.minNodes, names...); err != nil {
			return err
		}
	}
	for _, f := range graph.SubscribersFirst(flows) {
		if _, err := node.Deploy(ctx, f); err != nil {
			return err
		}
	}
	return nil
}
