package model_test

import (
	"fmt"
	"math"
	"slices"
)

// This file and interpreter_time_test.go are the specification of package flow. Each operator is a function from whole
// streams to a whole stream. There are no queues, replicas or checkpoints here, since none of them may change a result.
//
// Some things are the runtime's to choose, such as how two partitions interleave. The interpreter reads each such choice
// from the output that was committed, takes it only if it is allowed, and computes all that must follow from it.

const (
	beforeTime = math.MinInt64 / 2 // the watermark of an input that has had no value
	endOfTime  = math.MaxInt64 / 2 // the watermark of one that has ended
)

// event is a value, and what the runtime knows of it.
type event struct {
	value
	// mark is the watermark that the value's own partition had when the value got its time. It decides what is late.
	mark int64
	line line
	// initial says that it was in its source when the flow first ran, so a table has not loaded without it.
	initial bool
}

// line names the events whose order is promised: those of one line keep the order that they have in their stream.
type line struct {
	name string
	// ofKey says that they are a keyed stage's results for one key, which no class or tenant parts.
	ofKey bool
}

var noLine line // promises nothing

// within returns the line of a part of the events.
func (l line) within(part string) line {
	if l == noLine {
		return noLine
	}
	return line{l.name + "/" + part, l.ofKey}
}

// stream is all that a step has emitted, once the flow has done all that it can with its input so far.
type stream struct {
	events []event
	// watermark is how far time must have come. It may have come further if mayBeAhead, as when an input is idle.
	watermark  int64
	mayBeAhead bool
	// drained says that a job which is not durable has been drained. That flushes what is held, as the end of input does.
	drained bool

	side   []event       // a second output: late values, or failures
	states map[int]tally // what a query must find, if that is known
}

func (s stream) isFlushed() bool { return s.watermark == endOfTime || s.drained }

// witness is the committed output of the step that is being interpreted.
type witness struct {
	values []value
	byID   map[string]value
}

// interpret returns what each step must have emitted, given what the sources have had and the sinks have committed.
func interpret(steps []*step, read func(source *step) stream, committed func(*step) []value) map[*step]stream {
	streams := map[*step]stream{}
	for _, s := range steps {
		if len(s.inputs) == 0 {
			streams[s] = read(s)
			continue
		}
		var inputs []stream
		for _, input := range s.inputs {
			inputs = append(inputs, streams[input])
		}
		seen := witness{committed(s), map[string]value{}}
		for _, v := range seen.values {
			seen.byID[v.ID] = v
		}
		streams[s] = s.operator.means(s, seen, inputs)
	}
	return streams
}

// below returns an empty stream that goes by the slowest of its inputs.
func below(inputs ...stream) stream {
	out := stream{watermark: endOfTime}
	for _, in := range inputs {
		out.watermark = min(out.watermark, in.watermark)
		out.drained = out.drained || in.drained
		out.mayBeAhead = out.mayBeAhead || in.mayBeAhead
	}
	return out
}

// pass emits a value that has the time and the place of the event that caused it.
func (s *stream) pass(cause event, v value, line line) {
	s.events = append(s.events, event{v, cause.mark, line, cause.initial})
}

// emit emits a value that a stage has made of what it held. Such a value is never late.
func (s *stream) emit(v value, line line) {
	s.events = append(s.events, event{value: v, mark: beforeTime, line: line})
}

func (s *stream) setAside(e event) { s.side = append(s.side, event{value: e.value}) }

// lineOf returns the line that an event is in when a step takes it.
func (s *step) lineOf(e event) line {
	if s.has(unordered) {
		return noLine
	}
	return e.line
}

// lineFor returns the line of a keyed step's results for one key. They keep the order in which they were made.
func (s *step) lineFor(key int) line { return line{fmt.Sprint(s.name, "/key", key), true} }

// either returns the result that the runtime chose, if it is among those allowed, and otherwise the first of those.
func (w witness) either(allowed ...value) value {
	if chosen := w.byID[allowed[0].ID]; slices.Contains(allowed, chosen) {
		return chosen
	}
	return allowed[0]
}

