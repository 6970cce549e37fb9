package runtime

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/actord/actord/internal/display/table"
)

// String returns a table of each flow's messages, delay and cost, its last checkpoint, and
// the latest decisions on bursts.
func (r Report) String() string {
	t := table.New("flow", "emitted", "delivered", "dropped", "failed", "p50", "p99", "max", "mean cost")
	for _, f := range r.Flows {
		whole := ClassReport{Delivered: f.Delivered, Dropped: f.Dropped, Failed: f.Failed, P50: f.P50, P99: f.P99, Max: f.Max, MeanCost: f.MeanCost}
		t.Add(whole.cells(f.Name, table.Count(f.Emitted))...)
		for _, c := range f.Classes {
			t.Add(c.cells("  "+cmp.Or(c.Name, "(no class)"), "")...)
		}
	}
	var notes strings.Builder
	for _, f := range r.Flows {
		for _, objective := range f.Objectives {
			fmt.Fprintf(&notes, "flow %q: %v\n", f.Name, objective)
		}
		for _, c := range f.Classes {
			if c.Name != "" && c.Objective.Fraction > 0 {
				fmt.Fprintf(&notes, "flow %q, class %q: %v\n", f.Name, c.Name, c.Objective)
			}
		}
		if len(f.Tenants) > 0 {
			var tenants []string
			for _, t := range f.Tenants {
				tenants = append(tenants, fmt.Sprintf("%.40q %s", t.Name, table.Count(t.Messages)))
			}
			fmt.Fprintf(&notes, "flow %q: the heaviest tenants are %s\n", f.Name, strings.Join(tenants, ", "))
		}
		for _, trouble := range f.Troubles {
			fmt.Fprintf(&notes, "flow %q is in trouble: %q\n", f.Name, trouble)
		}
		if f.Stalled != "" {
			fmt.Fprintf(&notes, "flow %q is stalled: %q\n", f.Name, f.Stalled)
		}
		for _, loss := range f.Losses {
			fmt.Fprintf(&notes, "flow %q: %s\n", f.Name, loss)
		}
		if f.Checkpoint != nil {
			fmt.Fprintf(&notes, "flow %q: %v\n", f.Name, f.Checkpoint)
		}
	}
	return strings.TrimSuffix(t.String()+notes.String()+r.Burst.text(), "\n")
}

func (c ClassReport) cells(name, emitted string) []string {
	p50, p99, longest := table.None, table.None, table.None
	if c.Delivered > 0 {
		p50, p99, longest = table.Duration(c.P50), table.Duration(c.P99), table.Duration(c.Max)
	}
	return []string{name, emitted, table.Count(c.Delivered), table.Count(c.Dropped), table.Count(c.Failed), p50, p99, longest, table.Number(c.MeanCost)}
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

// String returns one line.
func (c CheckpointReport) String() string {
	text := fmt.Sprintf("checkpoint %d, %s old: %s records in %s", c.Number, table.Duration(c.Age), table.Count(c.Records), table.Bytes(c.Stored))
	if c.Restoring {
		return fmt.Sprintf("%s restored of %s", table.Percent(c.Restored), text)
	} else if c.Number == 0 {
		text = "no checkpoint yet"
	}
	if c.Took > 0 {
		text += fmt.Sprintf("; it wrote %s in %s", table.Bytes(c.Written), table.Duration(c.Took))
	}
	if c.Pending > 0 {
		text += fmt.Sprintf("; %s to commit", table.Count(c.Pending))
	}
	if c.Restarts > 0 {
		text += fmt.Sprintf("; restarts: %d", c.Restarts)
	}
	if c.WaitingFor != "" {
		text += fmt.Sprintf("; the next is held up by stage %q", c.WaitingFor)
	}
	if c.Err != "" {
		text += fmt.Sprintf("; error: %q", c.Err)
	}
	return text
}
