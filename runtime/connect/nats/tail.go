package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// maxStrangers is how many messages with no stamp a sink reads past, in search of its own last.
const maxStrangers = 1000

// tail is what a durable sink knows of the end of its subject.
type tail struct {
	created  time.Time // the stream's
	last     stamp     // of the last message that had one
	gone     bool      // the stream has no message with a stamp, so last is from memory
	sequence uint64    // of the subject's last message, or 0
	floor    uint64    // a sequence that the stream had reached before the sink's latest message was sent
	stale    bool      // it must be read again before it is used
	inDoubt  bool      // the latest message may have been stored, though no answer said so
}

// readTail brings the tail up to date.
func (s *sink) readTail(ctx context.Context) error {
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	known := s.tail
	if !known.created.Equal(s.created) {
		known = tail{}
	}
	if state.LastSeq < known.floor {
		if s.isSettling() {
			return fmt.Errorf("the leader of stream %q has yet to reach sequence %d", s.config.Name, known.floor)
		}
		known = tail{}
	}
	newest, err := s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.stream.GetLastMsgForSubject(ctx, s.Subject)
	})
	if err != nil {
		return err
	}
	next := tail{created: s.created, last: known.last, gone: true, floor: state.LastSeq}
	found := newest
	if newest != nil {
		next.sequence = newest.Sequence
		if !hasStamp(newest) {
			if found, err = s.findStamp(ctx, known.sequence, newest.Sequence); err != nil {
				return err
			}
		}
	}
	switch {
	case found != nil:
		next.gone = false
		if next.last, err = parseStamp(found.Header.Get(markerHeader)); err != nil {
			return remote.Refuse(fmt.Errorf("its message %d has a header %s that cannot be read: %w", found.Sequence, markerHeader, err))
		}
	case known.inDoubt:
		// The state is asked for again, since it must show whatever was deleted before the search.
		if state, err = s.state(ctx); err != nil {
			return err
		}
		if hasExpiredAfter(state, known.floor) {
			return remote.Refuse(errors.New("a message got no answer, and retention has since deleted the means to tell whether it was stored; " +
				"have the stream keep messages for longer"))
		}
	}
	s.tail = next
	return nil
}

func hasStamp(m *jetstream.RawStreamMsg) bool { return m.Header.Get(markerHeader) != "" }

// hasExpiredAfter reports whether a stream's limits have deleted anything that it stored after a sequence.
func hasExpiredAfter(state jetstream.StreamState, sequence uint64) bool {
	return state.FirstSeq > sequence+1
}

// findStamp returns the last message with a stamp after one sequence and up to another, or nil. It is needed when
// someone else has published to the subject. A stream can only be read forwards, so it reads ever longer spans from the end.
func (s *sink) findStamp(ctx context.Context, after, through uint64) (*jetstream.RawStreamMsg, error) {
	strangers := 0
	for span := uint64(8); through > after; span *= 2 {
		from := through - min(span, through-after)
		var found *jetstream.RawStreamMsg
		for passed := from; passed < through; {
			m, err := s.messageFrom(ctx, passed+1)
			if err != nil {
				return nil, err
			}
			if m == nil || m.Sequence > through {
				break
			}
			passed = m.Sequence
			if hasStamp(m) {
				found = m
			} else {
				strangers++
			}
			if strangers > maxStrangers && found == nil {
				return nil, s.giveUpSearch()
			}
		}
		if found != nil {
			return found, nil
		}
		through = from
	}
	return nil, nil
}

// giveUpSearch returns nil for a sink that has written nothing: its subject has a history, and no marker.
func (s *sink) giveUpSearch() error {
	if s.tail.last == (stamp{}) && !s.tail.inDoubt {
		return nil
	}
	return remote.Refuse(fmt.Errorf("others have published over %d messages to it since the sink's last; give the sink a subject of its own", maxStrangers))
}
