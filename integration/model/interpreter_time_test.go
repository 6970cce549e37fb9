package model_test

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// This file is the part of the specification that goes by event time.

// meansEventTime reads a source, whose lines are its partitions. Each has a watermark of its own: its latest time,
// less the lateness. A value from too far ahead of the clock does not count. The stream goes by its slowest
// partition, but leaves out those that are idle, which all are in the end.
func meansEventTime(s *step, _ witness, in []stream) stream {
	out, marks := below(in...), map[string]int64{}
	for _, partition := range s.source().partitions {
		marks[partition.name] = beforeTime
	}
	for _, e := range in[0].events {
		if e.At < farFuture || s.has(trustingFuture) {
			marks[e.line.name] = max(marks[e.line.name], e.At-s.lateness())
		}
		e.mark = marks[e.line.name]
		out.events = append(out.events, e)
	}
	out.mayBeAhead = s.has(idling)
	switch all := slices.Collect(maps.Values(marks)); {
	case in[0].watermark == endOfTime:
	case s.has(advancing): // time goes on with the clock, for at least a moment
		out.watermark = slices.Max(all) + 1
	case s.has(idling):
		out.watermark = slices.Max(all)
	default:
		out.watermark = slices.Min(all)
	}
	return out
}

// releases reports whether a result that falls due at a time has been emitted.
func (w witness) releases(out stream, due int64, result value) bool {
	_, emitted := w.byID[result.ID]
	return due <= out.watermark || out.drained || out.mayBeAhead && emitted
}

// inTime returns the events that are not behind their watermarks. The others are late.
func (out *stream) inTime(in stream) (events []event) {
	for _, e := range in.events {
		if e.At < e.mark {
			out.setAside(e)
		} else {
			events = append(events, e)
		}
	}
	return events
}

// span is a window. It includes its start, and not its end.
type span struct{ start, end int64 }

// spansOf returns the windows that a time falls in.
func (s *step) spansOf(at int64) (spans []span) {
	if s.has(daily) || s.has(weekly) || s.has(monthly) {
		return []span{s.calendarSpanOf(at)}
	}
	size, stride := s.span(), s.span()
	if s.has(sliding) {
		size, stride = s.slidingSize(), s.slidingStep()
	}
	for start := at - (at-s.offset())%stride; start+size > at; start -= stride {
		spans = append(spans, span{start, start + size})
	}
	return spans
}

// calendarSpanOf goes by the zone's clocks, so a day may have 23 hours.
func (s *step) calendarSpanOf(at int64) span {
	year, month, day := time.Unix(0, at).In(zone).Date()
	boundary := func(day int) time.Time { return time.Date(year, month, day, int(s.offset()/hour), 0, 0, 0, zone) }
	begins := func(t time.Time) bool {
		return s.has(daily) || s.has(weekly) && t.Weekday() == s.weekday() || s.has(monthly) && t.Day() == 1
	}
	first := day
	for !begins(boundary(first)) || boundary(first).UnixNano() > at {
		first--
	}
	next := first + 1
	for !begins(boundary(next)) {
		next++
	}
	return span{boundary(first).UnixNano(), boundary(next).UnixNano()}
}

type pane struct {
	span
	key int
	tally
}

// panesOf folds each value into those of its windows that its watermark has not closed. If there is none, it is late.
func (s *step) panesOf(in stream, out *stream) (panes []pane) {
	for _, e := range in.events {
		open := slices.DeleteFunc(s.spansOf(e.At), func(w span) bool { return w.end <= e.mark })
		if len(open) == 0 {
			out.setAside(e)
		}
		for _, w := range open {
			i := slices.IndexFunc(panes, func(p pane) bool { return p.span == w && p.key == e.Key })
			if i < 0 {
				i = len(panes)
				panes = append(panes, pane{span: w, key: e.Key})
			}
			panes[i].tally = panes[i].plus(e.value)
		}
	}
	slices.SortFunc(panes, func(a, b pane) int { return cmp.Compare(a.end, b.end) })
	return panes
}

