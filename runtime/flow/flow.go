package flow

import (
	"math"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// Flow is a graph of stages, from sources to sinks, with a cost function. Build
// it from one goroutine, and add no stage once it is deployed. It keeps nothing
// of a run, so it can be deployed again.
type Flow struct {
	holder
	graph    *graph.Graph
	defaults []Option
}

type holder = graph.Holder

// New returns an empty flow. A message's delay, from its birth at a source to
// the return of a sink's function, costs what cost says.
func New(name string, cost qos.Func, opts ...FlowOption) *Flow {
	g := &graph.Graph{Name: name, Cost: cost, Share: 1}
	f := &Flow{holder: graph.Hold(g), graph: g}
	for _, opt := range opts {
		if opt.apply == nil {
			g.Problem(nil, "has a zero FlowOption")
			continue
		}
		opt.apply(f)
	}
	return f
}

// Name returns the name that the flow was given.
func (f *Flow) Name() string { return f.graph.Name }

// FlowOption configures a flow.
type FlowOption struct{ apply func(*Flow) } //nolint:revive // Option is a stage's

// Defaults gives options to every stage that they apply to. A stage's own
// options override them. How a source fails is never a default.
func Defaults(opts ...Option) FlowOption {
	return FlowOption{func(f *Flow) {
		for _, opt := range opts {
			if problem := opt.check(); problem != "" {
				f.graph.Problem(nil, "has a bad default: %s", problem)
				continue
			}
			f.defaults = append(f.defaults, opt)
		}
	}}
}

// Share sets the flow's weight under policies.Sharing. The default is 1.
func Share(weight float64) FlowOption {
	return FlowOption{func(f *Flow) {
		if !(weight > 0) || math.IsInf(weight, 0) {
			f.graph.Problem(nil, "has Share(%v); a share is a finite number above 0", weight)
		}
		f.graph.Share = weight
	}}
}

// Sheddable lets burst control drop the flow's messages at its sources, where
// it would otherwise hold the sources back.
func Sheddable() FlowOption {
	return FlowOption{func(f *Flow) { f.graph.Sheddable = true }}
}
