package report

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/actord/actord/examples/traffic/internal/draw"
	"github.com/actord/actord/examples/traffic/internal/freeway"
	"github.com/actord/actord/examples/traffic/internal/grid"
)

// listed is how many jams and incidents the tables show; JSON has them all.
const listed = 8

// WriteTables writes the result for a person to read.
func (r Result) WriteTables(w io.Writer) error {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\n%s\n", draw.Plain(r.Name), r.summary())
	fmt.Fprintf(&b, "%s mapped; %s kB of tracks archived\n", draw.Count(len(r.Map.Cells), "cell", "cells"), draw.Thousands((r.ArchiveBytes+999)/1000))
	r.writeJams(&b)
	r.writeIncidents(&b)
	r.writeBursts(&b)
	r.writeNodes(&b)
	r.writeFlows(&b)
	_, err := b.WriteTo(w)
	return err
}

func (r Result) writeJams(b *bytes.Buffer) {
	jams := r.Map.Jams
	if len(jams) == 0 {
		fmt.Fprintln(b, "\nNo jams")
		return
	}
	fmt.Fprintf(b, "\n%s (under %.0f km/h, where traffic flows at %.0f)\n",
		draw.Count(len(jams), "jam", "jams"), grid.CongestedShare*r.Map.FreeSpeed, r.Map.FreeSpeed)
	for _, jam := range jams[:min(len(jams), listed)] {
		fmt.Fprintf(b, "  %-11s at %v  %3.0f km/h over %s, as of %s\n",
			jam.Heading(), jam.Position, jam.KMH, draw.Count(jam.Cells, "cell", "cells"), jam.Latest.Format("15:04"))
	}
	writeRest(b, len(jams))
}

func (r Result) writeIncidents(b *bytes.Buffer) {
	incidents := r.Map.Incidents
	if len(incidents) == 0 {
		fmt.Fprintln(b, "\nNo incidents")
		return
	}
	fmt.Fprintf(b, "\n%s\n", draw.Count(len(incidents), "incident", "incidents"))
	for _, incident := range incidents[:min(len(incidents), listed)] {
		fmt.Fprintf(b, "  %s\n", Describe(incident))
	}
	writeRest(b, len(incidents))
	if r.Generated {
		where, when := freeway.Crash()
		fmt.Fprintf(b, "  (the generated crash is at %v from %s)\n", where, when.Format(time.TimeOnly))
	}
}

// Describe returns one line on an incident, safe to print.
func Describe(i grid.Incident) string {
	return fmt.Sprintf("%-11s at %v  from %s (%s), confirmed at %s",
		i.Direction.Bound(), i.Position, i.Start.Format(time.TimeOnly), draw.Plain(i.Vehicle), i.Confirmed.Format(time.TimeOnly))
}

func writeRest(b *bytes.Buffer, count int) {
	if count > listed {
		fmt.Fprintf(b, "  and %d more, which --json lists\n", count-listed)
	}
}

// writeFlows puts each flow's runs on adjacent lines, to be compared.
func (r Result) writeFlows(b *bytes.Buffer) {
	fmt.Fprintf(b, "\nDelay and its cost on %s", draw.Count(r.Workers, "worker", "workers"))
	if r.Speedup > 0 {
		fmt.Fprintf(b, ", at %g times real time", r.Speedup)
	}
	const row = "  %-8s %-10s %10s %7s %10s %10s %10s %10s\n"
	fmt.Fprintf(b, "\n"+row, "flow", "policy", "delivered", "late", "p50", "p99", "max", "mean cost")
	for _, first := range r.Runs[0].Report.Flows {
		for _, run := range r.Runs {
			f, _ := run.Report.Flow(first.Name)
			figures := [4]string{"-", "-", "-", "-"}
			if f.Delivered > 0 {
				figures = [4]string{delay(f.P50), delay(f.P99), delay(f.Max), cost(f.MeanCost)}
			}
			fmt.Fprintf(b, row, first.Name, run.Policy, draw.Thousands(f.Delivered), draw.Thousands(f.Delivered-f.OnTime),
				figures[0], figures[1], figures[2], figures[3])
		}
	}
	for _, run := range r.Runs {
		fmt.Fprintf(b, row, "all", run.Policy, "", "", "", "", "", cost(run.Report.MeanCost))
	}
	for _, run := range r.Runs {
		if f, _ := run.Report.Flow("alerts"); f.Objective.Fraction > 0 {
			fmt.Fprintf(b, "Alerts under %s: %v\n", run.Policy, f.Objective)
		}
	}
}

func cost(c float64) string { return fmt.Sprintf("%.4f", c) }

func delay(d time.Duration) string {
	if d >= 10*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
