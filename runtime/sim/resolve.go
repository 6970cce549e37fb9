package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/qos"
)

const (
	defaultMessages = 100_000

	maxFlows   = 4096
	maxStages  = 256 // in one flow
	maxWorkers = 4096
	maxBatch   = 1_000_000
	maxVisits  = 1_000_000 // to one stage, for one message born
	maxName    = 100
	maxBursts  = 10_000
	maxSlices  = 10_000 // in a mean service time
	// maxSpan keeps sums of times well inside a time.Duration.
	maxSpan = chance.EndOfTime / 2
)

// A ModelError says which value of a [Model] is wrong.
type ModelError struct {
	// Path names the value as a scenario file does: "flows[0].stages[1].service".
	Path    string
	Problem string
}

func (e *ModelError) Error() string { return e.Path + ": " + e.Problem }

// Resolve checks the model and returns a copy with every default filled in:
// all servers are listed, and each stage comes later than those that feed it.
// Any error is a [*ModelError].
func (m Model) Resolve() (Model, error) {
	var c checker
	c.require(len(m.Flows) > 0, "flows", "there must be at least one flow")
	c.require(len(m.Flows) <= maxFlows, "flows", "there are %d flows; the limit is %d", len(m.Flows), maxFlows)
	c.require(m.Messages >= 0, "messages", "must not be negative")
	c.require(m.Messages == 0 || m.For == 0, "for", `give "messages" or "for", not both`)
	c.duration("for", m.For, 0)
	c.duration("slice", m.Slice, 0)
	if m.For == 0 {
		m.Messages = cmp.Or(m.Messages, defaultMessages)
	}

	m.Servers, m.Flows = slices.Clone(m.Servers), slices.Clone(m.Flows)
	servers, flows := map[string]bool{}, map[string]bool{}
	for i := range m.Servers {
		server := &m.Servers[i]
		path := "servers." + server.Name
		c.uniqueName(path, server.Name, servers)
		server.Workers = cmp.Or(server.Workers, 1)
		c.require(server.Workers > 0 && server.Workers <= maxWorkers, path+".workers", "must be from 1 to %d", maxWorkers)
		c.require(server.Rate == 0 || server.Rate >= 1e-6 && server.Rate <= 1e9, path+".rate", "must be from 1e-6 to 1e9 a second")
	}
	for i := 0; i < len(m.Flows) && c.err == nil; i++ {
		flow, path := &m.Flows[i], fmt.Sprintf("flows[%d]", i)
		flow.Name = cmp.Or(flow.Name, fmt.Sprintf("flow-%d", i+1))
		c.uniqueName(path+".name", flow.Name, flows)
		c.subscription(path, flow, m.Flows[:i])
		c.flow(path, flow)
		c.classes(path, flow)
		if c.err == nil {
			flow.splitObjective()
		}
		for _, stage := range flow.Stages {
			c.require(m.Slice == 0 || m.Slice >= stage.Service/maxSlices, "slice", "must be at least a ten-thousandth of the longest service time")
			if !servers[stage.Server] {
				servers[stage.Server] = true
				m.Servers = append(m.Servers, Server{Name: stage.Server, Workers: 1})
			}
		}
	}
	if c.err == nil {
		c.span(m)
	}
	if c.err != nil {
		return Model{}, c.err
	}
	return m, nil
}

// splitObjective gives a flow's objective to each of its last stages, if it has several, so that each is judged by itself.
func (f *Flow) splitObjective() {
	if _, _, isObjective := f.Cost.Objective(); !isObjective || len(f.Classes) > 0 {
		return
	}
	var last []*Stage
	for i := range f.Stages {
		if f.isLast(i) {
			last = append(last, &f.Stages[i])
		}
	}
	if len(last) < 2 {
		return
	}
	for _, stage := range last {
		stage.Cost = cmp.Or(stage.Cost, f.Cost)
	}
}

// A checker keeps the first problem that it finds.
type checker struct{ err *ModelError }

