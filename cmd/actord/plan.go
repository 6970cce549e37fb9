package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/planning"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/sim"
)

func init() {
	register("plan", "Say what breaks at a higher load, and what it would take to meet it.", &planCommand{})
}

type planCommand struct {
	File   string         `arg:"" optional:"" help:"A scenario file, or the name of a built-in one. Without it, a running node is captured."`
	Scale  float64        `default:"1" placeholder:"N" help:"Plan for N times every rate."`
	OnTime float64        `default:"0.99" placeholder:"FRACTION" help:"The part of the messages that must meet a deadline; the default is 0.99. An objective has its own."`
	Admin  string         `placeholder:"ADDRESS" help:"The admin address of the node to capture, as for status."`
	For    *time.Duration `placeholder:"TIME" help:"How long to capture it; the default is 10s."`
	Policy string         `placeholder:"NAME" help:"The default is the scenario's or the node's, or else lookahead."`
	Seed   uint64         `default:"1" help:"Fixes the arrivals and service times."`
	Plot   string         `placeholder:"FILE.svg" help:"Also draw each p99 against the load in this file."`
	JSON   bool           `help:"Print JSON instead of tables."`
}

func (c *planCommand) Validate() error {
	switch {
	case !(c.Scale >= 0.001 && c.Scale <= 1000):
		return errors.New("--scale must be from 0.001 to 1000")
	case !(c.OnTime > 0 && c.OnTime <= 1):
		return errors.New("--on-time must be above 0 and at most 1, such as 0.99")
	case c.File != "" && (c.Admin != "" || c.For != nil):
		return errors.New("--admin and --for capture a node, so they take no scenario")
	case sameFile(c.Plot, c.File):
		return errors.New("--plot would overwrite the scenario")
	}
	_, err := policies.ByName(cmp.Or(c.Policy, policies.Lookahead().Name()))
	return err
}

func (c *planCommand) Run(ctx context.Context, con *console) error {
	s, err := c.load(ctx, con)
	if err != nil {
		return err
	}
	if c.Policy != "" {
		s.Policy, _ = policies.ByName(c.Policy) // Validate has tried it
	}
	plan, err := planning.Question{Model: s.Model, Config: sim.Config{Policy: s.Policy, Seed: c.Seed}, Scale: c.Scale, OnTime: c.OnTime, Curve: c.Plot != ""}.Answer(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = con.printJSON(plan)
	} else {
		err = con.print(planText(plan))
	}
	if err != nil || c.Plot == "" {
		return err
	}
	return writePlot(c.Plot, planCharts(filepath.Base(cmp.Or(c.File, "the node")), plan)...)
}

func (c *planCommand) load(ctx context.Context, con *console) (scenario.Scenario, error) {
	if c.File != "" {
		return scenario.Load(c.File)
	}
	var text bytes.Buffer
	args := []string{"capture"}
	if c.Admin != "" {
		args = append(args, "--admin="+c.Admin)
	}
	if c.For != nil {
		args = append(args, "--for="+c.For.String())
	}
	if status := daemon.Run(ctx, args, nil, daemon.WithOutput(&text, con.log)); status != 0 {
		return scenario.Scenario{}, exitStatus(status)
	}
	for line := range strings.Lines(text.String()) {
		if note, ok := strings.CutPrefix(line, "# Note: "); ok {
			con.notef("%s", strings.TrimSpace(note))
		}
	}
	return scenario.Parse("the capture", text.Bytes())
}

func times(scale float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(scale, 'g', 3, 64), 64) // it is a number
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "×"
}

func goalName(g planning.Goal) string { return strings.TrimSuffix(g.Flow+"/"+g.Class+g.Stage, "/") }

func planText(p planning.Plan) string {
	bottleneck := fmt.Sprintf("server %q", p.Bottleneck.Server)
	if p.Bottleneck.Stage != "" {
		bottleneck = fmt.Sprintf("the replicas of stage %q of flow %q", p.Bottleneck.Stage, p.Bottleneck.Flow)
	}
	text := fmt.Sprintf("The first bottleneck is %s: full at %s the load, and at %s offered %s of what can be done.\n\n",
		bottleneck, times(p.FullAt), times(p.Scale), table.Percent(p.Bottleneck.Load))

	goals, unmet := table.New("flow", "goal", "breaks at", "on time now", "at "+times(p.Scale), "p99", "with the plan", "p99").Labels(2), ""
	for _, v := range p.Goals {
		breaks := "not found"
		if v.BreaksAt != nil {
			breaks = map[bool]string{true: "any load", false: times(*v.BreaksAt)}[*v.BreaksAt == 0]
		}
		goals.Add(goalName(v.Goal), fmt.Sprintf("%.6g%% within %v", 100*v.Fraction, v.Within), breaks, table.Percent(v.Now.OnTime),
			table.Percent(v.Scaled.OnTime), table.Duration(v.Scaled.P99), table.Percent(v.Planned.OnTime), table.Duration(v.Planned.P99))
		if !v.Planned.Met {
			unmet += fmt.Sprintf("No number of workers meets the goal of %q: look at its service times, links, failures and hot keys, and at rate limits.\n", goalName(v.Goal))
		}
	}
	if len(p.Goals) > 0 {
		text += goals.String() + "\n"
	} else {
		text += "No flow has a deadline or an objective, so the plan is only to keep up.\n\n"
	}
	if !p.KeepsUp {
		unmet += "No number of workers keeps up: a server's rate, or a hot key, is the limit.\n"
	}

	changes := table.New("the least for "+times(p.Scale), "now", "plan")
	for _, c := range p.Changes {
		what := "workers of " + c.Server
		if c.Stage != "" {
			what = "Parallel of " + c.Flow + "/" + c.Stage
		}
		changes.Add(what, strconv.Itoa(c.From), strconv.Itoa(c.To))
	}
	return text + changes.String() + unmet
}

// planCharts draws the scales near those that matter, since the search also tries some far off.
func planCharts(name string, p planning.Plan) []chart.Chart {
	delays := chart.Lines{Title: name + ": with today's workers", XLabel: "times the load", YLabel: "p99 delay, in ms, up to 100 times the goal", LogY: true}
	most := max(p.Scale, p.FullAt, 1)
	for i, v := range p.Goals {
		p99 := chart.Series{Name: goalName(v.Goal)}
		for _, point := range p.Curve {
			if point.Scale <= 1.1*most { // under overload a p99 grows with the run, so it is cut off
				p99.X, p99.Y = append(p99.X, point.Scale), append(p99.Y, milliseconds(min(point.Outcomes[i].P99, 100*v.Within)))
			}
		}
		limit := milliseconds(v.Within)
		delays.Series = append(delays.Series, p99, chart.Series{Name: "its goal", X: []float64{0, most}, Y: []float64{limit, limit}, Dashed: true})
	}
	loads := chart.Bars{Title: "The load at " + times(p.Scale), Label: "% of what can be done"}
	for _, r := range p.Loads[:min(len(p.Loads), 12)] {
		loads.Bars = append(loads.Bars, chart.Bar{Name: cmp.Or(strings.Trim(r.Flow+"/"+r.Stage, "/"), "server "+r.Server), Value: 100 * r.Load})
	}
	if len(p.Goals) == 0 {
		return []chart.Chart{loads}
	}
	return []chart.Chart{delays, loads}
}
