package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/actord/actord/internal/graph"
)

// On runs a stage on one of the named nodes of a cluster, instead of on the
// node that deploys it. The first of them that is up runs it, and the rest
// stand by. While none is up, the job waits.
//
// The replicas of a [Parallel] stage are dealt over the nodes if it is keyed or
// [Unordered]. Otherwise they stay together, which is what keeps their order.
//
// What passes between nodes, and the state of a stage on another node, must be
// plain data with exported fields, or have MarshalBinary and UnmarshalBinary.
func On(nodes ...string) Option {
	nodes = slices.Clone(nodes)
	return Option{
		name:  fmt.Sprintf("On(%s)", strings.Trim(fmt.Sprintf("%q", nodes), "[]")),
		apply: func(s *graph.Settings) { s.Nodes = nodes },
	}.require(len(nodes) > 0 && !slices.Contains(nodes, ""), "it takes the names of one or more nodes")
}

// Spread lets the node that deploys a flow place its operators on any nodes
// that have registered it, and move them as their loads change. Sources and
// sinks stay on that node, unless they are pinned with [On]. Outside a cluster
// it does nothing.
func Spread() FlowOption {
	return FlowOption{func(f *Flow) { f.graph.Spread = true }}
}
