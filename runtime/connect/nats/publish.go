package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

const (
	// inFlight is how many messages are sent before their answers are awaited.
	inFlight = 256
	// ownHeaders is room for those that a sink adds, besides its subject.
	ownHeaders = 400
)

type stamped struct {
	Message
	stamp stamp
}

func (m Message) size() int {
	size := len(m.Subject) + len(m.Data)
	for key, values := range m.Header {
		for _, value := range values {
			size += len(key) + len(value) + len(": \r\n")
		}
	}
	return size
}

// unsent returns the messages of a commit, or dead letters in their place, that the stream does not have.
func (s *sink) unsent(c flow.Commit[Message]) (run []stamped, err error) {
	limit := int(s.to.conn.MaxPayload())
	if own := int(s.to.stream.CachedInfo().Config.MaxMsgSize); own > 0 {
		limit = min(limit, own)
	}
	room := limit - ownHeaders - len(s.Subject)
	for i, m := range c.Values {
		messages := []Message{m}
		if m.size() > room {
			cause := fmt.Sprintf("it is too large: it takes %d bytes, and a limit of %d leaves room for %d", m.size(), limit, room)
			if s.DeadLetters == "" {
				return nil, remote.Refuse(fmt.Errorf("a message for %q: %s; to set such messages aside, give the nats.Config DeadLetters", m.Subject, cause))
			}
			if messages = s.letters(m, cause, room); messages == nil {
				return nil, remote.Refuse(fmt.Errorf("a limit of %d bytes leaves no room for a dead letter", limit))
			}
		}
		for part, m := range messages {
			next := stamp{c.After, c.Marker, i + 1, len(c.Values), part + 1, len(messages)}
			if s.last.endsCommit() || cmp.Or(cmp.Compare(next.value, s.last.value), cmp.Compare(next.part, s.last.part)) > 0 {
				run = append(run, stamped{m, next})
			}
		}
	}
	return run, nil
}

func (s *sink) letters(m Message, cause string, room int) (letters []Message) {
	letter := Message{Subject: s.DeadLetters, Header: maps.Clone(m.Header)}
	if letter.Header == nil || letter.size() > room/2 {
		letter.Header = nats.Header{}
	}
	letter.Header.Add(remote.ErrorHeader, cause)
	letter.Header.Set(remote.ToHeader, m.Subject)
	const ofPart = 40
	if room -= letter.size() + ofPart; room < 1 {
		return nil
	}
	for part, data := range remote.Parts(m.Data, room) {
		header := maps.Clone(letter.Header)
		if part != "" {
			header.Set(remote.PartHeader, part)
		}
		letters = append(letters, Message{Subject: letter.Subject, Data: data, Header: header})
	}
	return letters
}

// publish sends messages, and returns how many of the first were stored.
//
// The first must follow the subject's last. Each of the others must follow the
// one before it in the whole stream, since its sequence is not yet known. If a message of
// another subject comes between, the rest are refused, and that is no error.
func (s *sink) publish(ctx context.Context, run []stamped) (stored int, err error) {
	answers, previous := make([]jetstream.PubAckFuture, len(run)), ""
	for i, m := range run {
		message := &nats.Msg{Subject: m.Subject, Data: m.Data, Header: make(nats.Header, len(m.Header)+4)}
		if maps.Copy(message.Header, m.Header); s.durable {
			previous = s.chain(message.Header, m.stamp, previous)
		}
		if answers[i], err = s.to.js.PublishMsgAsync(message, jetstream.WithRetryAttempts(0)); err != nil {
			return 0, err
		}
	}
	closed := s.to.conn.StatusChanged(nats.CLOSED)
	defer s.to.conn.RemoveStatusListener(closed)
	for i := 0; i < len(answers) && !s.to.conn.IsClosed(); i++ {
		select {
		case ack := <-answers[i].Ok():
			if err != nil { // which the chain should make impossible
				return stored, fmt.Errorf("a message was stored after one that was not: %w", err)
			}
			if stored++; s.durable {
				s.last, s.sequence = run[i].stamp, ack.Sequence
			}
		case failure := <-answers[i].Err():
			err = cmp.Or(err, failure)
		case <-closed:
		case <-ctx.Done():
			return stored, ctx.Err()
		}
	}
	const wrongLastID = 10070
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == wrongLastID && stored > 0 {
		return stored, nil
	} else if err == nil && stored < len(run) {
		err = nats.ErrConnectionClosed
	}
	return stored, err
}

// chain gives a message its stamp and its condition, and returns its ID.
func (s *sink) chain(header nats.Header, own stamp, previous string) (id string) {
	id = fmt.Sprintf("%s-%d-%x-%d-%d-%x", own.marker.Lineage, own.marker.Checkpoint, own.marker.Checksum, own.value, own.part, crc32.ChecksumIEEE([]byte(s.Subject)))
	header.Set(markerHeader, own.String())
	if header.Set(jetstream.MsgIDHeader, id); previous != "" {
		header.Set(jetstream.ExpectedLastMsgIDHeader, previous)
		return id
	}
	if header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(s.sequence, 10)); !within(s.Subject, s.Subject) {
		header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, s.Subject)
	}
	return id
}