func (c *checker) require(ok bool, path, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = &ModelError{Path: path, Problem: fmt.Sprintf(format, args...)}
	}
}

func (c *checker) duration(path string, d, least time.Duration) {
	c.require(d >= 0, path, "a time cannot be negative, but this is %v", d)
	c.require(d >= least, path, "must be above zero")
	c.require(d <= maxSpan, path, "must be at most 50 years")
}

func (c *checker) factor(path string, factor float64) {
	c.require(factor >= 0 && factor <= chance.MaxFactor, path, "must be from 0 to %d", chance.MaxFactor)
}

func (c *checker) name(path, name string) {
	c.require(name != "", path, "the name is empty")
	c.require(len(name) <= maxName, path, "a name has at most %d bytes", maxName)
	c.require(!strings.ContainsFunc(name, unicode.IsControl), path, "the name %q has a control character", name)
}

func (c *checker) uniqueName(path, name string, taken map[string]bool) {
	c.name(path, name)
	c.require(!taken[name], path, "the name %q is used twice", name)
	taken[name] = true
}

func (c *checker) flow(path string, flow *Flow) {
	flow.Share = cmp.Or(flow.Share, 1)
	c.require(flow.Share >= minShare && flow.Share <= maxShare, path+".share", "must be from 1e-9 to 1e9")
	c.arrivals(path, &flow.Arrivals)
	err := flow.Cost.Validate()
	c.require(err == nil, path+".cost", "%v", err)

	c.require(len(flow.Stages) > 0, path+".stages", "there must be at least one stage")
	c.require(len(flow.Stages) <= maxStages, path+".stages", "there are %d stages; the limit is %d", len(flow.Stages), maxStages)
	flow.Stages = slices.Clone(flow.Stages)
	names := map[string]bool{}
	for i := 0; i < len(flow.Stages) && c.err == nil; i++ {
		stage, path := &flow.Stages[i], fmt.Sprintf("%s.stages[%d]", path, i)
		stage.Name = cmp.Or(stage.Name, fmt.Sprintf("stage-%d", i+1))
		c.uniqueName(path+".name", stage.Name, names)
		if len(stage.After) == 0 {
			stage.After = []int{i - 1}
		}
		c.stage(path, stage, len(flow.Stages))
	}
	for i := 0; i < len(flow.Stages) && c.err == nil; i++ {
		if cost, path := flow.Stages[i].Cost, fmt.Sprintf("%s.stages[%d].cost", path, i); cost != (qos.Func{}) {
			c.require(flow.isLast(i), path, "only a last stage can have a cost")
			c.require(cost.Validate() == nil, path, "%v", cost.Validate())
		}
	}
	if c.err == nil {
		c.sortStages(path, flow)
	}
	if c.err == nil {
		for i, visits := range flow.visits() {
			stage := flow.Stages[i]
			c.require(visits*max(stage.Selectivity, 1) <= maxVisits, path+".stages",
				"one message becomes more than %d at stage %q", maxVisits, stage.Name)
		}
	}
}

func (c *checker) arrivals(path string, a *Arrivals) {
	c.duration(path+".every", a.Every, 1)
	a.Batch = cmp.Or(a.Batch, 1)
	c.require(a.Batch > 0 && a.Batch <= maxBatch, path+".batch", "must be from 1 to %d", maxBatch)
	var cycle float64
	for i, phase := range a.Phases {
		path := fmt.Sprintf("%s.phases[%d]", path, i)
		c.duration(path+".for", phase.For, 1)
		c.factor(path+".factor", phase.Factor)
		cycle += float64(phase.For)
	}
	c.require(cycle <= float64(maxSpan), path+".phases", "must add up to at most 50 years")
	c.require(len(a.Bursts) <= maxBursts, path+".bursts", "there are %d; the limit is %d", len(a.Bursts), maxBursts)
	c.require(a.rate() > 0, path+".phases", "some factor must be above zero")
	for i, burst := range a.Bursts {
		path := fmt.Sprintf("%s.bursts[%d]", path, i)
		c.duration(path+".at", burst.At, 0)
		c.duration(path+".for", burst.For, 1)
		c.factor(path+".factor", burst.Factor)
	}
}

