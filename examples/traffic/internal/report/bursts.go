package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/burst"
)

type decision struct {
	Policy string       `json:"policy"`
	Time   time.Time    `json:"time"` // on the fixes' own clock
	Action burst.Action `json:"action"`
	Flows  []string     `json:"flows"`
	Reason string       `json:"reason"`
}

func (r Result) decisions(run Run) (decisions []decision) {
	if run.Report.Burst == nil || len(r.Recorded) == 0 {
		return nil
	}
	for _, d := range run.Report.Burst.Decisions {
		at := r.Recorded[0].Time.Add(time.Duration(float64(d.At.Sub(run.Start)) * r.Speedup))
		decisions = append(decisions, decision{run.Policy, at.Round(time.Minute), d.Action, d.Flows, d.Reason})
	}
	return decisions
}

// writeBursts shows the first run's decisions on the flow that can be shed.
func (r Result) writeBursts(b *bytes.Buffer) {
	run := r.Runs[0]
	routes, ok := run.Report.Flow("routes")
	if !ok {
		return
	}
	all := r.decisions(run)
	shown := slices.DeleteFunc(slices.Clone(all), func(d decision) bool { return !slices.Contains(d.Flows, routes.Name) })
	fmt.Fprintf(b, "\nBursts of route requests under %s: %d of %d were turned away\n", run.Policy, routes.Dropped, routes.Emitted)
	shown = shown[:min(len(shown), listed)]
	for _, d := range shown {
		fmt.Fprintf(b, "  %s  %s\n", d.Time.Format("15:04"), strings.ReplaceAll(d.Reason, "; ", ";\n         "))
	}
	if rest := len(all) - len(shown); rest > 0 {
		fmt.Fprintf(b, "  (--json lists all %d decisions, with those on the other flows)\n", len(all))
	}
}
