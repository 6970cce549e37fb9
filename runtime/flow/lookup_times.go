package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// This file is how a lookup's values wait for its table to load. The rows pass through a stage of their own, which holds
// the watermark at BeforeTime until then. So a lookup knows that its table has loaded once its input has any watermark.

// lookupTimes says which inputs of a lookup have event times of their own.
type lookupTimes struct {
	values, rows bool
	// marksInSequence says that the Mark of each value is a watermark of all the values.
	marksInSequence bool
}

// An input that has no event times has untimed for each value's, and untimedMark for its watermark.
var (
	untimed     = time.Date(1678, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	untimedMark = time.Date(1678, 1, 2, 0, 0, 0, 0, time.UTC).UnixNano()
)

// timeInputs puts both inputs in event time. If loadedByFirst, a plain source has loaded with its first row.
func timeInputs[V, R any](values *Stream[V], rows *Stream[R], name string, loadedByFirst bool) lookupTimes {
	times := lookupTimes{values: values.timing&eventTime != 0, rows: rows.timing&eventTime != 0}
	times.marksInSequence = times.values && values.inSequence
	if !times.values {
		*values = addUntimedValues(*values, name+".values")
	} else if !times.rows {
		*values = addFirstWatermark(*values, name+".values")
	}
	*rows = addTableLoader(*rows, name+".rows", times.rows, loadedByFirst && !times.rows)
	return times
}

func stampUntimed[T any](h *message.Header, _ T) error {
	h.Time, h.Mark = untimed, message.BeforeTime
	return nil
}

func addUntimedValues[T any](in Stream[T], name string) Stream[T] {
	out := addOperator(in, keying[T]{}, stageSpec{name: name, kind: graph.Operator, traits: anyOperator}, func(*graph.Stage) engine.Handler[T, T] {
		handler := engine.Stamping(stampUntimed[T])
		handler.Advance = func(t *engine.Train, _ func(T)) error {
			t.Progress.Watermark, t.Progress.Idle = untimedMark, false
			return nil
		}
		return handler
	})
	if out.flow != nil {
		out.stage().WakesAtStart = true
	}
	out.timing, out.partitioned, out.timeRules = eventTime, false, timeRules{}
	return out
}

// addFirstWatermark gives values a watermark before they have one of their own, as when a partition
// has yet to speak. They wait for a table that has no times only until it has loaded.
func addFirstWatermark[T any](in Stream[T], name string) Stream[T] {
	out := addOperator(in, keying[T]{}, stageSpec{name: name, kind: graph.Operator, traits: anyOperator}, func(*graph.Stage) engine.Handler[T, T] {
		handler := engine.Stamping(func(*message.Header, T) error { return nil })
		handler.Advance = func(t *engine.Train, _ func(T)) error {
			t.Progress.Watermark = max(t.Progress.Watermark, untimedMark)
			return nil
		}
		return handler
	})
	if out.flow != nil {
		out.stage().WakesAtStart = true
	}
	return out
}

func addTableLoader[T any](in Stream[T], name string, timed, loadedByFirst bool) Stream[T] {
	var sources []*graph.Stage
	out := addCode(in, keying[T]{}, stageSpec{name: name, kind: graph.Operator, traits: anyOperator}, func(running *engine.Stage) func() engine.Handler[T, T] {
		return func() engine.Handler[T, T] {
			l := &tableLoader{running: running, sources: sources, timed: timed, saved: message.BeforeTime}
			l.silence.limit = in.idleAfter
			// A log or a slice knows when it has loaded, so its first row is only the oldest.
			l.byFirst = loadedByFirst && !slices.ContainsFunc(sources, func(s *graph.Stage) bool { return s.Replay == graph.ByPosition })
			handler := engine.Stamping(stampUntimed[T])
			if timed {
				handler = engine.Stamping(func(h *message.Header, _ T) error {
					if !l.loaded { // a snapshot comes in any order
						h.Mark = message.BeforeTime
					}
					return nil
				})
			}
			handler.State = &state.Kept{Kind: "a table's loading", Watermark: &l.saved, Dispensable: true}
			handler.State.Loaded = func(time.Duration) { l.loaded = l.saved != message.BeforeTime }
			handler.Advance = func(t *engine.Train, _ func(T)) error {
				l.advance(t)
				return nil
			}
			return handler
		}
	})
	if out.flow == nil {
		return out
	}
	stage := out.stage()
	stage.LoadsTable, stage.WakesAtStart = true, true
	stage.IdleAfter = in.idleAfter // so that whether its input is busy crosses between nodes
	for above := range stage.AndAbove {
		if above.Kind == graph.Source {
			above.FeedsTable, sources = true, append(sources, above)
		}
	}
	out.timing, out.partitioned = eventTime, false
	if !timed {
		out.timeRules = timeRules{}
	}
	return out
}

// slowToLoad is how long a table may take to load before that is shown as trouble.
const slowToLoad = 10 * time.Second

// tableLoader is the state of the stage that says when a table has loaded.
type tableLoader struct {
	running        *engine.Stage
	sources        []*graph.Stage
	timed, byFirst bool
	silence        silence

	loaded, hasRows bool
	// saved is untimedMark if the next run need not wait for the table, and otherwise BeforeTime.
	saved     int64
	troubleAt time.Duration // 0 before the first train
}

func (l *tableLoader) advance(t *engine.Train) {
	p := &t.Progress
	if !l.loaded {
		l.hasRows = l.hasRows || t.Input.Len() > 0
		l.loaded = p.Loaded || l.hasRows && (l.byFirst || l.isSilent(t))
		l.showWait(t)
	}
	// An input that has ended may have grown by the next run, which must then read the rest before it looks anything up.
	hasEnded := p.Phase == message.Ended || p.Phase == message.Suspended && !t.Drained()
	l.saved = message.BeforeTime
	if l.loaded && !hasEnded {
		l.saved = untimedMark
	}

	p.Loaded, p.Timeless = l.loaded, !l.loaded || !l.timed
	if p.Timeless {
		p.Watermark, p.Idle = message.BeforeTime, false
	}
	if l.loaded {
		p.Watermark = max(p.Watermark, untimedMark)
	}
}

// isSilent is the one place where silence is taken for more than idleness. It is for plain sources that were given IdleAfter.
// A log that is behind is never silent.
func (l *tableLoader) isSilent(t *engine.Train) bool {
	return l.silence.limit > 0 && t.Progress.Phase == message.Open && (t.Progress.Idle || l.silence.idle(t))
}

func (l *tableLoader) showWait(t *engine.Train) {
	l.troubleAt = cmp.Or(l.troubleAt, after(t.Now, slowToLoad))
	if !l.loaded && t.Now < l.troubleAt {
		t.WakeAt = min(t.WakeAt, l.troubleAt)
		return
	}
	var cause error
	if !l.loaded && t.Progress.Phase == message.Open {
		cause = l.awaited()
	}
	l.running.Job().Troubles.Set(fmt.Sprintf("stage %q is waiting for its table to load", l.running.Readers[0].Name), cause)
}

func (l *tableLoader) awaited() error {
	var waits []string
	for _, source := range l.sources {
		if source.Replay == graph.ByPosition {
			waits = append(waits, fmt.Sprintf("%q must be read up to where it ended when the run began", source.Name))
		} else {
			waits = append(waits, fmt.Sprintf("%q must call Emitter.CaughtUp, or end, or with flow.IdleAfter be silent after its first value", source.Name))
		}
	}
	return errors.New(strings.Join(waits, ", and "))
}

func finishLookup[U any](times lookupTimes, out Stream[U]) Stream[U] {
	if out.flow != nil {
		out.stage().LooksUp = true
	}
	if times.rows && !times.values {
		out.problem("has rows in event time, and values that are not; put flow.EventTime on the values")
	}
	if !times.values {
		out.timing = arrivalTime
	}
	return out
}
