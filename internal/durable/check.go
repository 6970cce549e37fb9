package durable

import (
	"errors"
	"fmt"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
)

// Check returns what keeps a flow from being durable.
func Check(g *graph.Graph) error {
	var problems []error
	for _, s := range g.Stages {
		if s.ByClass() {
			if err := codec.Check(s.Code.Takes()); err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q cannot be durable: below Classes or FairBy a checkpoint saves what waits, but %w", g.Name, s.Name, err))
			}
		}
		if s.Code.Keeps() == nil {
			continue
		}
		if err := plan.CheckState(s); err != nil {
			problems = append(problems, fmt.Errorf("flow %q: stage %q cannot be durable: %w", g.Name, s.Name, err))
		}
	}
	return errors.Join(problems...)
}
