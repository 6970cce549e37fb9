// Package nats reads and writes NATS JetStream: exactly once in a [flow.Durable] flow, and at least once in any other.
// It uses the streams that there are, whatever their names, and changes the settings of none.
package nats

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Config says where to read or write.
type Config struct {
	// URL may list several servers, with commas between.
	URL string
	// Subject may have wildcards, and must lie within one stream. Others should not publish to a sink's own.
	Subject string
	// Options are given to each connection, for TLS, credentials and the like.
	Options []nats.Option
	// Timeout is the longest wait for an answer, and how long a source tries to start before it fails. The default is 30 s.
	Timeout time.Duration

	// StopAtEnd has a source end with the messages that there were when it started.
	StopAtEnd bool
	// BornAtMessageTime counts a message's delay from when its stream stored it.
	BornAtMessageTime bool
	// AllowLoss has a source pass over messages that were deleted before it read them. Without it, the job fails.
	AllowLoss bool

	// DeadLetters is the subject, within a sink's own, for messages that NATS cannot store. Without one, such a message stops the job.
	DeadLetters string
}

// Message is one of a stream's. A sink ignores its Time and Sequence.
type Message struct {
	// Subject, if it is empty, is that of the sink's Config.
	Subject  string
	Data     []byte
	Header   nats.Header
	Time     time.Time
	Sequence uint64
}

// Source adds a source of a subject's messages, in the order of their stream. In a flow that is not durable it starts at the earliest.
func Source(f *flow.Flow, name string, c Config, opts ...flow.Option) flow.Stream[Message] {
	return flow.FromLog(f, name, c.Log, opts...)
}

// Sink ends a stream in JetStream. Readers see the messages of a checkpoint as they are stored, in order, and none twice.
//
// In a durable flow it sends up to 1,000 messages at a time if the stream has AllowAtomicPublish, and otherwise one.
func Sink(in flow.Stream[Message], name string, c Config, opts ...flow.Option) {
	flow.CommitTo(in, name, c.Committer, opts...)
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, remote.DefaultTimeout) }

func (c Config) validate() error {
	if c.URL == "" || c.Subject == "" || c.Timeout < 0 {
		return errors.New("a nats.Config takes a URL, a Subject, and no negative Timeout")
	}
	if !isFilter(c.Subject) {
		return fmt.Errorf("%.200q is not a subject that NATS allows", c.Subject)
	}
	return nil
}
