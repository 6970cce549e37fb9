package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// maxHeld is the most panes or values that one replica of a window or join holds.
const maxHeld = 1 << 24

var errTooMuchHeld = fmt.Errorf("it holds %d panes or values, which is the limit; "+
	"shorten its windows, raise Parallel, or give a silent input IdleAfter", maxHeld)

// timeKeeper is the logic of a replica that holds things until their time has come.
type timeKeeper[T, U any] interface {
	Value(t *engine.Train, v T, emit func(U)) error
	// Next returns the watermark at which the first thing held falls due.
	Next() (due int64, ok bool)
	// Release acts on that thing, and removes it even if it fails.
	Release(t *engine.Train, emit func(U)) error
	State() *state.Kept
}

// absorber is a timeKeeper with a short cut in event time; see engine.Handler.Absorb.
type absorber[T any] interface {
	Absorb(h *message.Header, v T) bool
}

// follower is a timeKeeper that has more to do at the end of each train.
type follower[U any] interface {
	Follow(t *engine.Train, emit func(U)) error
}

// debtor is a timeKeeper that can hold things from which, by themselves, no output will come.
type debtor interface {
	// OwesOutput reports whether it holds any from which some will.
	OwesOutput() bool
}

// addTimeKeeper adds a keyed stage that goes by event time or by arrival, as its
// input does. An output's time may be up to lag before the watermark that releases it.
func addTimeKeeper[T, U any](in Stream[T], keys keying[T], spec stageSpec, lag time.Duration,
	newKeeper func(*stageClock) timeKeeper[T, U]) Stream[U] {
	var stage *graph.Stage
	out := timeStage(in, addCode(in, keys, spec, func(running *engine.Stage) func() engine.Handler[T, U] {
		return func() engine.Handler[T, U] {
			clock := newStageClock(in.origin)
			clock.stage, clock.running = stage, running
			return keepingTime(clock, newKeeper(clock), lag)
		}
	}))
	if out.flow != nil {
		stage = out.stage()
		out.late = []any{engine.Feed[T]{Edge: graph.Edge{From: out.stage(), Port: graph.LatePort}}}
	}
	return out
}

// keepingTime returns the handler of one replica.
func keepingTime[T, U any](clock *stageClock, keeper timeKeeper[T, U], lag time.Duration) engine.Handler[T, U] {
	follower, _ := keeper.(follower[U])
	debtor, _ := keeper.(debtor)
	handler := engine.Handler[T, U]{Value: keeper.Value, State: clock.keep(keeper.State())}
	handler.Advance = func(t *engine.Train, emit func(U)) error {
		clock.advance(t)
		due, holding := keeper.Next()
		for n := 0; holding && clock.releases(t, due, n); n++ {
			if err := keeper.Release(t, emit); err != nil {
				return err
			}
			due, holding = keeper.Next()
		}
		clock.owesNothing = debtor != nil && !debtor.OwesOutput()
		clock.passOn(t, due, holding, lag)
		if follower != nil {
			return follower.Follow(t, emit)
		}
		return nil
	}
	if a, ok := keeper.(absorber[T]); ok && clock.event {
		handler.Absorb(a.Absorb)
	}
	return handler
}

// timeStage finishes adding a stage that goes by the time of in, and returns out.
func timeStage[T, U any](in Stream[T], out Stream[U]) Stream[U] {
	if out.flow == nil {
		return out
	}
	out.stage().ByArrival = in.timing&eventTime == 0
	out.stage().KeepsTime = true
	out.stage().WakesAtStart = true // state that is restored needs its timer
	if in.timing == eventTime|arrivalTime {
		out.problem("reads one input in event time and another in arrival time; put flow.EventTime on all of them, or on none")
		out.timing = eventTime // said once is enough
	}
	return out
}
