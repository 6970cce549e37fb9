package cluster

import (
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// A path is a feedback.Path between nodes. Every node has the flow's own cost functions, so only others
// travel: those that an objective has priced, and those of another job that subscribes.
type path struct {
	Sink   string
	Stages []feedback.Stage
	// Costs has the sink's, and then those of the classes. A table that is empty stands for the flow's own.
	Costs []stats.CostTable
}

// prices spares tabulating a cost, or making a curve of a table, more than once while it stays the same. It is under Node.state.
type prices struct {
	known, recent map[priceKey]price
}

type priceKey struct {
	sink  string
	class int
}

type price struct {
	cost  qos.Func
	table stats.CostTable
}

// turnOver forgets the sinks that the last report did not have.
func (p *prices) turnOver() { p.known, p.recent = p.recent, map[priceKey]price{} }

// own returns the cost that every node has for a class at a sink, or the zero Func.
func (g *guest) own(key priceKey) qos.Func {
	if classes := g.layout.Graph.Classes; key.class > 0 && key.class <= len(classes) {
		return classes[key.class-1].Cost
	}
	return g.costs[key.sink]
}

// pack returns a path less what the other node knows.
func (p *prices) pack(g *guest, whole feedback.Path) path {
	packed := path{Sink: whole.Sink, Stages: slices.Clone(whole.Stages)}
	for class, cost := range append([]qos.Func{whole.Cost}, whole.Classes...) {
		key := priceKey{whole.Sink, class}
		known := p.known[key]
		if cost == g.own(key) {
			known = price{}
		} else if cost != known.cost {
			known = price{cost, stats.Tabulate(cost)}
		}
		p.recent[key], packed.Costs = known, append(packed.Costs, known.table)
	}
	return packed
}

func (p *prices) unpack(g *guest, packed path) (whole feedback.Path, ok bool) {
	var costs []qos.Func
	for class, table := range packed.Costs {
		key := priceKey{packed.Sink, class}
		known := p.known[key]
		if len(table.Delays) < 2 || len(table.Delays) != len(table.Costs) {
			known = price{cost: g.own(key)}
		} else if !slices.Equal(table.Delays, known.table.Delays) || !slices.Equal(table.Costs, known.table.Costs) {
			known = price{table.Curve(), table}
		}
		p.recent[key], costs = known, append(costs, known.cost)
	}
	if len(costs) == 0 || len(packed.Stages) == 0 {
		return whole, false
	}
	return feedback.Path{Sink: packed.Sink, Cost: costs[0], Stages: packed.Stages, Classes: costs[1:]}, true
}

// hear takes in feedback.
func (b *branch) hear(paths []path, g *guest) {
	var report feedback.Report
	b.prices.turnOver()
	for _, packed := range paths {
		if whole, ok := b.prices.unpack(g, packed); ok {
			report.Paths = append(report.Paths, whole)
		}
	}
	if report.Paths != nil {
		b.below.Store(&report)
	}
}
