package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// maxSession is the most values that one session keeps.
const maxSession = 1 << 20

var errLongSession = fmt.Errorf("a session has %d values, which is the limit; shorten its gap, or use flow.Tumbling", maxSession)

// sessionWindows is one replica of a session window. It keeps values, not their
// fold, since a value can join two sessions and two folds cannot be joined.
type sessionWindows[K comparable, T, A any] struct {
	clock    *stageClock
	gap      time.Duration
	key      func(T) K
	fold     func(A, T) A
	sessions *window.Sessions[K, T]
	out      outlet[Pane[K, A]]
}

func newSessionWindows[K comparable, T, A any](clock *stageClock, gap time.Duration,
	key func(T) K, fold func(A, T) A) *sessionWindows[K, T, A] {
	return &sessionWindows[K, T, A]{clock: clock, gap: gap, key: key, fold: fold, sessions: window.NewSessions[K, T](gap, clock.durable)}
}

func (s *sessionWindows[K, T, A]) Value(t *engine.Train, v T, _ func(Pane[K, A])) error {
	switch at, watermark := s.clock.read(t); {
	case at < watermark:
		return message.Late
	case s.sessions.Len() >= maxHeld:
		return errTooMuchHeld
	case !s.sessions.Add(s.key(v), window.Event[T]{At: at, Value: v, Ticket: t.Current.Ticket}, maxSession):
		return errLongSession
	}
	hold(t.Current.Ticket)
	return nil
}

func (s *sessionWindows[K, T, A]) Next() (int64, bool) { return s.sessions.Next() }

func (s *sessionWindows[K, T, A]) Release(t *engine.Train, emit func(Pane[K, A])) error {
	key, span, events := s.sessions.Pop()
	var inputs makers
	for _, e := range events {
		inputs.add(e.Ticket)
	}
	pane := Pane[K, A]{Key: key, Start: unixTime(span.Start), End: unixTime(span.End)}
	err := guarded(func() {
		for _, e := range events {
			if pane.Value = s.fold(pane.Value, e.Value); !t.GoesOn() {
				return
			}
		}
	})
	if err != nil {
		inputs.letGo(err)
		return err
	}
	sendFor(key, &s.out, t, s.clock.header(t, span.End, span.End-1), inputs, emit, pane)
	return nil
}

func (s *sessionWindows[K, T, A]) State() *state.Kept {
	return &state.Kept{
		Kind: fmt.Sprintf("a Window of Session(%v)", s.gap), Books: []state.AnyBook{&s.sessions.Book},
		Loaded: func(time.Duration) { s.sessions.Restored() },
	}
}
