package capture

import (
	"fmt"
	"strings"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// costForms has how a scenario writes each call of package qos, given its arguments.
var costForms = map[string]string{
	"Linear":   "{kind: linear, slope: %s}",
	"Constant": "{kind: linear, slope: 0, offset: %s}",
	"Convex":   "{kind: convex, scale: %s, power: %s}",
	"Concave":  "{kind: concave, base: %s, slope: %s, offset: %s}",
	"Sigmoid":  "{kind: sigmoid, height: %s, midpoint: %s, width: %s}",
	"Deadline": "{kind: deadline, at: %s, penalty: %s}",
	"SLO":      "{kind: slo, fraction: %s, within: %s}",
}

// costText goes by the calls that made a cost, which its String gives. One with a user's function in it becomes a table.
func costText(cost qos.Func) string {
	var parts []string
	for call := range strings.SplitSeq(strings.ReplaceAll(cost.String(), "Sum(", ""), ")") {
		name, list, isCall := strings.Cut(strings.TrimPrefix(call, ", "), "(")
		if !isCall {
			continue
		} else if costForms[name] == "" {
			return tableText(cost)
		}
		var args []any
		for arg := range strings.SplitSeq(list, ", ") {
			args = append(args, arg)
		}
		parts = append(parts, fmt.Sprintf(costForms[name], args...))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func tableText(cost qos.Func) string {
	var points []string
	table := stats.Tabulate(cost.WithPenalty(0))
	for i, delay := range table.Delays {
		points = append(points, fmt.Sprintf("%v: %.6g", delay, table.Costs[i]))
	}
	text := "{kind: table, points: {" + strings.Join(points, ", ") + "}}"
	if fraction, within, ok := cost.Objective(); ok {
		return "[" + costText(qos.SLO(fraction, within)) + ", " + text + "]"
	}
	return text
}
