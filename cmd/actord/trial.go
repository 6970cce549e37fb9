package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/sim"
)

// trialFlags are those that sim and run have in common.
type trialFlags struct {
	File      string     `arg:"" help:"A scenario file, or the name of a built-in one (see \"actord scenarios\")."`
	Policy    []string   `placeholder:"NAME" help:"The policies to compare: fifo, edf, lls, dqc, dqc-nr, sharing, smbs, lookahead and, in sim, static-sharing. The default is all."`
	Feedback  string     `enum:"none,service,queueing" default:"queueing" help:"What a stage knows of those below it: none, service or queueing."`
	Unordered bool       `help:"Let policies reorder the messages of every flow."`
	Burst     burst.Mode `default:"off" placeholder:"MODE" help:"What a burst leads to: off (the default), react or predict."`
	Seed      uint64     `default:"1" help:"Fixes the arrivals and service times."`
	Plot      string     `placeholder:"FILE.svg" help:"Also draw the costs in this file."`
	JSON      bool       `help:"Print JSON instead of tables."`
}

// load returns the scenario as the flags amend it.
func (f trialFlags) load() (scenario.Scenario, error) {
	if sameFile(f.Plot, f.File) {
		return scenario.Scenario{}, usageError{errors.New("--plot would overwrite the scenario")}
	}
	s, err := scenario.Load(f.File)
	for i := range s.Flows {
		s.Flows[i].Unordered = s.Flows[i].Unordered || f.Unordered
	}
	s.Burst.Mode = f.Burst
	return s, err
}

func (f trialFlags) feedback() feedback.Mode {
	mode, _ := feedback.ParseMode(f.Feedback) // the flag allows no other
	return mode
}

// policies returns those that --policy names, or else all that are known.
func (f trialFlags) policies(known []policies.Policy) ([]policies.Policy, error) {
	if len(f.Policy) == 0 {
		return known, nil
	}
	var names []string
	for _, policy := range known {
		names = append(names, policy.Name())
	}
	var chosen []policies.Policy
	for _, name := range f.Policy {
		i := slices.Index(names, strings.ToLower(strings.TrimSpace(name)))
		if i < 0 && name == sim.StaticSharing().Name() {
			return nil, usageError{fmt.Errorf("%s can only be simulated; use \"actord sim\"", name)}
		} else if i < 0 {
			return nil, usageError{fmt.Errorf("unknown policy %q; use one of %s", name, strings.Join(names, ", "))}
		}
		if !slices.Contains(chosen, known[i]) {
			chosen = append(chosen, known[i])
		}
	}
	return chosen, nil
}

func livePolicies() []policies.Policy {
	var all []policies.Policy
	for _, name := range policies.Names() {
		policy, _ := policies.ByName(name)
		all = append(all, policy)
	}
	return all
}

// show prints the outcomes, and then plots them, so that a bad path loses nothing.
func (f trialFlags) show(con *console, outcomes []outcome) error {
	var err error
	switch {
	case f.JSON:
		err = con.printJSON(outcomes)
	case outcomes[0].Load > 0:
		err = con.print(sweepTable(outcomes).String())
	default:
		err = con.print(flowTable(outcomes).String() + "\n" + policyTable(outcomes).String() + f.decisionTable(outcomes))
	}
	if err != nil || f.Plot == "" {
		return err
	}
	return writePlot(f.Plot, costChart(f.File, outcomes))
}
