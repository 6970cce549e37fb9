package nats

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// A stream with limits deletes a sink's last message in time, and the marker with it. So before each
// commit to such a stream, the sink notes its intent in a small stream that keeps one message for each sink.

const (
	intentStream   = "ACTORD_MARKERS"
	intentSubjects = "_ACTORD.markers."
	intentBytes    = 8 << 20 // some accounts insist on a limit

	keepingMarker = "keeping the marker beyond its stream's limits"
)

// intent says which commit was the last to begin.
type intent struct {
	After   flow.Marker `json:"after"`
	Marker  flow.Marker `json:"marker"`
	Created int64       `json:"created"` // the time of the sink's stream
	Floor   uint64      `json:"floor"`   // that stream's last sequence before the commit
}

// proves returns the marker of a subject that has no stamp left, given one that is known
// to have been committed. It returns the zero Marker if that cannot be told.
func (i intent) proves(known flow.Marker, state jetstream.StreamState) flow.Marker {
	switch {
	case i.Marker == known: // no later commit has begun
		return known
	case state.LastSeq == i.Floor, state.LastSeq > i.Floor && state.NumDeleted == 0 && !hasExpiredAfter(state, i.Floor):
		return i.After // whatever the last commit had stored would still be there
	}
	return flow.Marker{}
}

// expires reports whether the stream deletes messages that are the last of their subjects.
func (l *link) expires() bool {
	return l.config.MaxAge > 0 || l.config.MaxMsgs > 0 || l.config.MaxBytes > 0
}

func (s *sink) intentSubject() string {
	return fmt.Sprintf("%s%.16x", intentSubjects, sha256.Sum256([]byte(s.Subject)))
}

// prepareIntents makes the stream of intents if it is needed.
func (s *sink) prepareIntents(ctx context.Context) error {
	if !s.expires() || s.intents != untried {
		return nil
	}
	_, err := s.lookUp(ctx, intentStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = ask(ctx, s.link, func(ctx context.Context) (jetstream.Stream, error) {
			return s.js.CreateStream(ctx, jetstream.StreamConfig{
				Name: intentStream, Description: "The last commit of each of actord's sinks", Subjects: []string{intentSubjects + "*"},
				MaxMsgsPerSubject: 1, MaxBytes: intentBytes, Discard: jetstream.DiscardNew, Replicas: s.config.Replicas, Storage: s.config.Storage,
			})
		})
	}
	if err == nil || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		s.intents = kept
		return nil
	}
	return s.intentsFailed(err)
}

// intentsFailed follows a failure to use the stream of intents, and returns an error to be tried again. A sink that is not
// allowed that stream goes without, and says so. That is safe, since its job is refused if it ever starts and finds no marker.
func (s *sink) intentsFailed(err error) error {
	const maxStreams, noMemory, noStorage, subjectsOverlap = 10027, 10028, 10047, 10065
	s.intents = untried // someone may have deleted the stream
	err = s.explain(err)
	if !errors.Is(err, nats.ErrPermissionViolation) && !hasCode(err, maxStreams, noMemory, noStorage, subjectsOverlap) {
		return fmt.Errorf("stream %s: %w", intentStream, err)
	}
	s.intents = unavailable
	s.site.Trouble(keepingMarker, fmt.Errorf("it cannot use the stream %s, so the job cannot restart once its last message has expired: %w", intentStream, err))
	s.close() // the connection remembers a violation
	return fmt.Errorf("stream %s is not available", intentStream)
}

// readIntent returns the last intent for this subject of this stream, or the zero intent.
func (s *sink) readIntent(ctx context.Context) (intent, error) {
	stream, err := s.lookUp(ctx, intentStream)
	if err != nil {
		return intent{}, s.intentsFailed(err)
	}
	m, err := s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, s.intentSubject())
	})
	if err != nil {
		return intent{}, s.intentsFailed(err)
	}
	if m == nil {
		return intent{}, nil
	}
	var last intent
	if err := json.Unmarshal(m.Data, &last); err != nil {
		return intent{}, remote.Refuse(fmt.Errorf("the message of %s in stream %s cannot be read: %w", m.Subject, intentStream, err))
	}
	if last.Created != s.created.UnixNano() {
		return intent{}, nil
	}
	return last, nil
}

// provenMarker is [intent.proves] for the last intent. It reports whether there is one that another sink has noted.
func (s *sink) provenMarker(ctx context.Context, known flow.Marker) (_ flow.Marker, found bool, err error) {
	last, err := s.readIntent(ctx)
	if err != nil || last == (intent{}) || last == s.noted {
		return flow.Marker{}, false, err
	}
	state, err := s.state(ctx)
	return last.proves(known, state), true, err
}

// noteIntent precedes the first message of a commit. The tail must have just been read.
func (s *sink) noteIntent(ctx context.Context, c flow.Commit[Message]) error {
	if s.tail.gone && c.After != (flow.Marker{}) {
		// Memory cannot say whether another writer has been there.
		proven, found, err := s.provenMarker(ctx, c.After)
		if err != nil {
			return err
		}
		if found && proven != c.After {
			return remote.Refuse(errors.New("another writer has been there, with output that this state has not made. Start from the newest state"))
		}
	}
	// If an intent gets no answer, the same one is sent again, so that the sink knows it for its own.
	if s.noted.Marker != c.Marker {
		s.noted = intent{After: c.After, Marker: c.Marker, Created: s.created.UnixNano(), Floor: s.tail.floor}
	}
	data, err := json.Marshal(s.noted)
	if err != nil {
		return err
	}
	if _, err := s.publish(ctx, &nats.Msg{Subject: s.intentSubject(), Data: data}, 1); err != nil {
		return s.intentsFailed(err)
	}
	return nil
}

// RecoverMarker makes the sink a [flow.MarkerRecoverer].
func (s *sink) RecoverMarker(ctx context.Context, known flow.Marker, _ []flow.Marker) (marker flow.Marker, err error) {
	err = s.persist(ctx, func() error {
		if err := s.prepareIntents(ctx); err != nil || s.intents != kept {
			return err
		}
		var err error
		marker, _, err = s.provenMarker(ctx, known)
		return err
	})
	if err != nil {
		return flow.Marker{}, err
	}
	if s.tail.last == (stamp{}) {
		s.tail.last = stamp{marker: marker}
	}
	return marker, nil
}