// arrivals returns the order in which a keyed step took its input. That is the order of their results, except that no
// event comes ahead of an earlier one of its line and key. Those that had no result come as late as they can.
func (w witness) arrivals(s *step, in stream) (ordered []event) {
	causes := map[string]int{}
	for i, e := range in.events {
		causes[s.idFor(e.ID)] = i
	}
	taken := make([]bool, len(in.events))
	take := func(i int) {
		if !taken[i] {
			taken[i] = true
			ordered = append(ordered, in.events[i])
		}
	}
	for _, result := range w.values {
		i, known := causes[result.ID]
		if !known {
			continue
		}
		cause := in.events[i]
		for j, earlier := range in.events[:i] {
			if earlier.Key == cause.Key && earlier.line == cause.line && s.lineOf(cause) != noLine {
				take(j)
			}
		}
		take(i)
	}
	for i := range in.events {
		take(i)
	}
	return ordered
}

// meaning is what an operator does.
type meaning func(s *step, seen witness, in []stream) stream

// eachValue is the meaning of the operators that handle each value by itself. They keep the order of each line. A value
// that fails for good has no result, and an attempt that is made again leaves no trace.
func eachValue(results func(*step, value) []value) meaning {
	return func(s *step, _ witness, in []stream) stream {
		out := below(in...)
		for _, e := range in[0].events {
			if s.refuses(e.value) {
				out.setAside(e)
				continue
			}
			for _, v := range results(s, e.value) {
				out.pass(e, v, s.lineOf(e))
			}
		}
		return out
	}
}

var (
	meansMap     = eachValue(func(s *step, v value) []value { return []value{s.rekeyed(v)} })
	meansFlatMap = eachValue((*step).pieces)
	meansFilter  = eachValue(func(s *step, v value) []value {
		if s.keeps(v) {
			return []value{v}
		}
		return nil
	})
	meansNothing = eachValue(func(_ *step, v value) []value { return []value{v} })
)

// meansLabels is that of Classes and FairBy. Values that have one label keep their order, as do the results of one key.
func meansLabels(label func(value) string) meaning {
	return func(_ *step, _ witness, in []stream) stream {
		out := below(in...)
		for _, e := range in[0].events {
			if !e.line.ofKey {
				e.line = e.line.within(label(e.value))
			}
			out.events = append(out.events, e)
		}
		return out
	}
}

// meansActor is that of a Map that keeps the order only of the values of one key.
func meansActor(s *step, seen witness, in []stream) stream {
	byKey := below(in...)
	for _, e := range in[0].events {
		byKey.pass(e, e.value, e.line.within(fmt.Sprint("key", e.Key)))
	}
	return meansMap(s, seen, []stream{byKey})
}

// meansMerge keeps the order of each input, and promises none between them.
func meansMerge(s *step, _ witness, in []stream) stream {
	out := below(in...)
	out.events = slices.Clone(in[0].events)
	for _, e := range in[1].events {
		out.pass(e, s.renamed(e.value), e.line.within(s.name))
	}
	return out
}

// eachKey is the meaning of the operators that keep a state for each key, which starts as zero.
// With an EventTTL, a key is forgotten once event time is that long past its latest value.
// With RetractResult, its result is then taken back.
func eachKey[S any](s *step, seen witness, in stream, call func(state *S, v value) (result value, emits bool)) (stream, map[int]*S) {
	out, states, lives := below(in), map[int]*S{}, map[int]life{}
	forget := func(key int) {
		if states[key] != nil && s.has(retracting) {
			out.emit(s.retracted(lives[key].lastID), s.lineFor(key))
		}
		delete(states, key)
	}
	for _, e := range seen.arrivals(s, in) {
		if s.refuses(e.value) {
			continue
		}
		if s.has(eventTTL) {
			at := e.At
			if at >= farFuture && s.future { // it expires nothing
				at = e.mark
			}
			l := lives[e.Key]
			if l.isTooLateFor(s, seen, at, e) {
				out.setAside(e)
				continue
			}
			if l.end() <= at {
				forget(e.Key)
			}
			lives[e.Key] = life{append(l.ends, max(l.end(), at+s.ttl())), e.ID}
		}
		if states[e.Key] == nil {
			states[e.Key] = new(S)
		}
		if result, emits := call(states[e.Key], e.value); emits {
			out.pass(e, result, s.lineFor(e.Key))
		}
	}
	for key, l := range lives {
		_, expired := seen.byID[s.retracted(l.lastID).ID]
		if !in.isFlushed() { // the end of input need expire nothing
			expired = seen.releases(out, l.end(), s.retracted(l.lastID))
		}
		if expired {
			forget(key)
		}
	}
	return out, states
}

