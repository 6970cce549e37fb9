package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
)

// An outcome is how one policy did on a scenario, simulated or live.
type outcome struct {
	Policy     string                        `json:"policy"`
	Load       float64                       `json:"load,omitempty"` // in a sweep
	MeanCost   float64                       `json:"mean_cost"`
	Reactions  int                           `json:"reactions"`
	Decisions  []decision                    `json:"decisions,omitempty"`
	Overloaded bool                          `json:"overloaded"`
	Shares     map[string]map[string]float64 `json:"shares,omitempty"` // those that smbs chose
	Flows      []flowOutcome                 `json:"flows"`
}

type flowOutcome struct {
	Name            string  `json:"name"`
	Delivered       int64   `json:"delivered"`
	Dropped         int64   `json:"dropped"`
	OnTime          int64   `json:"on_time"`
	MeanDelayMS     float64 `json:"mean_delay_ms"`
	P99DelayMS      float64 `json:"p99_delay_ms"`
	MeanCost        float64 `json:"mean_cost"`
	CostOfMeanDelay float64 `json:"cost_of_mean_delay"`
	Failed          int64   `json:"failed,omitempty"`
	Unmet           bool    `json:"objective_unmet,omitempty"`
	// Parts are a flow's classes and tenants, named "class" or "class/tenant".
	Parts []flowOutcome `json:"parts,omitempty"`

	mean, p99 time.Duration
	hasKnee   bool
}

func (f flowOutcome) withDelays(cost qos.Func, mean, p99 time.Duration) flowOutcome {
	f.mean, f.p99 = mean, p99
	f.MeanDelayMS, f.P99DelayMS = milliseconds(mean), milliseconds(p99)
	f.CostOfMeanDelay = cost.Cost(mean)
	_, f.hasKnee = cost.Knee()
	return f
}

// rows returns the flows, each followed by its parts.
func (o outcome) rows() (rows []flowOutcome) {
	for _, f := range o.Flows {
		rows = append(rows, f)
		for _, part := range f.Parts {
			part.Name = "  " + part.Name
			rows = append(rows, part)
		}
	}
	return rows
}

func flowTable(outcomes []outcome) *table.Table {
	t := table.New("policy", "flow", "delivered", "dropped", "on time", "mean delay", "p99 delay", "mean cost").Labels(2)
	for _, o := range outcomes {
		policy := o.Policy
		for _, f := range o.rows() {
			onTime, mean, p99 := table.None, table.None, table.None
			if f.Delivered > 0 {
				mean, p99 = table.Duration(f.mean), table.Duration(f.p99)
			}
			if f.hasKnee {
				onTime = table.Percent(float64(f.OnTime) / float64(max(f.Delivered+f.Dropped+f.Failed, 1)))
			}
			row := []string{policy, f.Name, table.Count(f.Delivered), table.Count(f.Dropped + f.Failed), onTime, mean, p99, table.Number(f.MeanCost)}
			if f.Unmet {
				row = append(row, "objective unmet")
			}
			t.Add(row...)
			policy = ""
		}
	}
	return t
}

func policyTable(outcomes []outcome) *table.Table {
	header := []string{"policy", "mean cost"}
	fifo := slices.IndexFunc(outcomes, func(o outcome) bool { return o.Policy == policies.FIFO().Name() && o.MeanCost > 0 })
	compare := fifo >= 0 && len(outcomes) > 1
	if compare {
		header = append(header, "vs fifo")
	}
	t := table.New(header...)
	for _, o := range outcomes {
		row := []string{o.Policy, table.Number(o.MeanCost)}
		if compare {
			row = append(row, table.Number(o.MeanCost/outcomes[fifo].MeanCost))
		}
		if o.Overloaded {
			row = append(row, "overloaded")
		}
		t.Add(row...)
	}
	return t
}

// costsByLoad gives each policy of a sweep its series of mean costs.
func costsByLoad(outcomes []outcome) []chart.Series {
	var series []chart.Series
	for _, o := range outcomes {
		i := slices.IndexFunc(series, func(s chart.Series) bool { return s.Name == o.Policy })
		if i < 0 {
			i, series = len(series), append(series, chart.Series{Name: o.Policy})
		}
		series[i].X, series[i].Y = append(series[i].X, o.Load), append(series[i].Y, o.MeanCost)
	}
	return series
}

func sweepTable(outcomes []outcome) *table.Table {
	series := costsByLoad(outcomes)
	header := []string{"mean cost at load"}
	for _, s := range series {
		header = append(header, s.Name)
	}
	t := table.New(header...)
	for i, load := range series[0].X {
		row := []string{table.Percent(load)}
		for _, s := range series {
			row = append(row, table.Number(s.Y[i]))
		}
		t.Add(row...)
	}
	return t
}

func costChart(file string, outcomes []outcome) chart.Chart {
	title := fmt.Sprintf("%s: what each policy costs", filepath.Base(file))
	const label = "mean cost of a message"
	if outcomes[0].Load > 0 {
		positive := !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.MeanCost <= 0 })
		return chart.Lines{Title: title, XLabel: "load on the busiest server", YLabel: label, LogY: positive, Series: costsByLoad(outcomes)}
	}
	bars := chart.Bars{Title: title, Label: label}
	for _, o := range outcomes {
		bars.Bars = append(bars.Bars, chart.Bar{Name: o.Policy, Value: o.MeanCost})
	}
	return bars
}