// closePanes emits each pane whose end the watermark has reached. Those of one key come in time order.
func (s *step) closePanes(panes []pane, seen witness, out stream) stream {
	for _, p := range panes {
		if result := s.pane(p.key, p.start, p.end, p.tally); seen.releases(out, p.end, result) {
			out.emit(result, s.lineFor(p.key))
		}
	}
	return out
}

func meansWindow(s *step, seen witness, in []stream) stream {
	out := below(in...)
	panes := s.panesOf(in[0], &out)
	return s.closePanes(panes, seen, out)
}

// meansEarlyWindow gives the last update of each pane. Whether it is open or closed, that has all its values.
func meansEarlyWindow(s *step, seen witness, in []stream) stream {
	out := below(in...)
	for _, p := range s.panesOf(in[0], &out) {
		result := s.pane(p.key, p.start, p.end, p.tally)
		early, final := s.update(result, true), s.update(result, false)
		switch {
		case p.end <= out.watermark || out.drained:
			out.emit(final, noLine)
		case out.mayBeAhead:
			out.emit(seen.either(early, final), noLine)
		default:
			out.emit(early, noLine)
		}
	}
	return out
}

// meansSession folds a key's values in time order, until a whole gap has passed with none.
func meansSession(s *step, seen witness, in []stream) stream {
	out := below(in...)
	events := out.inTime(in[0])
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(a.Key, b.Key), byTime(a.value, b.value)) })
	var panes []pane
	for _, e := range events {
		if last := len(panes) - 1; last < 0 || panes[last].key != e.Key || panes[last].end <= e.At {
			panes = append(panes, pane{span: span{start: e.At}, key: e.Key})
		}
		p := &panes[len(panes)-1]
		p.end = e.At + s.span()
		p.tally = p.inTimeOrder(e.value)
	}
	return s.closePanes(panes, seen, out)
}

// meansTimers is that of a ProcessTimed that holds each value for a span, and then emits it with its timer's time.
// At the end of input a key's timer fires once more, and gives up all that the key holds.
func meansTimers(s *step, seen witness, in []stream) stream {
	out := below(in...)
	for _, e := range in[0].events {
		result := s.renamed(e.value)
		due := e.At + s.span()
		result.At = due
		if emitted, ok := seen.byID[result.ID]; ok && out.isFlushed() {
			result.At = min(due, emitted.At)
		}
		if seen.releases(out, due, result) {
			out.emit(result, noLine)
		}
	}
	return out
}

// meansWatch is that of a ProcessTimed that reports and forgets a key which has been silent for a span. A timer fires
// before any value whose watermark has reached it. Only one that no watermark had reached may fire as Final.
func meansWatch(s *step, seen witness, in []stream) stream {
	out, watches, mark := below(in...), map[int]watch{}, int64(beforeTime)
	for _, e := range in[0].events {
		mark = e.mark
		for key, w := range watches {
			if w.Last.At+s.span() <= mark {
				out.emit(s.silence(w.Last, w.Tally, false), s.lineFor(key))
				delete(watches, key)
			}
		}
		watches[e.Key] = watch{e.value, watches[e.Key].Tally.then(e.value)}
		out.emit(s.result(e.value, watches[e.Key].Tally.digest()), s.lineFor(e.Key))
	}
	for key, w := range watches {
		due, report := w.Last.At+s.span(), s.silence(w.Last, w.Tally, false)
		if out.isFlushed() && due > mark {
			report = seen.either(s.silence(w.Last, w.Tally, true), report)
		}
		if seen.releases(out, due, report) {
			out.emit(report, s.lineFor(key))
		}
	}
	return out
}

// meansJoin emits each pair at once. Both ends of the interval count.
func meansJoin(s *step, _ witness, in []stream) stream {
	out := below(in...)
	lefts, rights := out.inTime(in[0]), out.inTime(in[1])
	for _, l := range lefts {
		for _, r := range rights {
			if l.Key == r.Key && max(l.At-r.At, r.At-l.At) <= s.reach() {
				out.emit(s.pair(l.value, r.value), noLine)
			}
		}
	}
	return out
}

