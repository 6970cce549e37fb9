package stats

import (
	"cmp"

	"github.com/actord/actord/internal/graph"
)

// Timeliness is how the values of one class have fared on their way to one sink. It counts each value of a batch.
type Timeliness struct {
	Sink, Class string
	OnTime      int64
	Late        int64
	Lost        int64 // dropped or failed, at the sink or at any stage above it
	Objective   Objective
}

// Achieved returns the fraction that was in time. It is 1 if there has been nothing.
func (t Timeliness) Achieved() float64 {
	if t.Late+t.Lost == 0 {
		return 1
	}
	return float64(t.OnTime) / float64(t.OnTime+t.Late+t.Lost)
}

// CompareStanding puts first the one whose objective is further from being met: one that no penalty meets,
// then the one that has used more of the misses that it allows, and then the one with the higher penalty.
func CompareStanding(a, b Timeliness) int {
	if a.Objective.Unmet != b.Objective.Unmet {
		if a.Objective.Unmet {
			return -1
		}
		return 1
	}
	// The misses of each, as a part of those that it allows, multiplied out so that allowing none divides nothing by 0.
	usedByA := (1 - a.Achieved()) * (1 - b.Objective.Fraction)
	usedByB := (1 - b.Achieved()) * (1 - a.Objective.Fraction)
	return cmp.Or(cmp.Compare(usedByB, usedByA), cmp.Compare(a.Achieved(), b.Achieved()), cmp.Compare(b.Objective.Penalty, a.Objective.Penalty))
}

// TimelinessOf returns one for each class at each sink, in the order of the stages. A stage may have a row for each node.
// One sink's figures have nothing of another's, or a busy sink would hide the misses of a quiet one.
func TimelinessOf(rows []Stage) (all []Timeliness) {
	stages := map[string]*Stage{}
	var sinks, losing []string
	for _, row := range rows {
		s := stages[row.Name]
		if s == nil {
			s = &Stage{Inputs: row.Inputs}
			stages[row.Name] = s
			if row.Kind == graph.Sink {
				sinks = append(sinks, row.Name)
			}
		}
		s.Classes = AddClasses(s.Classes, row.Classes)
		if row.Failed+row.AllDropped() > 0 {
			losing = append(losing, row.Name)
		}
	}
	lost := lossesBelow(stages, losing)
	for _, sink := range sinks {
		for _, c := range stages[sink].Classes {
			all = append(all, Timeliness{
				Sink: sink, Class: c.Name, Objective: c.Objective,
				OnTime: c.Outcome.Values - c.Outcome.LateValues, Late: c.Outcome.LateValues, Lost: lost[classAt{sink, c.Name}],
			})
		}
	}
	return all
}

type classAt struct{ stage, class string }

// lossesBelow adds the losses of some stages to those stages and to all below them, once each however many paths lead there.
func lossesBelow(stages map[string]*Stage, losing []string) map[classAt]int64 {
	if len(losing) == 0 {
		return nil
	}
	readers := map[string][]string{}
	for name, s := range stages {
		for _, input := range s.Inputs {
			readers[input] = append(readers[input], name)
		}
	}
	lost, counted := map[classAt]int64{}, map[string]bool{}
	for _, origin := range losing {
		if counted[origin] {
			continue
		}
		counted[origin] = true
		reached := map[string]bool{origin: true}
		for pending := []string{origin}; len(pending) > 0; pending = pending[1:] {
			for _, c := range stages[origin].Classes {
				lost[classAt{pending[0], c.Name}] += c.Dropped + c.Failed
			}
			for _, reader := range readers[pending[0]] {
				if !reached[reader] {
					reached[reader] = true
					pending = append(pending, reader)
				}
			}
		}
	}
	return lost
}
