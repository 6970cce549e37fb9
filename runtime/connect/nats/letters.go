package nats

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"net/http"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// This file turns the values of a commit into messages that the server will take. Its limits are
// applied here, since it answers some breaches only by closing the connection.

const (
	// ownHeaders is room for those that a sink adds, besides its subject.
	ownHeaders = 400
	// maxSubject leaves room for the rest of a line of the protocol, which a server limits to 4,096 bytes.
	maxSubject = 4000
	// maxRecord is the most that a stream stores in one message, whatever max_payload allows.
	maxRecord = 32 << 20
	// headersHeader says how many bytes at the start of a dead letter's data are the message's headers.
	headersHeader = "Actord-Headers"
)

func (m Message) size() int { return len(m.Subject) + len(m.Data) + m.headerSize() }

func (m Message) headerSize() (size int) {
	for key, values := range m.Header {
		for _, value := range values {
			size += len(key) + len(value) + len(": \r\n")
		}
	}
	return size
}

// limits are those of one stream, for one sink.
type limits struct {
	Config
	size int // of a message, with all its headers
}

func (l *link) limits() limits {
	size := min(l.conn.MaxPayload(), maxRecord)
	for _, own := range []int64{int64(l.config.MaxMsgSize), l.config.MaxBytes} {
		if own > 0 {
			size = min(size, own)
		}
	}
	return limits{Config: l.Config, size: int(size)}
}

func (l limits) room() int       { return l.size - ownHeaders - len(l.Subject) }
func (l limits) headerRoom() int { return math.MaxUint16 - ownHeaders - len(l.Subject) }

// flaw says why a message cannot be stored, or returns "".
func (l limits) flaw(m Message) string {
	switch {
	case !isLiteral(m.Subject):
		return "its subject is not one that NATS allows"
	case len(m.Subject) > maxSubject:
		return fmt.Sprintf("its subject takes %d bytes, and the limit is %d", len(m.Subject), maxSubject)
	case m.size() > l.room():
		return fmt.Sprintf("it is too large: it takes %d bytes, and a limit of %d leaves room for %d", m.size(), l.size, l.room())
	case m.headerSize() > l.headerRoom():
		return fmt.Sprintf("its headers take %d bytes, and there is room for %d", m.headerSize(), l.headerRoom())
	}
	return ""
}

// messagesOf returns a value itself, or the parts of its dead letter.
func (l limits) messagesOf(m Message) ([]Message, error) {
	cause := l.flaw(m)
	if cause == "" {
		return []Message{m}, nil
	}
	if l.DeadLetters == "" {
		return nil, remote.Refuse(fmt.Errorf("a message for %.200q: %s; to set such messages aside, give the nats.Config DeadLetters", m.Subject, cause))
	}
	letter := Message{Subject: l.DeadLetters, Data: m.Data, Header: nats.Header(http.Header(m.Header).Clone())}
	if letter.Header == nil {
		letter.Header = nats.Header{}
	}
	letter.Header.Set(remote.ToHeader, m.Subject)
	if letter.size()-len(m.Data) > min(l.room(), l.headerRoom())/2 {
		letter = withHeadersInData(letter)
	}
	letter.Header.Add(remote.ErrorHeader, cause)

	const ofPart = 40
	room := l.room() - (letter.size() - len(letter.Data)) - ofPart
	if room < 1 {
		return nil, remote.Refuse(fmt.Errorf("a limit of %d bytes leaves no room for a dead letter", l.size))
	}
	var parts []Message
	for part, data := range remote.Parts(letter.Data, room) {
		header := maps.Clone(letter.Header)
		if part != "" {
			header.Set(remote.PartHeader, part)
		}
		parts = append(parts, Message{Subject: letter.Subject, Data: data, Header: header})
	}
	return parts, nil
}

// withHeadersInData moves a letter's headers to the start of its data, which can be cut into parts.
func withHeadersInData(letter Message) Message {
	var data bytes.Buffer
	_ = http.Header(letter.Header).Write(&data) // a buffer does not fail
	header := nats.Header{headersHeader: {strconv.Itoa(data.Len())}}
	data.Write(letter.Data)
	return Message{Subject: letter.Subject, Data: data.Bytes(), Header: header}
}

type stamped struct {
	Message
	stamp stamp
}

// unsent returns the messages of a commit that follow a stamp, which is zero if none has been stored.
func (l limits) unsent(c flow.Commit[Message], stored stamp) ([]stamped, error) {
	from := stored.value
	if stored.part < stored.parts {
		from--
	}
	run := make([]stamped, 0, max(len(c.Values)-from, 0))
	for i := from; i < len(c.Values); i++ {
		messages, err := l.messagesOf(c.Values[i])
		if err != nil {
			return nil, err
		}
		for part, m := range messages {
			next := stamp{after: c.After, marker: c.Marker, value: i + 1, values: len(c.Values), part: part + 1, parts: len(messages)}
			// If the limits have changed, a letter is cut otherwise, and has to start again.
			isStored := next.value == stored.value && next.parts == stored.parts && next.part <= stored.part
			if !isStored {
				run = append(run, stamped{Message: m, stamp: next})
			}
		}
	}
	return run, nil
}
