package planning

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/actord/actord/runtime/sim"
)

// mostOfAny is the limit on a server's workers, and on a stage's replicas.
const mostOfAny = 4096

// A Change is of a server's workers or, if it names a stage, of that one's replicas.
type Change struct {
	Server string `json:"server"`
	Flow   string `json:"flow,omitempty"`
	Stage  string `json:"stage,omitempty"`
	From   int    `json:"from"`
	To     int    `json:"to"`
}

// A knob is a number in a model, and the least that could keep up.
type knob struct {
	value *int
	least int
}

// knobsOf has the servers first. A stage with no limit of its own follows its server.
func knobsOf(m sim.Model) (knobs []knob, err error) {
	loads, err := m.StageLoads()
	if err != nil {
		return nil, err
	}
	above := func(demand float64) int { return int(min(math.Floor(demand+1e-9)+1, mostOfAny)) }
	demands := map[string]float64{}
	for _, f := range m.Flows {
		for i, s := range f.Stages {
			demand := loads[0].Rate * s.Service.Seconds()
			if loads, demands[s.Server] = loads[1:], demands[s.Server]+demand; s.Parallel > 0 {
				knobs = append(knobs, knob{&f.Stages[i].Parallel, above(demand)})
			}
		}
	}
	for i, s := range slices.Backward(m.Servers) {
		knobs = slices.Insert(knobs, 0, knob{&m.Servers[i].Workers, above(demands[s.Name])})
	}
	return knobs, nil
}

// Size returns the model at Scale, with the fewest workers and replicas, and how it fares.
func (q Question) Size(ctx context.Context) (sim.Model, Trial, error) { return q.planner().size(ctx) }

// What cannot be had with plenty of both is not asked of it.
func (p *planner) size(ctx context.Context) (m sim.Model, t Trial, err error) {
	m = scaled(p.Model, p.Scale)
	knobs, err := knobsOf(m)
	if err != nil {
		return m, t, err
	}
	var best Trial
	for _, plenty := range []int{2, 8, mostOfAny} {
		for _, k := range knobs {
			*k.value = min(plenty*k.least, mostOfAny)
		}
		if best, err = p.try(ctx, m); err != nil {
			return m, t, err
		} else if best.KeepsUp() && !slices.ContainsFunc(best.Outcomes, func(o Outcome) bool { return !o.Met }) {
			break
		}
	}
	floors := make([]float64, len(p.goals)) // of what is on time
	suffices := func() bool {
		if resources, _ := resourcesOf(m); err != nil || best.KeepsUp() && !(Trial{Loads: resources}).KeepsUp() {
			return false
		}
		t, failure := p.try(ctx, m)
		for i, o := range t.Outcomes {
			if best.Outcomes[i].Met && (!o.Met || o.OnTime < floors[i]) {
				return false
			}
		}
		err = cmp.Or(err, failure)
		return err == nil
	}
	if lower(knobs[:len(m.Servers)], suffices); err == nil {
		t, err = p.try(ctx, m)
	}
	// Replicas cost little, and would otherwise be cut to where the least error of measurement misses the goal.
	for i, o := range t.Outcomes {
		floors[i] = o.OnTime - (o.OnTime-p.goals[i].Fraction)/4
	}
	lower(knobs[len(m.Servers):], suffices)
	if err == nil {
		t, err = p.try(ctx, m)
	}
	return m, t, err
}

// lower first tries all the knobs at their least together, since most stages need no more.
func lower(knobs []knob, suffices func() bool) {
	knobs = slices.DeleteFunc(slices.Clone(knobs), func(k knob) bool { return *k.value == k.least })
	before := make([]int, len(knobs))
	for i, k := range knobs {
		before[i], *k.value = *k.value, k.least
	}
	if len(knobs) == 0 || suffices() {
		return
	}
	for i, k := range knobs {
		*k.value = before[i]
	}
	if len(knobs) > 1 {
		lower(knobs[:len(knobs)/2], suffices)
		lower(knobs[len(knobs)/2:], suffices)
		return
	}
	k := knobs[0]
	*k.value = k.least + leastWith(before[0]-k.least, func(more int) bool {
		*k.value = k.least + more
		return suffices()
	})
}

func changes(from, to sim.Model) (all []Change) {
	for i, s := range from.Servers {
		all = append(all, Change{Server: s.Name, From: s.Workers, To: to.Servers[i].Workers})
	}
	for i, f := range from.Flows {
		for j, s := range f.Stages {
			if planned := to.Flows[i].Stages[j].Parallel; planned != s.Parallel {
				all = append(all, Change{s.Server, f.Name, s.Name, s.Parallel, planned})
			}
		}
	}
	return all
}
