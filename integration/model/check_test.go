package model_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// read returns what a source has had so far. Each partition is a line.
func (w *world) read(source *step) stream {
	out := stream{watermark: beforeTime}
	if w.ended || !source.operator.follows && w.mode != keptOpen {
		out.watermark = endOfTime
	} else {
		out.drained = w.drained
	}
	for _, p := range source.partitions {
		for i, v := range p.upTo(w.instalments) {
			out.events = append(out.events, event{v, beforeTime, line{name: p.name}, i < len(p.instalments[0])})
		}
	}
	return out
}

func (w *world) mustBeRight() {
	if faults := w.faults(); len(faults) > 0 {
		w.t.Fatal(strings.Join(faults, "\n"))
	}
}

// faults compares the flow with the interpreter. It stops at the first step that is wrong, since those below follow from it.
func (w *world) faults() (faults []string) {
	streams := interpret(w.steps, w.read, func(s *step) []value { return w.committed(s.name) })
	for _, s := range w.steps {
		want := streams[s]
		if s.tapped {
			got, events := w.committed(s.name), want.events
			if s.operator.view != nil {
				got, events = s.operator.view(w, s, got, events)
			}
			faults = differences(s.name, got, events)
		}
		if s.has(sideOutput) {
			faults = append(faults, differences(s.sideName(), w.committed(s.sideName()), want.side)...)
		}
		if want.states != nil && w.isUp && !w.job.Report().Ended {
			faults = append(faults, w.wrongStates(s, want.states)...)
		}
		if len(faults) > 0 {
			return faults
		}
	}
	return nil
}

// differences says which values are missing or extra or, if none is, which line is out of order.
func differences(name string, got []value, want []event) (faults []string) {
	surplus := map[value]int{}
	for _, v := range got {
		surplus[v]++
	}
	var missing, extra []value
	for _, e := range want {
		surplus[e.value]--
		if surplus[e.value] < 0 {
			missing = append(missing, e.value)
		}
	}
	for _, v := range got {
		if surplus[v] > 0 {
			surplus[v]--
			extra = append(extra, v)
		}
	}
	const shown = 4
	if len(missing) > 0 {
		faults = append(faults, fmt.Sprintf("%s lacks %d of %d values: %v", name, len(missing), len(want), missing[:min(shown, len(missing))]))
	}
	if len(extra) > 0 {
		faults = append(faults, fmt.Sprintf("%s has %d values that it should not: %v", name, len(extra), extra[:min(shown, len(extra))]))
	}
	if len(faults) > 0 {
		return faults
	}

	places, previous := map[value]int{}, map[line]value{}
	for i, v := range got {
		places[v] = i
	}
	for _, e := range want {
		if earlier, ok := previous[e.line]; ok && e.line != noLine && places[earlier] > places[e.value] {
			return []string{fmt.Sprintf("%s is out of order: in line %s, %v overtook %v", name, e.line.name, e.value, earlier)}
		}
		previous[e.line] = e.value
	}
	return nil
}

func (w *world) wrongStates(s *step, want map[int]tally) (faults []string) {
	for key := range keys {
		got, found, err := w.layoutOf(s).query(w, s, key)
		switch {
		case err != nil:
			return []string{err.Error()}
		case got != want[key]: // a key whose only values were refused may be there, with a zero state
			faults = append(faults, fmt.Sprintf("%s has the state %v for key %d (found: %t), and should have %v", s.name, got, key, found, want[key]))
		}
	}
	return faults
}

// A view is for a step whose output need not equal the interpreter's stream. It returns the parts of the two that must.
type view func(w *world, s *step, got []value, want []event) ([]value, []event)

// lastOfEach is the table that a sink has if it overwrites by ID.
func lastOfEach(_ *world, _ *step, got []value, want []event) ([]value, []event) {
	table := map[string]value{}
	for _, v := range got {
		table[v.ID] = v
	}
	return slices.Collect(maps.Values(table)), want
}

// atLeastOnce allows anything more after a crash. The lost run may have made other choices, and so had other results.
func atLeastOnce(w *world, _ *step, got []value, want []event) ([]value, []event) {
	if !w.crashed {
		return got, want
	}
	var kept []value
	for _, e := range want {
		if slices.Contains(got, e.value) {
			kept = append(kept, e.value)
		}
	}
	return kept, want
}

// withDropped allows values to be missing, if the step's report counts just so many as dropped.
func withDropped(w *world, s *step, got []value, want []event) ([]value, []event) {
	kept := slices.DeleteFunc(slices.Clone(want), func(e event) bool { return !slices.Contains(got, e.value) })
	for _, stage := range w.job.Report().Stages {
		if stage.Name == s.name && stage.DroppedBy["overflow"] == int64(len(want)-len(kept)) {
			return got, kept
		}
	}
	return got, want
}
