package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
)

const shownDecisions = 5

// statusText returns what the status command prints.
func statusText(s admin.Status) string {
	if len(s.Health) == 0 {
		s.Health = healthOfOlderNode(s.Recent.Flows)
	}
	state := "ready"
	if !s.Ready {
		state = "not ready (" + s.NotReady + ")"
	}
	if troubled := slices.DeleteFunc(slices.Clone(s.Health), func(h admin.Health) bool { return !h.Trouble }); len(troubled) > 0 {
		state += fmt.Sprintf(", %d of %d flows in trouble", len(troubled), len(s.Health))
	}
	if s.Node != "" {
		state = "node " + s.Node + ": " + state
	}
	heading := fmt.Sprintf("%s, policy %s, up %v; figures are for the last %v",
		state, s.Policy, s.Elapsed.Round(time.Second), s.Recent.Elapsed.Round(time.Second))
	parts := []string{printable(heading) + "\n", "No flow is running on this node.\n"}
	if len(s.Flows) > 0 {
		parts = append(parts[:1], flowTable(s), stageTable(s.Recent), partitionTable(s.Flows))
	}
	parts = append(parts, serverTable(s.Recent), memberTable(s), slowestLines(s.Slowest), decisionLines(s.Burst))
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

// healthOfOlderNode stands in for what a node of an earlier release does not send.
func healthOfOlderNode(flows []runtime.FlowReport) (all []admin.Health) {
	for _, f := range flows {
		h := admin.Health{State: "running", Why: cmp.Or(f.Err, f.Stalled), Classes: make([]*float64, len(f.Classes))}
		if h.Trouble = h.Why != ""; h.Trouble {
			h.State = map[bool]string{true: "failed", false: "stalled"}[f.Ended]
		} else if f.Ended {
			h.State = "ended"
		} else if f.Checkpoint != nil && f.Checkpoint.Restoring {
			h.State = "restoring"
		}
		all = append(all, h)
	}
	return all
}

func flowTable(s admin.Status) string {
	t := table.New("flow", "state", "in/s", "lost/s", "p50", "p99", "on time", "mean cost", "delivered in all").Labels(2)
	for i, f := range s.Recent.Flows {
		health, cost := s.Health[i], table.None
		if f.P50 > 0 || f.MeanCost > 0 {
			cost = table.Number(f.MeanCost)
		}
		t.Add(f.Name, health.State, rate(f.Emitted, s.Recent), rate(f.Dropped+f.Failed, s.Recent),
			duration(f.P50), duration(f.P99), percent(health.OnTime), cost, table.Count(s.Flows[i].Delivered))
		for j, c := range f.Classes {
			t.Add("  "+cmp.Or(c.Name, "(no class)"), "", table.None, rate(c.Dropped+c.Failed, s.Recent), duration(c.P50), duration(c.P99),
				percent(health.Classes[j]), table.Number(c.MeanCost), table.Count(s.Flows[i].Classes[j].Delivered))
		}
	}
	text := t.String()
	for i, f := range s.Flows {
		if why := s.Health[i].Why; why != "" && !slices.Contains(f.Losses, why) {
			text += printable(fmt.Sprintf("flow %q: %s\n", f.Name, why))
		}
		if f.Objective.Fraction > 0 {
			text += fmt.Sprintf("flow %q: %v\n", f.Name, f.Objective)
		}
		for _, c := range f.Classes {
			if c.Name != "" && c.Objective.Fraction > 0 {
				text += fmt.Sprintf("flow %q, class %q: %v\n", f.Name, c.Name, c.Objective)
			}
		}
		for _, loss := range f.Losses {
			text += printable(fmt.Sprintf("flow %q: %s\n", f.Name, loss))
		}
		if f.Checkpoint != nil {
			text += fmt.Sprintf("flow %q: %v\n", f.Name, f.Checkpoint)
		}
	}
	return text
}

func stageTable(recent runtime.Report) string {
	t, rows := table.New("flow", "stage", "server", "in/s", "queued", "mean wait", "mean work", "longest wait", "longest call").Labels(3), 0
	for _, f := range recent.Flows {
		for _, s := range f.Stages {
			if s.Server != "" && !f.Ended {
				t.Add(f.Name, s.Name, on(s.Server, s.Node), rate(s.In, recent), table.Count(s.Waiting), duration(s.MeanWait), duration(s.MeanService), duration(s.LongestWait), duration(s.LongestCall))
				rows++
			}
		}
	}
	if rows == 0 {
		return ""
	}
	return t.String()
}

// partitionTable has those of each flow that lag most.
func partitionTable(flows []runtime.FlowReport) string {
	const shown = 10
	t, rows := table.New("flow", "source", "partition", "state", "lag", "latest event").Labels(4), 0
	for _, f := range flows {
		byLag := slices.SortedStableFunc(slices.Values(f.Partitions), func(a, b runtime.PartitionReport) int { return cmp.Compare(b.Lag, a.Lag) })
		for _, p := range byLag[:min(len(byLag), shown)] {
			lag, latest := table.None, table.None
			if p.Lag >= 0 {
				lag = table.Count(p.Lag)
			}
			if !p.Latest.IsZero() {
				latest = p.Latest.Format(time.RFC3339)
			}
			t.Add(f.Name, p.Stage, p.Name, p.State, lag, latest)
			rows++
		}
		if len(byLag) > shown {
			t.Add(f.Name, table.None, "and more, which lag no further", table.None, table.None, table.None)
		}
	}
	if rows == 0 {
		return ""
	}
	return t.String()
}

func serverTable(recent runtime.Report) string {
	t := table.New("server", "shares", "workers", "busy").Labels(2)
	for _, s := range recent.Servers {
		if len(s.Shares) == 0 && s.Busy == 0 && len(recent.Flows) > 0 { // no stage uses it on that node
			continue
		}
		var whole float64
		for _, share := range s.Shares {
			whole += share
		}
		var shares []string
		for _, flow := range slices.Sorted(maps.Keys(s.Shares)) {
			shares = append(shares, flow+" "+table.Percent(s.Shares[flow]/whole))
		}
		t.Add(on(s.Name, s.Node), cmp.Or(strings.Join(shares, ", "), table.None), strconv.Itoa(s.Workers), table.Percent(s.Utilization))
	}
	return t.String()
}

func memberTable(s admin.Status) string {
	if len(s.Members) == 0 {
		return ""
	}
	t := table.New("node", "address", "load", "round trip", "silent for", "frames resent").Labels(2)
	for _, m := range s.Members {
		if m.Leaving {
			m.Name += " (leaving)"
		}
		t.Add(m.Name, m.Addr, table.Percent(m.Load), duration(m.RoundTrip), duration(m.Silence), table.Count(m.FramesResent))
	}
	for _, g := range s.Gone {
		how := "gone since"
		if g.Left {
			how = "left at"
		}
		t.Add(fmt.Sprintf("%s (%s %s)", g.Name, how, g.Since.Local().Format(time.TimeOnly)), table.None, table.None, table.None, duration(s.Time.Sub(g.Since)), table.None)
	}
	return t.String()
}

// slowestLines says, for the slowest message of each flow, what held it longest.
func slowestLines(slowest []runtime.Waterfall) string {
	if len(slowest) == 0 {
		return ""
	}
	t, seen := table.New("flow", "its slowest recent message was", "for", "out of").Labels(2), map[string]bool{}
	for _, w := range slowest {
		if !seen[w.Flow] {
			seen[w.Flow] = true
			what, longest := heldBy(w)
			t.Add(w.Flow, what, duration(longest), duration(w.Delay))
		}
	}
	return t.String()
}

func heldBy(w runtime.Waterfall) (what string, longest time.Duration) {
	what = table.None
	for _, step := range w.Steps {
		most := max(step.Wait, step.Service, step.Link)
		if most <= longest {
			continue
		}
		switch longest = most; {
		case step.Kind == "untraced":
			what = "not yet traced"
		case step.Kind == "source":
			what = "not yet emitted by " + on(step.Stage, step.Node)
		case step.Kind == "away":
			what = "waiting for a node to run " + step.Stage
		case step.Kind == "link":
			what = "on the link " + step.Stage
		case most == step.Wait:
			what = "waiting for " + on(step.Stage, step.Node)
		default:
			what = "working in " + on(step.Stage, step.Node)
		}
	}
	return what, longest
}

func decisionLines(b *runtime.BurstReport) string {
	if b == nil {
		return "Burst control is off.\n"
	}
	lines := []string{"Burst decisions:"}
	if len(b.Decisions) == 0 {
		lines[0] += " none so far"
	}
	for _, d := range b.Decisions[max(len(b.Decisions)-shownDecisions, 0):] {
		lines = append(lines, printable(d.At.Local().Format(time.TimeOnly)+"  "+d.Reason))
	}
	if b.HistoryErr != "" {
		lines = append(lines, printable(b.HistoryErr))
	}
	return strings.Join(lines, "\n") + "\n"
}

func on(name, node string) string {
	if node == "" {
		return name
	}
	return name + " on " + node
}

func rate(count int64, over runtime.Report) string {
	return table.Number(float64(count) / max(over.Elapsed, 1).Seconds())
}

func percent(fraction *float64) string {
	if fraction == nil {
		return table.None
	}
	return table.Percent(*fraction)
}

func duration(d time.Duration) string {
	if d == 0 {
		return table.None
	}
	return table.Duration(d)
}

// printable escapes what a terminal would act on, but for line breaks.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
