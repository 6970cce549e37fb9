package flow

import (
	"fmt"
	"sync"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// Under Retry a call is all or nothing. Otherwise what a failed attempt had done would be done again by the next.

// maxAttemptOutput is the most values that one attempt may emit.
const maxAttemptOutput = 1 << 20

var errTooMuchOutput = Permanent(fmt.Errorf("one call emitted more than %d values, which is the limit under Retry, since they wait "+
	"in memory until it succeeds; emit fewer for each value, or give the stage Retry(0, 0)", maxAttemptOutput))

// heldOutput keeps what an attempt emits until it has succeeded.
type heldOutput[U any] struct {
	hold    func(U) // what the attempt emits through
	values  []U
	tooMuch bool
}

func newHeldOutput[U any]() *heldOutput[U] {
	h := new(heldOutput[U])
	h.hold = func(v U) {
		if len(h.values) == maxAttemptOutput {
			h.tooMuch = true
			return
		}
		h.values = append(h.values, v)
	}
	return h
}

// outcome returns the error of an attempt whose function has returned err.
func (h *heldOutput[U]) outcome(err error) error {
	if h.tooMuch {
		return errTooMuchOutput
	}
	return err
}

// release emits the values. That fails only if a function of the wiring below panics, such as that
// of a KeyBy. Some values have gone by then, so the call must not be made again.
func (h *heldOutput[U]) release(emit func(U)) (err error) {
	defer func() { err = Permanent(err) }()
	defer message.Recover(&err)
	for _, v := range h.values {
		emit(v)
	}
	return nil
}

// reset follows each attempt.
func (h *heldOutput[U]) reset() {
	const mostKept = 1024
	clear(h.values)
	h.values, h.tooMuch = h.values[:0], false
	if cap(h.values) > mostKept {
		h.values = nil
	}
}

// wholeAttempts has the function of a stage with Retry emit nothing when it fails. The result is safe for concurrent use.
func wholeAttempts[T, U any](stage *graph.Stage, value func(*engine.Train, T, func(U)) error) func(*engine.Train, T, func(U)) error {
	if stage.Retries == 0 {
		return value
	}
	spare := &sync.Pool{New: func() any { return newHeldOutput[U]() }}
	return func(t *engine.Train, v T, emit func(U)) error {
		output := spare.Get().(*heldOutput[U])
		defer spare.Put(output)
		defer output.reset()
		if err := output.outcome(value(t, v, output.hold)); err != nil {
			return err
		}
		return output.release(emit)
	}
}

// attempts undoes the failed calls of one replica of a keyed stage. It is nil if the stage has no Retry.
type attempts[S, U any] struct {
	stage    *engine.Stage
	snapshot *codec.Snapshot[S]
	output   *heldOutput[U]
	// undone says that the last call has left no trace in the state.
	undone bool
}

// newAttempts is told whether the stage's function can change what an S refers to. The type must then have passed checkUndo.
func newAttempts[S, U any](stage *graph.Stage, running *engine.Stage, deep bool) *attempts[S, U] {
	if stage.Retries == 0 {
		return nil
	}
	a := &attempts[S, U]{stage: running, snapshot: new(codec.Snapshot[S]), output: newHeldOutput[U]()}
	if deep {
		a.snapshot, _ = codec.NewSnapshot[S]()
	}
	return a
}

// checkUndo refuses Retry on the stage that has just made out, if its state cannot be copied.
func checkUndo[S, U any](out Stream[U]) {
	if out.stage().Retries == 0 {
		return
	}
	if _, err := codec.NewSnapshot[S](); err != nil {
		out.problem("has Retry, and cannot copy its state to undo a failed attempt: %v, or give the stage Retry(0, 0)", err)
	}
}

// run makes a call that may change kept. If that fails, panics or ends its goroutine, kept is as it was and nothing is emitted.
func (a *attempts[S, U]) run(kept *S, emit func(U), call func(emit func(U)) error) error {
	if a == nil {
		return call(emit)
	}
	defer a.output.reset()
	if err := a.try(kept, call); err != nil {
		return err
	}
	return a.output.release(emit)
}

func (a *attempts[S, U]) try(kept *S, call func(emit func(U)) error) error {
	a.undone = true
	defer a.snapshot.Release()
	if err := a.snapshot.Take(kept); err != nil {
		return Permanent(err)
	}
	defer func() {
		if !a.undone {
			return
		}
		if err := a.snapshot.Restore(); err != nil { // the state is in pieces, and no checkpoint may hold it
			a.stage.Fail(err)
		}
	}()
	err := a.output.outcome(call(a.output.hold))
	a.undone = err != nil
	return err
}

// undidLast reports whether the last call has left no trace in the state.
func (a *attempts[S, U]) undidLast() bool { return a != nil && a.undone }
