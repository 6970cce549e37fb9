package sim

import (
	"math"
	"slices"
	"time"
)

// rate returns the mean number of messages a second, over a whole cycle of
// phases and without bursts.
func (a Arrivals) rate() float64 {
	var cycle, weighted float64
	for _, phase := range a.Phases {
		cycle += phase.For.Seconds()
		weighted += phase.For.Seconds() * phase.Factor
	}
	if cycle == 0 {
		return 1 / a.Every.Seconds()
	}
	return weighted / cycle / a.Every.Seconds()
}

// visits returns how many messages reach each stage, on average, for each one
// that is born. The flow must come from a resolved model.
func (f Flow) visits() []float64 {
	visits := make([]float64, len(f.Stages))
	for i, stage := range f.Stages {
		for _, above := range stage.After {
			if above == Source {
				visits[i]++
			} else {
				visits[i] += visits[above] * f.Stages[above].Selectivity
			}
		}
	}
	return visits
}

// Loads returns, for each of m.Servers, the mean work offered to it as a
// fraction of its capacity. From 1 up, its queues grow without bound.
// The model must be resolved.
func (m Model) Loads() []float64 {
	loads := make([]float64, len(m.Servers))
	index := m.serverIndex()
	for _, flow := range m.Flows {
		rate := flow.Arrivals.rate()
		for i, visits := range flow.visits() {
			stage := flow.Stages[i]
			server := index[stage.Server]
			loads[server] += rate * visits * stage.Service.Seconds() / float64(m.Servers[server].Workers)
		}
	}
	return loads
}

// AtLoad returns a copy of the model with all arrival rates scaled alike, so
// that its busiest server has the given load. The model must be resolved.
func (m Model) AtLoad(load float64) Model {
	stretch := slices.Max(m.Loads()) / load
	m.Flows = slices.Clone(m.Flows)
	for i := range m.Flows {
		every := &m.Flows[i].Arrivals.Every
		*every = time.Duration(min(max(math.Round(float64(*every)*stretch), 1), float64(maxSpan)))
	}
	return m
}

func (m Model) serverIndex() map[string]int {
	index := make(map[string]int, len(m.Servers))
	for i, server := range m.Servers {
		index[server.Name] = i
	}
	return index
}
