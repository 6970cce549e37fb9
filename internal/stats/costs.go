package stats

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// Costs has the cost function of each of a flow's sinks, by name, and its own under "".
type Costs map[string]qos.Func

// CostsOf returns the costs of a flow.
func CostsOf(g *graph.Graph) Costs {
	costs := Costs{"": g.Cost}
	for _, s := range g.Stages {
		if s.Kind == graph.Sink {
			costs[s.Name] = s.Cost
		}
	}
	return costs
}

// Tightest returns the cost of the sink with the shortest deadline or, if none has one, the flow's.
func (c Costs) Tightest() qos.Func {
	tightest, shortest := "", message.Never
	for sink, cost := range c {
		if knee, ok := cost.Knee(); ok && sink != "" && (knee < shortest || knee == shortest && sink < tightest) {
			tightest, shortest = sink, knee
		}
	}
	return c[tightest]
}

// A CostTable is a cost function for a node that lacks its code.
type CostTable struct {
	Delays []time.Duration
	Costs  []float64
}

// Tabulate samples a cost four times a doubling, and on both sides of its knee.
func Tabulate(cost qos.Func) (t CostTable) {
	delays := []time.Duration{0}
	for d := float64(10 * time.Microsecond); d < float64(time.Hour); d *= math.Sqrt(math.Sqrt2) {
		delays = append(delays, time.Duration(d))
	}
	if knee, ok := cost.Knee(); ok {
		delays = append(delays, knee, knee+1)
	}
	slices.Sort(delays)
	for _, d := range slices.Compact(delays) {
		t.extend(d, cost.Cost(d))
	}
	return t
}

// extend adds a sample, in place of the last if that lies on the line to it.
// Every survey carries the tables, and most costs are straight lines.
func (t *CostTable) extend(delay time.Duration, cost float64) {
	if last := len(t.Delays) - 1; last > 0 {
		slope := (cost - t.Costs[last-1]) / float64(delay-t.Delays[last-1])
		if onLine := t.Costs[last-1] + slope*float64(t.Delays[last]-t.Delays[last-1]); math.Abs(onLine-t.Costs[last]) <= 1e-12*math.Abs(onLine) {
			t.Delays, t.Costs = t.Delays[:last], t.Costs[:last]
		}
	}
	t.Delays, t.Costs = append(t.Delays, delay), append(t.Costs, cost)
}

// Cost joins the samples with straight lines, and carries the last one on.
func (t CostTable) Cost(d time.Duration) float64 {
	i, _ := slices.BinarySearch(t.Delays, d)
	i = min(max(i, 1), len(t.Delays)-1)
	return t.Costs[i-1] + (t.Costs[i]-t.Costs[i-1])*float64(d-t.Delays[i-1])/float64(t.Delays[i]-t.Delays[i-1])
}

// Curve returns Cost as a cost function.
func (t CostTable) Curve() qos.Func {
	curve := qos.Custom(t.Cost)
	if curve.Validate() != nil {
		return qos.Linear(0)
	}
	return curve
}

// CompareUrgency puts the cost with the earlier knee first, and of two with the same the one that costs more.
func CompareUrgency(a, b qos.Func) int {
	kneeOf := func(cost qos.Func) time.Duration {
		if knee, ok := cost.Knee(); ok {
			return knee
		}
		return message.Never
	}
	at := min(kneeOf(a), time.Hour) + time.Second
	return cmp.Or(cmp.Compare(kneeOf(a), kneeOf(b)), cmp.Compare(b.Cost(at), a.Cost(at)))
}
