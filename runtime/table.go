package runtime

import (
	"fmt"
	"strings"

	"github.com/actord/actord/internal/display/table"
)

// String returns a table of each flow's messages, delay and cost, and
// the latest decisions on bursts.
func (r Report) String() string {
	t := table.New("flow", "emitted", "delivered", "dropped", "failed", "p50", "p99", "max", "mean cost")
	for _, f := range r.Flows {
		p50, p99, longest := table.None, table.None, table.None
		if f.Delivered > 0 {
			p50, p99, longest = table.Duration(f.P50), table.Duration(f.P99), table.Duration(f.Max)
		}
		t.Add(f.Name, table.Count(f.Emitted), table.Count(f.Delivered), table.Count(f.Dropped), table.Count(f.Failed),
			p50, p99, longest, table.Number(f.MeanCost))
	}
	var losses strings.Builder
	for _, f := range r.Flows {
		for _, loss := range f.Losses {
			fmt.Fprintf(&losses, "flow %q: %s\n", f.Name, loss)
		}
	}
	return strings.TrimSuffix(t.String()+losses.String()+r.Burst.text(), "\n")
}

// String returns a table of the flow's stages.
func (f FlowReport) String() string {
	t := table.New(f.Name, "in", "done", "dropped", "failed", "waiting", "mean wait", "mean service")
	for _, s := range f.Stages {
		wait, service := table.None, table.None
		if s.Server != "" {
			wait, service = table.Duration(s.MeanWait), table.Duration(s.MeanService)
		}
		name := s.Name
		if s.Node != "" {
			name += "@" + s.Node
		}
		t.Add(name, table.Count(s.In), table.Count(s.Done), table.Count(s.Dropped), table.Count(s.Failed),
			table.Count(s.Waiting), wait, service)
	}
	return strings.TrimSuffix(t.String(), "\n")
}