// meansLeftJoin emits each left once no more rights can come for it, so the time below it lags by as much.
// A drain does not call a left unmatched while its match could still come.
func meansLeftJoin(s *step, seen witness, in []stream) stream {
	out := below(in...)
	lefts, rights := out.inTime(in[0]), out.inTime(in[1])
	for _, l := range lefts {
		var matches []value
		for _, r := range rights {
			if l.Key == r.Key && l.At-s.span() <= r.At && r.At <= l.At+s.reach() {
				matches = append(matches, r.value)
			}
		}
		slices.SortFunc(matches, byTime)
		due, result, progress := l.At+s.reach()+1, s.matched(l.value, matches), out
		if out.drained && len(matches) == 0 {
			progress.drained = false
			progress.mayBeAhead = out.mayBeAhead || due <= in[1].watermark // so it need not be emitted, but may be
		}
		if seen.releases(progress, due, result) {
			out.emit(result, noLine)
		}
	}
	if out.watermark != endOfTime {
		out.watermark -= s.reach()
	}
	return out
}

// meansLookup is that of a Lookup, and of a Broadcast, whose rows are those of every key and are never deleted.
//
// If the rows are in event time, a value gets the newest row as of its own time, once both watermarks have passed that.
// A late row that comes after the table has loaded counts only from its watermark on, and never replaces a newer one.
// If they are not, a value waits only for the table to load, gets the latest row that has come, and is never late.
func meansLookup(s *step, seen witness, in []stream) stream {
	out, values := below(in[0]), in[0].events
	rowsAreTimed := s.inputs[1].timed
	if rowsAreTimed {
		out = below(in...)
		values = out.inTime(in[0])
	}
	if !rowsAreTimed && out.watermark == endOfTime && in[1].watermark != endOfTime { // the stage ends only with its table
		out = stream{watermark: beforeTime, mayBeAhead: true, drained: in[1].drained}
	}
	for _, v := range values {
		rows := slices.DeleteFunc(slices.Clone(in[1].events), func(row event) bool {
			return row.Key != v.Key && !s.has(broadcast) || rowsAreTimed && row.At > v.At
		})
		mustHaveCome := func(row event) bool {
			return row.initial && !s.loadsWithFirst() || rowsAreTimed && row.mark <= v.At
		}
		var allowed []value
		if !slices.ContainsFunc(rows, func(row event) bool { return row.initial || mustHaveCome(row) }) {
			allowed = append(allowed, s.lookedUp(v.value, value{}, false))
		}
		for i, row := range rows {
			replaced := false
			for j, other := range rows {
				isNewer := j > i && other.line == row.line && row.line != noLine && s.keepsOrderOfRows(row, other)
				if rowsAreTimed && other.At != row.At {
					isNewer = other.At > row.At
				}
				replaced = replaced || isNewer && mustHaveCome(other)
			}
			if !replaced {
				isGone := !s.has(broadcast) && isDeletion(row.value) || s.has(eventTTL) && row.At+s.ttl() <= v.At
				allowed = append(allowed, s.lookedUp(v.value, row.value, !isGone))
			}
		}
		if result := seen.either(allowed...); !rowsAreTimed || seen.releases(out, v.At+1, result) {
			out.emit(result, noLine)
		}
	}
	return out
}

// loadsWithFirst reports whether one row is enough. It is for settings with no times, unless a log or a slice can say more.
func (s *step) loadsWithFirst() bool {
	return s.has(broadcast) && !s.inputs[1].timed && !s.inputs[1].replayable
}

// keepsOrderOfRows reports whether two rows of one line and one time count in the order in which they came.
func (s *step) keepsOrderOfRows(first, second event) bool {
	return !s.inputs[1].timed || first.mark <= second.mark
}
