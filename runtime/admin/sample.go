package admin

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

// A sample is a node's totals at one moment. The difference of two is what
// happened between them.
type sample struct {
	at     time.Time
	report runtime.Report
	owned  map[string]outcome // the running jobs of this node, by name
}

func takeSample(node *runtime.Node) sample {
	s := sample{at: time.Now(), report: node.Report(), owned: map[string]outcome{}}
	name := nameOf(node)
	for _, job := range node.Jobs() {
		if figures, running := inspect.Figures(job); running {
			s.owned[figures.Name] = outcomeOf(job, figures, name)
		}
	}
	return s
}

// nameOf returns "" outside a cluster.
func nameOf(node *runtime.Node) string {
	for _, m := range node.Members() {
		if m.Self {
			return m.Name
		}
	}
	return ""
}

// between returns a report of the time between two samples.
func between(from, to sample) runtime.Report {
	r := runtime.Report{Policy: to.report.Policy, Elapsed: to.at.Sub(from.at), Flows: []runtime.FlowReport{}}
	earlier := map[string]runtime.FlowReport{}
	for _, f := range from.report.Flows {
		earlier[f.Name] = f
	}
	var cost, priced float64
	for _, f := range to.report.Flows {
		before := earlier[f.Name]
		now, running := to.owned[f.Name]
		if (running && now.job != from.owned[f.Name].job) || f.Emitted < before.Emitted || f.Delivered < before.Delivered {
			before = runtime.FlowReport{}
		}
		added := now.since(from.owned[f.Name])
		r.Flows = append(r.Flows, flowSince(before, f, added))
		cost, priced = cost+added.cost, priced+float64(added.priced)
	}
	r.MeanCost = ratio(cost, priced)
	for _, s := range to.report.Servers {
		if !slices.ContainsFunc(to.report.Gone, func(g runtime.GoneNode) bool { return g.Name == s.Node }) {
			r.Servers = append(r.Servers, serverSince(from.report.Servers, s, r.Elapsed))
		}
	}
	return r
}

func flowSince(before, now runtime.FlowReport, added outcome) runtime.FlowReport {
	f := runtime.FlowReport{
		Name: now.Name, Ended: now.Ended, Err: now.Err, Losses: now.Losses, Checkpoint: now.Checkpoint, Owner: now.Owner, Stalled: now.Stalled,
		Troubles: now.Troubles,
		Emitted:  now.Emitted - before.Emitted, Delivered: now.Delivered - before.Delivered,
		Dropped: max(now.Dropped-before.Dropped, 0), Failed: max(now.Failed-before.Failed, 0),
		Mean: meanSince(before.Mean, before.Delivered, now.Mean, now.Delivered),
		P50:  min(added.delays.Quantile(0.5), now.Max), P99: min(added.delays.Quantile(0.99), now.Max), Max: min(added.delays.Quantile(1), now.Max),
		MeanCost: ratio(added.cost, float64(added.priced)),
	}
	f.OnTime = min(max(now.OnTime-before.OnTime, 0), f.Delivered)
	f.Late, f.Objective, f.Tenants = max(now.Late-before.Late, 0), now.Objective, now.Tenants
	for _, c := range now.Classes {
		f.Classes = append(f.Classes, classSince(before.Classes, c, added.classes[c.Name]))
	}
	for _, s := range now.Stages {
		if !hasLeft(s, now) {
			f.Stages = append(f.Stages, stageSince(before.Stages, s))
		}
	}
	return f
}

func classSince(earlier []runtime.ClassReport, now runtime.ClassReport, added outcome) runtime.ClassReport {
	var before runtime.ClassReport
	if i := slices.IndexFunc(earlier, func(c runtime.ClassReport) bool { return c.Name == now.Name }); i >= 0 && earlier[i].Delivered <= now.Delivered {
		before = earlier[i]
	}
	c := now
	c.Delivered, c.OnTime = now.Delivered-before.Delivered, max(now.OnTime-before.OnTime, 0)
	c.Dropped, c.Failed = max(now.Dropped-before.Dropped, 0), max(now.Failed-before.Failed, 0)
	c.Mean, c.MeanCost = meanSince(before.Mean, before.Delivered, now.Mean, now.Delivered), ratio(added.cost, float64(added.priced))
	c.P50, c.P99, c.Max = min(added.delays.Quantile(0.5), now.Max), min(added.delays.Quantile(0.99), now.Max), min(added.delays.Quantile(1), now.Max)
	return c
}

// hasLeft reports whether a row has only the totals of a stage that now runs, or waits, elsewhere.
func hasLeft(row runtime.StageReport, f runtime.FlowReport) bool {
	isCurrent := func(s runtime.StageReport) bool { return s.Name == row.Name && (s.Replicas > 0 || s.Awaits != nil) }
	return !isCurrent(row) && (slices.ContainsFunc(f.Stages, isCurrent) || f.Owner != "" && !f.Ended && row.Node != "")
}

func stageSince(earlier []runtime.StageReport, now runtime.StageReport) runtime.StageReport {
	i := slices.IndexFunc(earlier, func(s runtime.StageReport) bool { return s.Name == now.Name && s.Node == now.Node })
	if i < 0 || earlier[i].In > now.In { // it has moved, and counts afresh
		return now
	}
	before, s := earlier[i], now
	s.In, s.Out, s.Done = now.In-before.In, now.Out-before.Out, now.Done-before.Done
	s.Failed, s.Dropped, s.DroppedBy = now.Failed-before.Failed, now.Dropped-before.Dropped, map[string]int64{}
	for reason, count := range now.DroppedBy {
		if count > before.DroppedBy[reason] {
			s.DroppedBy[reason] = count - before.DroppedBy[reason]
		}
	}
	s.MeanWait = meanSince(before.MeanWait, before.Done+before.Failed, now.MeanWait, now.Done+now.Failed)
	s.MeanService = meanSince(before.MeanService, before.Done+before.Failed, now.MeanService, now.Done+now.Failed)
	return s
}

func serverSince(earlier []runtime.ServerReport, s runtime.ServerReport, elapsed time.Duration) runtime.ServerReport {
	i := slices.IndexFunc(earlier, func(e runtime.ServerReport) bool { return e.Name == s.Name && e.Node == s.Node })
	if i >= 0 && earlier[i].Busy <= s.Busy {
		s.Busy -= earlier[i].Busy
	}
	s.Utilization = min(ratio(float64(s.Busy), float64(elapsed)*float64(s.Workers)), 1)
	return s
}

// meanSince returns the mean of the values that came between two means.
func meanSince(before time.Duration, countBefore int64, now time.Duration, count int64) time.Duration {
	added := float64(now)*float64(count) - float64(before)*float64(countBefore)
	return time.Duration(max(ratio(added, float64(count-countBefore)), 0))
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}