// life is a key's history under an EventTTL.
type life struct {
	ends   []int64 // when it was to expire, after each of its values
	lastID string
}

func (l life) end() int64 {
	if len(l.ends) == 0 {
		return beforeTime
	}
	return l.ends[len(l.ends)-1]
}

// isTooLateFor reports whether a value is older than the TTL allows, or belongs to a state that has been forgotten.
// A late value has no result to show when it came. Among several lines, it may have met any earlier state.
func (l life) isTooLateFor(s *step, seen witness, at int64, e event) bool {
	wasForgotten := func(end int64) bool { return at < end && end <= e.mark }
	_, hasResult := seen.byID[s.idFor(e.ID)]
	mayHaveComeSooner := !hasResult && (!s.inputs[0].serial || s.has(unordered))
	return at+s.ttl() <= e.mark || wasForgotten(l.end()) || mayHaveComeSooner && slices.ContainsFunc(l.ends, wasForgotten)
}

func meansProcess(s *step, seen witness, in []stream) stream {
	out, states := eachKey(s, seen, in[0], func(t *tally, v value) (value, bool) {
		*t = t.then(v)
		return s.result(v, t.digest()), true
	})
	if !s.isQueryable() || s.has(eventTTL) && (out.mayBeAhead || out.isFlushed()) {
		return out
	}
	out.states = map[int]tally{}
	for key, t := range states {
		out.states[key] = *t
	}
	return out
}

func meansAggregate(s *step, seen witness, in []stream) stream {
	out, _ := eachKey(s, seen, in[0], func(acc *value, v value) (value, bool) {
		before := *acc
		*acc = total(before, v)
		return s.changed(before, *acc), true
	})
	return out
}

// meansTop keeps the first values by rank. Of two that tie, the earlier comes first.
func meansTop(s *step, seen witness, in []stream) stream {
	out, _ := eachKey(s, seen, in[0], func(top *[]value, v value) (value, bool) {
		before := *top
		after := append(slices.Clone(before), v)
		slices.SortStableFunc(after, byRank)
		*top = after[:min(len(after), s.size)]
		return s.entered(before, *top), slices.Contains(*top, v)
	})
	return out
}

func meansDistinct(s *step, seen witness, in []stream) stream {
	out, _ := eachKey(s, seen, in[0], func(known *bool, v value) (value, bool) {
		isFirst := !*known
		*known = true
		return s.renamed(v), isFirst
	})
	return out
}

// meansBatch is that of a Batch that is taken apart again. Each value gets the time of the latest in its batch.
func meansBatch(s *step, seen witness, in []stream) stream {
	out := below(in...)
	for _, e := range in[0].events {
		v := s.renamed(e.value)
		v.At = max(v.At, seen.byID[v.ID].At)
		out.emit(v, e.line)
	}
	return out
}

// meansHolding is that of a stage that holds each value until some time by the clock, and then emits it.
func meansHolding(s *step, _ witness, in []stream) stream {
	out := below(in...)
	for _, e := range in[0].events {
		out.emit(s.renamed(e.value), noLine)
	}
	return out
}

func meansJoinAll(s *step, _ witness, in []stream) stream {
	out := below(in...)
	for _, l := range in[0].events {
		for _, r := range in[1].events {
			if l.Key == r.Key {
				out.emit(s.pair(l.value, r.value), noLine)
			}
		}
	}
	return out
}
