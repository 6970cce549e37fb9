package scenario

import (
	"cmp"
	"math"
	"time"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

func decodeCost(v value) qos.Func {
	if v.given() && v.kind == list {
		return decodeSum(v)
	}
	if !v.is(mapping, "a mapping such as {kind: deadline, at: 20ms}") {
		return qos.Func{}
	}
	// The curves of package qos take seconds, and the file's take units.
	perSecond := 1 / cmp.Or(v.get("unit").positiveDuration(), time.Second).Seconds()
	var cost qos.Func
	switch kinds := []string{"linear", "convex", "concave", "sigmoid", "deadline", "slo", "sum", "table"}; kinds[v.need("kind").choice(kinds...)] {
	case "linear":
		v.allow("kind", "slope", "offset", "unit")
		cost = qos.Linear(v.get("slope").atLeast(0, 1) * perSecond)
		if offset := v.get("offset").number(0); offset != 0 {
			cost = qos.Sum(cost, qos.Constant(offset))
		}
	case "convex":
		v.allow("kind", "scale", "power", "unit")
		power := v.get("power").atLeast(1, 2)
		cost = qos.Convex(v.get("scale").atLeast(0, 1)*math.Pow(perSecond, power), power)
	case "concave":
		v.allow("kind", "base", "slope", "offset", "unit")
		cost = qos.Concave(v.get("base").above(1, math.E), v.get("slope").atLeast(0, 1)*perSecond, v.get("offset").above(0, 1))
	case "sigmoid":
		v.allow("kind", "height", "midpoint", "width")
		cost = qos.Sigmoid(v.get("height").atLeast(0, 1), v.need("midpoint").duration(), v.need("width").positiveDuration())
	case "deadline":
		v.allow("kind", "at", "penalty")
		cost = qos.Deadline(v.need("at").duration(), v.get("penalty").atLeast(0, 1))
	case "slo":
		v.allow("kind", "fraction", "within")
		cost = qos.SLO(v.need("fraction").above(0, 1), v.need("within").positiveDuration())
	case "sum":
		v.allow("kind", "parts")
		cost = decodeSum(v.need("parts"))
	case "table":
		v.allow("kind", "points")
		cost = decodeTable(v.need("points"))
	}
	return cost
}

func decodeSum(v value) qos.Func {
	var parts []qos.Func
	for _, part := range v.list() {
		parts = append(parts, decodeCost(part))
	}
	return qos.Sum(parts...)
}

func decodeTable(v value) qos.Func {
	var t stats.CostTable
	for at, cost := range v.byTime() {
		if last := len(t.Delays) - 1; last < 0 && at != 0 || last >= 0 && (at <= t.Delays[last] || cost.number(0) < t.Costs[last]) {
			cost.fail("the delays must rise from 0s, and the costs must not fall")
		}
		t.Delays, t.Costs = append(t.Delays, at), append(t.Costs, cost.number(0))
	}
	if len(t.Delays) < 2 {
		v.fail("a table needs at least two points")
	}
	if v.d.err != nil {
		return qos.Func{}
	}
	return qos.Custom(t.Cost)
}
