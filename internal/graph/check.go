package graph

import (
	"errors"
	"slices"
)

// Limits on the size of a flow.
const (
	MaxStages   = 10_000
	MaxParallel = 4096
	MaxCapacity = 1 << 24
	MaxClasses  = 64
)

// Check returns all that is wrong with g, given the servers there are.
func (g *Graph) Check(hasServer func(name string) bool) error {
	if len(g.Stages) > MaxStages {
		return g.errorf(nil, "has %d stages; the limit is %d", len(g.Stages), MaxStages)
	}
	problems := slices.Clone(g.problems)
	report := func(stage *Stage, format string, args ...any) {
		problems = append(problems, g.errorf(stage, format, args...))
	}
	if g.Name == "" {
		report(nil, "has no name; give flow.New one")
	}
	if err := g.Cost.Validate(); err != nil {
		report(nil, "has a bad cost function: %w", err)
	}
	if len(g.Stages) == 0 {
		report(nil, "has no source and no sink; add a source such as flow.FromChan, and flow.Sink")
	}

	type output struct {
		stage *Stage
		port  int
	}
	used := map[output]bool{}
	for _, stage := range g.Stages {
		for _, edge := range stage.Inputs {
			used[output{edge.From, edge.Port}] = true
		}
	}
	named := map[string]bool{}
	for _, stage := range g.Stages {
		if stage.Name == "" {
			report(stage, "has no name; give each %s one", stage.Kind)
		} else if named[stage.Name] {
			report(stage, "is named twice; give each stage a name of its own")
		}
		named[stage.Name] = true
		if !stage.Kind.First() && !hasServer(stage.Server) {
			report(stage, "names server %q, which this node lacks; add runtime.WithServer", stage.Server)
		}
		if stage.MaxBackoff > 0 && stage.Retries > 0 && (stage.Backoff == 0 || stage.Backoff > stage.MaxBackoff) {
			report(stage, "has a backoff of %v, which cannot grow to %v; give Retry one that is above 0 and below that", stage.Backoff, stage.MaxBackoff)
		}
		if problem := stage.Expiry.Problem(stage); problem != "" {
			report(stage, "%s", problem)
		}
		if stage.Kind == Source && stage.Topic != "" && g.Durable != nil {
			report(stage, "subscribes to another job, with which a durable flow has no common checkpoint; read that job's log with flow.FromLog instead")
		}
		if len(stage.Ports) == 0 && !stage.Kind.Last() && !used[output{stage, 0}] {
			report(stage, "has no sink below it; add flow.Sink, or remove the stage")
		}
		for port, name := range stage.Ports {
			if !used[output{stage, port}] {
				report(stage, "has no sink below its %s; add flow.Sink", name)
			}
		}
	}
	return errors.Join(problems...)
}
