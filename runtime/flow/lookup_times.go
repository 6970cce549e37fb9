package flow

import (
	"cmp"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// lookupTimes says which inputs of a lookup have event times of their own.
type lookupTimes struct{ values, rows bool }

// The times that stand in for those of inputs that have none. The values wait for the rows.
var untimedRows, untimedValues = time.Date(1678, 1, 2, 0, 0, 0, 0, time.UTC), time.Date(1678, 1, 1, 0, 0, 0, 0, time.UTC)

// timeInputs puts both inputs in event time, so that watermarks can say when the rows have loaded.
func timeInputs[V, R any](values *Stream[V], rows *Stream[R], name string, loadedByFirst bool) lookupTimes {
	times := lookupTimes{values.timing&eventTime != 0, rows.timing&eventTime != 0}
	if !times.values {
		*values = addStandInTime(*values, name+".values", untimedValues, func(*engine.Train, *loading) (int64, bool) { return untimedRows.UnixNano(), false })
	}
	if !times.rows {
		*rows = addStandInTime(*rows, name+".rows", untimedValues, func(t *engine.Train, l *loading) (int64, bool) {
			if loadedByFirst && t.Input.Len() > 0 || l.mark == message.BeforeTime && l.silence.idle(t) {
				l.mark = untimedRows.UnixNano()
			}
			return l.mark, l.mark != message.BeforeTime // once loaded, it holds nothing back
		})
	}
	return times
}

type loading struct {
	silence silence
	mark    int64
}

func addStandInTime[T any](in Stream[T], name string, at time.Time, progress func(*engine.Train, *loading) (watermark int64, idle bool)) Stream[T] {
	out := addOperator(in, keying[T]{}, stageSpec{name: name, kind: graph.Operator, traits: anyOperator}, func(*graph.Stage) engine.Handler[T, T] {
		l, instant := &loading{silence{limit: in.idleAfter}, message.BeforeTime}, at.UnixNano()
		handler := engine.Stamping(func(h *message.Header, _ T) error {
			h.Time, h.Mark = instant, message.BeforeTime
			return nil
		})
		handler.State = &state.Kept{Kind: "a table's loading", Watermark: &l.mark, Dispensable: true}
		handler.Advance = func(t *engine.Train, _ func(T)) error {
			t.Progress.Watermark, t.Progress.Idle = progress(t, l)
			t.Progress.Idle = t.Progress.Idle && t.Progress.Phase == message.Open
			return nil
		}
		return handler
	})
	if out.flow != nil {
		out.stage().WakesAtStart, out.stage().IdleAfter = true, cmp.Or(in.idleAfter, time.Second) // so that its idleness crosses between nodes
	}
	out.timing, out.partitioned = eventTime, false
	return out
}

func finishLookup[U any](times lookupTimes, out Stream[U]) Stream[U] {
	if times.rows && !times.values {
		out.problem("has rows in event time, and values that are not; put flow.EventTime on the values")
	}
	if !times.values {
		out.timing = arrivalTime
	}
	return out
}
