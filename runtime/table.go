package runtime

import (
	"fmt"
	"strings"

	"github.com/actord/actord/internal/display/table"
)

// String returns a table of each flow's messages, delay and cost, its last checkpoint, and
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
	var notes strings.Builder
	for _, f := range r.Flows {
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
