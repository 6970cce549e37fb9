package sim

import (
	"fmt"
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

// birthRate is that of the messages that count towards a model's.
func (f Flow) birthRate() float64 {
	if f.Subscribes != "" {
		return 0
	}
	return f.Arrivals.rate()
}

// attempts returns the mean number for a message.
func (s Stage) attempts() float64 {
	return (1 - math.Pow(s.Fails, float64(s.Retries+1))) / (1 - s.Fails)
}

// yield returns the mean number of messages out for each one in, given that some fail.
func (s Stage) yield() float64 { return s.Selectivity * (1 - math.Pow(s.Fails, float64(s.Retries+1))) }

// visits returns how many messages reach each stage, on average, for each one
// that is born. The flow must come from a resolved model.
func (f Flow) visits() []float64 {
	visits := make([]float64, len(f.Stages))
	for i, stage := range f.Stages {
		for _, above := range stage.After {
			if above == Source {
				visits[i]++
			} else {
				visits[i] += visits[above] * f.Stages[above].yield()
			}
		}
		visits[i] *= stage.Takes
	}
	return visits
}

// Loads returns the mean work offered to each server, by name, as a fraction of
// its capacity. From 1 up, its queues grow without bound. It fails as Resolve does.
func (m Model) Loads() (map[string]float64, error) {
	m, err := m.Resolve()
	if err != nil {
		return nil, err
	}
	byName := make(map[string]float64, len(m.Servers))
	for i, load := range m.loads() {
		byName[m.Servers[i].Name] = load
	}
	return byName, nil
}

// loads is in the order of a resolved model's servers.
func (m Model) loads() []float64 {
	loads, calls := make([]float64, len(m.Servers)), make([]float64, len(m.Servers))
	index := m.serverIndex()
	for _, flow := range m.Flows {
		rate := flow.Arrivals.rate()
		for i, visits := range flow.visits() {
			stage := flow.Stages[i]
			server := index[stage.Server]
			loads[server] += rate * visits * stage.attempts() * stage.Service.Seconds() / float64(m.Servers[server].Workers)
			calls[server] += rate * visits * stage.attempts()
		}
	}
	for i, server := range m.Servers {
		if server.Rate > 0 {
			loads[i] = max(loads[i], calls[i]/server.Rate)
		}
	}
	return loads
}

// A StageLoad is the work offered to a stage.
type StageLoad struct {
	Flow, Stage, Server string
	// Rate is of its calls, a second, and Load their work as a fraction of what its replicas can do. If it is keyed, that is of the busiest.
	Rate, Load float64
}

// StageLoads returns that of each stage, in the resolved model's order. It fails as Resolve does.
func (m Model) StageLoads() ([]StageLoad, error) {
	m, err := m.Resolve()
	return m.stageLoads(), err
}

func (m Model) stageLoads() (loads []StageLoad) {
	index := m.serverIndex()
	for _, flow := range m.Flows {
		for i, visits := range flow.visits() {
			s := flow.Stages[i]
			rate, part := flow.Arrivals.rate()*visits*s.attempts(), s.HotKey+(1-s.HotKey)/float64(s.replicasOn(m.Servers[index[s.Server]]))
			loads = append(loads, StageLoad{flow.Name, s.Name, s.Server, rate, rate * s.Service.Seconds() * part})
		}
	}
	return loads
}

// AtLoad returns a resolved copy of the model with all arrival rates scaled
// alike, so that its busiest server has the given load.
func (m Model) AtLoad(load float64) (Model, error) {
	if !(load > 0) || math.IsInf(load, 0) {
		return Model{}, fmt.Errorf("the load is %v; it must be a number above zero", load)
	}
	m, err := m.Resolve()
	if err != nil {
		return Model{}, err
	}
	stretch := slices.Max(m.loads()) / load
	for i := range m.Flows {
		every := &m.Flows[i].Arrivals.Every
		*every = time.Duration(min(max(math.Round(float64(*every)*stretch), 1), float64(maxSpan)))
	}
	return m, nil
}

func (m Model) serverIndex() map[string]int {
	index := make(map[string]int, len(m.Servers))
	for i, server := range m.Servers {
		index[server.Name] = i
	}
	return index
}
