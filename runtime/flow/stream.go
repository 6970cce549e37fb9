package flow

import (
	"reflect"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Stream is the output of one or more stages. The zero Stream belongs to no
// flow, and neither does any stage added to it.
type Stream[T any] struct {
	origin
	feeds []engine.Feed[T]
	// late has a feed for each input, of the values that came too late, if a stage that keeps time has just made the stream.
	late []any
}

// origin is what a stage needs to know of its input besides its type.
type origin struct {
	flow   *Flow
	timing timing
	// inSequence says that the messages come from one EventTime, in its order, so
	// that the Mark of each is a watermark of the whole stream.
	inSequence bool
	// partitioned says that all the messages come from logs. Until they have their
	// event time they carry their partitions, and after that their marks may be of those.
	partitioned bool
	calls       callTracing
	labelled    bool // some of the messages have classes or tenants
	batching    batching
	// idleAfter is the longest IdleAfter of the inputs above, if all have one.
	idleAfter time.Duration
	timeRules
	// queueing holds a source's Queue and OnFull, which are for the queues that it feeds.
	queueing []Option
	// problems are the faults of wiring, which has no name. The next stage reports them.
	problems []string
}

// timeRules sums up the options of the EventTime stages above a stream, or until there is one, of its sources.
type timeRules struct {
	horizon          horizon       // the most lenient
	lateness         time.Duration // the longest
	longestIdle      time.Duration // the longest IdleAfter
	advancesWhenIdle bool          // some input has AdvanceWhenIdle
}

func (r timeRules) with(other timeRules) timeRules {
	return timeRules{
		horizon: r.horizon.widened(other.horizon), lateness: max(r.lateness, other.lateness),
		longestIdle: max(r.longestIdle, other.longestIdle), advancesWhenIdle: r.advancesWhenIdle || other.advancesWhenIdle,
	}
}

// timing is a set of the kinds of time that a stream's messages have.
type timing uint8

const (
	arrivalTime timing = 1 << iota
	eventTime
)

// batching is a set of what has become of the batches in a stream.
type batching uint8

const (
	wholeBatches batching = 1 << iota
	splitBatches          // what comes of them is as old as their oldest value
)

// callTracing says how well a stream's messages can be traced to the calls of a service.
type callTracing uint8

const (
	noCalls      callTracing = iota
	ownCalls                 // each is meant for all the calls that it came of
	batchedCalls             // as long as it stays whole
	mixedCalls               // a batch has been taken apart, and whose each part is, is lost
)

// Merge returns a stream of the values of all its inputs, which interleave in
// no set order. It is only wiring, and adds no stage.
func Merge[T any](ins ...Stream[T]) Stream[T] {
	var merged Stream[T]
	for _, in := range ins {
		if merged.join(in.origin) {
			merged.feeds = append(merged.feeds, in.feeds...)
		}
	}
	return merged
}

// Late returns the values that a window, a join, a lookup or a stage with [EventTTL] found late, given the stream that it returned. They
// then count as done, and not as dropped. T is the type of its input, or of either of its two:
//
//	late := flow.Late[Click](counts)
//
// It is only wiring, and adds no stage. The stream is in arrival time.
func Late[T, U any](of Stream[U]) Stream[T] {
	late := Stream[T]{origin: of.origin}
	late.timing, late.inSequence, late.partitioned = arrivalTime, false, false
	for _, feed := range of.late {
		if typed, ok := feed.(engine.Feed[T]); ok {
			late.feeds = append(late.feeds, typed)
		}
	}
	if late.feeds == nil && len(of.feeds) > 0 {
		of.problem("has no late values of type %v; give flow.Late the stream that a window, a join, a lookup or a stage with EventTTL returned, and the type of its input", reflect.TypeFor[T]())
	}
	return late
}

// join adds another input, and reports whether it belongs to the same flow.
func (o *origin) join(other origin) bool {
	if o.flow == nil {
		o.flow, o.idleAfter, o.partitioned = other.flow, other.idleAfter, other.partitioned
		o.timeRules = other.timeRules
	}
	switch {
	case other.flow == nil:
		o.problems = append(o.problems, "reads a zero Stream; take each stream from a source or an operator")
	case other.flow != o.flow:
		o.problems = append(o.problems, "reads a stream of flow \""+other.flow.Name()+"\"; streams cannot cross flows")
	default:
		if o.idleAfter > 0 && other.idleAfter > 0 {
			o.idleAfter = max(o.idleAfter, other.idleAfter)
		} else {
			o.idleAfter = 0
		}
		o.timeRules = o.with(other.timeRules)
		o.timing |= other.timing
		o.batching |= other.batching
		o.labelled = o.labelled || other.labelled
		o.partitioned = o.partitioned && other.partitioned
		o.calls = max(o.calls, other.calls)
		o.queueing = append(o.queueing, other.queueing...)
		o.problems = append(o.problems, other.problems...)
		return true
	}
	return false
}

func (o *origin) durable() bool { return o.flow.graph.Durable != nil }

// problem records what is wrong with the stage that has just made s.
func (s Stream[T]) problem(format string, args ...any) {
	if s.flow != nil {
		s.flow.graph.Problem(s.stage(), format, args...)
	}
}

// stage returns the stage that has just made s, which must belong to a flow.
func (s Stream[T]) stage() *graph.Stage { return s.feeds[0].From }