func (c *checker) stage(path string, stage *Stage, stages int) {
	c.name(path+".server", stage.Server)
	c.duration(path+".service", stage.Service, 1)
	c.duration(path+".link", stage.Link, 0)
	c.require(stage.Distribution >= Exponential && stage.Distribution <= Hyperexponential, path+".distribution", "is unknown")
	stage.Selectivity = cmp.Or(stage.Selectivity, 1)
	c.require(stage.Selectivity > 0 && !math.IsInf(stage.Selectivity, 0), path+".selectivity", "must be a number above zero")
	c.retries(path, stage)
	c.replicas(path, stage)
	c.measured(path, stage)
	stage.Takes = cmp.Or(stage.Takes, 1)
	c.require(stage.Takes > 0 && stage.Takes <= 1, path+".takes", "must be above 0, and at most 1")
	for i, above := range stage.After {
		c.require(above >= Source && above < stages, path+".after", "there is no stage %d", above)
		c.require(!slices.Contains(stage.After[:i], above), path+".after", "lists a stage twice")
		if c.err != nil {
			return
		}
	}
}

func (c *checker) replicas(path string, stage *Stage) {
	c.require(stage.Parallel >= 0 && stage.Parallel <= maxWorkers, path+".parallel", "must be from 1 to %d", maxWorkers)
	c.require(stage.HotKey >= 0 && stage.HotKey <= 1, path+".hot_key", "must be from 0 to 1")
	c.require(stage.HotKey == 0 || stage.Keyed, path+".hot_key", "is for a stage that is keyed")
}

func (c *checker) measured(path string, stage *Stage) {
	stage.Measured = slices.Clone(stage.Measured)
	for _, m := range stage.Measured {
		c.duration(path+".distribution", m.Service, 1)
		c.require(m.Count > 0, path+".distribution", "each count must be above zero")
	}
}

func (f Flow) isLast(stage int) bool {
	return !slices.ContainsFunc(f.Stages, func(s Stage) bool { return slices.Contains(s.After, stage) })
}

// sortStages puts each stage after those that feed it, or reports a cycle.
func (c *checker) sortStages(path string, flow *Flow) {
	var sorted []Stage
	var trail []int
	placed := map[int]int{Source: Source}
	var place func(i int)
	place = func(i int) {
		if _, done := placed[i]; done || c.err != nil {
			return
		}
		if start := slices.Index(trail, i); start >= 0 {
			var names []string
			for _, j := range append(trail[start:], i) {
				names = append(names, fmt.Sprintf("%q", flow.Stages[j].Name))
			}
			c.require(false, fmt.Sprintf("%s.stages[%d].after", path, i), "the stages form a cycle: %s", strings.Join(names, " after "))
			return
		}
		trail = append(trail, i)
		stage := flow.Stages[i]
		stage.After = slices.Clone(stage.After)
		for k, above := range stage.After {
			place(above)
			stage.After[k] = placed[above]
		}
		trail = trail[:len(trail)-1]
		placed[i] = len(sorted)
		sorted = append(sorted, stage)
	}
	for i := range flow.Stages {
		place(i)
	}
	flow.Stages = sorted
}

// span refuses a run that would outlast the simulator's clock.
func (c *checker) span(m Model) {
	var rate float64
	for _, flow := range m.Flows {
		rate += flow.birthRate()
	}
	path, seconds := "for", m.For.Seconds()
	if m.For == 0 {
		path, seconds = "messages", float64(m.Messages)/rate
	}
	load := max(1, slices.Max(m.loads()))
	for _, stage := range m.stageLoads() {
		load = max(load, stage.Load)
	}
	seconds *= load
	c.require(seconds <= maxSpan.Seconds(), path, "the run would last %.3g simulated years; the limit is 50", seconds/(365*24*3600))
}
