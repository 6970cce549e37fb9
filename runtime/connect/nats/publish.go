package nats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream has no transactions. So each message of a durable sink bears a stamp, and is stored only if the subject's
// last message is still the one that the sink knows of. A commit that is cut short is finished from its last stamp.
//
// The condition names a sequence, which is known only from the answer to the message before. So one message is
// under way at a time, or one atomic batch. There is no safe way to have more:
//
//   - Without a condition, a change of leader drops some messages and stores later ones.
//   - Nats-Expected-Last-Msg-Id fails whenever another subject's message comes between, and a replicated
//     stream takes that failure for an error of its disk, and stops.
//   - A sequence that is foretold can be taken by someone else's message, and the next is then stored after a hole.
//
// No message has a Nats-Msg-Id. The condition keeps out repeats for ever, and not for a window; and
// some servers remember the ID of a message that they refused, and then drop it as a duplicate.

const (
	// maxRun is the most messages that are sent before an answer is awaited. It is a server's default limit for a batch.
	maxRun = 1000
	// maxRunBytes bounds their size, unless there is only one.
	maxRunBytes = 4 << 20

	batchTooLarge jetstream.ErrorCode = 10199
)

// firstOf returns as many of the first messages as may be sent together.
func firstOf(messages []stamped, most int) []stamped {
	size := 0
	for i, m := range messages {
		size += m.size()
		if i == most || i > 0 && size > maxRunBytes {
			return messages[:i]
		}
	}
	return messages
}

// publishAfter stores all of the messages or none, provided that the subject's last is at a sequence.
// It returns the sequence of the last of them. More than one needs a stream with AllowAtomicPublish.
func (l *link) publishAfter(ctx context.Context, sequence uint64, run []stamped) (uint64, error) {
	var batch string
	if len(run) > 1 {
		batch = rand.Text()
	}
	var message *nats.Msg
	for i, m := range run {
		if message != nil {
			if err := l.conn.PublishMsg(message); err != nil {
				return 0, err
			}
		}
		message = &nats.Msg{Subject: m.Subject, Data: m.Data, Header: make(nats.Header, len(m.Header)+4)}
		maps.Copy(message.Header, m.Header)
		message.Header.Set(markerHeader, m.stamp.String())
		if i == 0 {
			message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(sequence, 10))
		}
		if i == 0 && m.Subject != l.Subject {
			message.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, l.Subject)
		}
		if batch != "" {
			message.Header.Set("Nats-Batch-Id", batch)
			message.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
	}
	if batch != "" {
		message.Header.Set("Nats-Batch-Commit", "1")
	}
	return l.publish(ctx, message, len(run))
}

// answer is a stream's, to a message or to a batch.
type answer struct {
	Error     *jetstream.APIError `json:"error"`
	Sequence  uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Count     int                 `json:"count"`
}

var errDuplicate = errors.New("the server took a message for a duplicate, and did not store it")

// check fails unless the answer says that so many messages were stored.
func (a answer) check(count int) error {
	switch {
	case a.Error != nil:
		return a.Error
	case a.Duplicate:
		return errDuplicate
	case a.Sequence == 0 || max(a.Count, 1) != count:
		return fmt.Errorf("the server's answer to %d messages is for %d, at sequence %d", count, a.Count, a.Sequence)
	}
	return nil
}

// publish sends a message, which is the last of so many in its batch, and returns its sequence.
func (l *link) publish(ctx context.Context, message *nats.Msg, count int) (uint64, error) {
	return ask(ctx, l, func(ctx context.Context) (uint64, error) {
		reply, err := l.conn.RequestMsgWithContext(ctx, message)
		if err != nil {
			return 0, err
		}
		var a answer
		if err := json.Unmarshal(reply.Data, &a); err != nil {
			return 0, fmt.Errorf("the answer to a message for %.200q is not a stream's, but %.80q", message.Subject, reply.Data)
		}
		return a.Sequence, a.check(count)
	})
}

// publishAtOnce sends messages with no stamp and no condition, and returns how many of the first are known to be stored.
func (l *link) publishAtOnce(ctx context.Context, run []stamped) (stored int, err error) {
	answers := make([]jetstream.PubAckFuture, len(run))
	for i, m := range run {
		answers[i], err = l.js.PublishMsgAsync(&nats.Msg{Subject: m.Subject, Data: m.Data, Header: m.Header}, jetstream.WithRetryAttempts(0))
		if err != nil {
			return 0, err
		}
	}
	return ask(ctx, l, func(ctx context.Context) (int, error) {
		for i, a := range answers {
			select {
			case ack := <-a.Ok():
				if ack.Duplicate {
					return i, errDuplicate
				}
			case err := <-a.Err():
				return i, err
			case <-ctx.Done():
				return i, ctx.Err()
			}
		}
		return len(answers), nil
	})
}
