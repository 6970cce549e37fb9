package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/internal/display/table"
)

type comparison struct {
	Query string `json:"query"`
	// Agrees says that each engine's result is that of the plain evaluation.
	Agrees bool `json:"agrees"`
	// Ratio is actord's events a second over Flink's. It is null where Flink did not run.
	Ratio  *float64 `json:"ratio"`
	Actord figures  `json:"actord"`
	Flink  *figures `json:"flink"`
}

type figures struct {
	measured
	EventsPerSecond float64 `json:"events_per_second"`
	UrgentResults   int     `json:"urgent_results,omitempty"`
	UrgentP50MS     float64 `json:"urgent_p50_ms,omitempty"`
	UrgentP99MS     float64 `json:"urgent_p99_ms,omitempty"`
}

func nameOf(query int) string {
	if query == mixed {
		return "mixed"
	}
	return fmt.Sprint("q", query)
}

func compare(r run, expected Tally, ours measured, theirs *measured) comparison {
	describe := func(m measured) figures {
		f := figures{measured: m, EventsPerSecond: float64(r.Events) / m.Seconds, UrgentResults: len(m.DelaysMS)}
		if slices.Sort(m.DelaysMS); f.UrgentResults > 0 {
			f.UrgentP50MS, f.UrgentP99MS, f.DelaysMS = m.DelaysMS[f.UrgentResults/2], m.DelaysMS[f.UrgentResults*99/100], nil
		}
		return f
	}
	c := comparison{Query: nameOf(r.Query), Agrees: ours.Tally == expected, Actord: describe(ours)}
	if theirs != nil {
		c.Agrees, c.Ratio, c.Flink = c.Agrees && theirs.Tally == expected, new(theirs.Seconds/ours.Seconds), new(describe(*theirs))
	}
	return c
}

func (c comparison) progress() string {
	if c.Flink == nil {
		return fmt.Sprintf("%s: %.2f s", c.Query, c.Actord.Seconds)
	}
	return fmt.Sprintf("%s: %.2f s, and %.2f s on Flink", c.Query, c.Actord.Seconds, c.Flink.Seconds)
}

// both returns a figure of each engine.
func (c comparison) both(figure func(figures) string) string {
	if c.Flink == nil {
		return figure(c.Actord)
	}
	return figure(c.Actord) + " / " + figure(*c.Flink)
}

func (o *options) show(out io.Writer, results []comparison) (err error) {
	if o.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(results)
	} else {
		_, err = io.WriteString(out, tabulate(results))
	}
	if o.chart == "" {
		return err
	}
	bars := chart.Bars{Title: fmt.Sprintf("Nexmark, %s events", table.Count(int64(o.events))), Label: "actord's rate over Flink's"}
	for _, c := range results {
		if c.Ratio != nil {
			bars.Bars = append(bars.Bars, chart.Bar{Name: c.Query, Value: math.Round(*c.Ratio*10) / 10})
		}
	}
	drawn, failed := chart.SVG(1, bars)
	if failed == nil {
		failed = os.WriteFile(o.chart, drawn, 0o666)
	}
	return errors.Join(err, failed)
}

func tabulate(results []comparison) string {
	t := table.New("query", "agrees", "ratio", "million events/s", "CPU seconds", "peak GB", "checkpoints", "every ms")
	var logs, ratios float64
	var notes string
	for _, c := range results {
		ratio := table.None
		if c.Ratio != nil {
			ratio, logs, ratios = fmt.Sprintf("%.1f", *c.Ratio), logs+math.Log(*c.Ratio), ratios+1
		}
		t.Add(c.Query, map[bool]string{true: "yes", false: "NO"}[c.Agrees], ratio,
			c.both(func(f figures) string { return fmt.Sprintf("%.2f", f.EventsPerSecond/1e6) }),
			c.both(func(f figures) string { return fmt.Sprintf("%.2f", f.CPUSeconds) }),
			c.both(func(f figures) string { return fmt.Sprintf("%.1f", float64(f.PeakBytes)/1e9) }),
			c.both(func(f figures) string { return fmt.Sprint(f.Checkpoints) }), fmt.Sprint(c.Actord.IntervalMS))
		if c.Query == nameOf(mixed) {
			notes = "The urgent query: " + c.both(func(f figures) string {
				return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms, of %d results", f.UrgentP50MS, f.UrgentP99MS, f.UrgentResults)
			}) + "\n"
		}
	}
	if ratios > 0 {
		notes += fmt.Sprintf("Pairs are actord's, then Flink's. The geometric mean of the ratios is %.1f.\n", math.Exp(logs/ratios))
	}
	return t.String() + notes
}
