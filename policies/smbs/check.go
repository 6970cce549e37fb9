package smbs

import (
	"errors"
	"fmt"
	"slices"
)

func (f Flow) check() error {
	if len(f.Sources) == 0 || len(f.Stages) == 0 {
		return errors.New("it needs at least one source and one stage")
	}
	for i, s := range f.Sources {
		if err := errors.Join(s.check(), f.checkNext(s.Next)); err != nil {
			return fmt.Errorf("source %d: %w", i, err)
		}
	}
	for i, s := range f.Stages {
		cost := f.Cost
		if s.Cost != nil {
			cost = *s.Cost
		}
		err := errors.Join(s.check(), f.checkNext(s.Next))
		if err == nil && len(s.Next) == 0 {
			err = cost.Validate()
		}
		if err != nil {
			return fmt.Errorf("stage %d: %w", i, err)
		}
	}
	return nil
}

func (f Flow) checkNext(next []int) error {
	for _, i := range next {
		if i < 0 || i >= len(f.Stages) {
			return fmt.Errorf("it feeds stage %d, but the stages run from 0 to %d", i, len(f.Stages)-1)
		}
	}
	return nil
}

func (s Source) check() error {
	switch {
	case !finite(s.Rate):
		return fmt.Errorf("the rate is %v; it must be finite, and 0 or more", s.Rate)
	case s.Batch < 0:
		return fmt.Errorf("a batch cannot hold %d messages", s.Batch)
	case len(s.Next) == 0:
		return errors.New("it feeds no stage; list them in Next")
	case slices.ContainsFunc(s.Phases, func(p Phase) bool { return p.For <= 0 || !finite(p.Factor) }):
		return errors.New("each phase needs a positive time, and a finite factor of 0 or more")
	}
	return nil
}

func (s Stage) check() error {
	switch {
	case s.Service < 0 || s.Link < 0:
		return fmt.Errorf("the service time is %v and the link's %v; neither can be negative", s.Service, s.Link)
	case !(s.Shape >= 0):
		return fmt.Errorf("the shape is %v; it must be 0 or more", s.Shape)
	case s.Replicas < 0:
		return fmt.Errorf("it cannot have %d replicas", s.Replicas)
	case !finite(s.Selectivity) || s.Selectivity > maxSelectivity:
		return fmt.Errorf("the selectivity is %v; it must be from 0 to a million", s.Selectivity)
	}
	return nil
}

// order lists the stages so that each comes after all that feed it.
func (f Flow) order() ([]int, error) {
	inputs := make([]int, len(f.Stages))
	for _, s := range f.Stages {
		for _, i := range s.Next {
			inputs[i]++
		}
	}
	var order []int
	for i, count := range inputs {
		if count == 0 {
			order = append(order, i)
		}
	}
	for at := 0; at < len(order); at++ {
		for _, i := range f.Stages[order[at]].Next {
			if inputs[i]--; inputs[i] == 0 {
				order = append(order, i)
			}
		}
	}
	if len(order) < len(f.Stages) {
		return nil, errors.New("its stages form a cycle")
	}
	return order, nil
}

func (s Shares) check() error {
	for server, flows := range s {
		for flow, share := range flows {
			if !finite(share) {
				return fmt.Errorf("flow %q has a share of %v on server %q; it must be finite, and 0 or more", flow, share, server)
			}
		}
	}
	return nil
}
