// Package nats reads and writes NATS JetStream: exactly once in a [flow.Durable] flow, and at least once in any other.
// It uses the streams that there are, whatever their names, and changes none.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Config says where to read or write.
type Config struct {
	// URL may list several servers, with commas between.
	URL string
	// Subject may have wildcards, and must lie within one stream. No one but a sink may publish to its own.
	Subject string
	// Options are given to each connection, for TLS, credentials and the like.
	Options []nats.Option
	// Timeout is how long the server may be silent before it is asked again, or a source fails to start. The default is 30 s.
	Timeout time.Duration

	// StopAtEnd has a source end with the messages that there were when it started.
	StopAtEnd bool
	// BornAtMessageTime counts a message's delay from when its stream stored it.
	BornAtMessageTime bool
	// AllowLoss goes on from the earliest message if those at a source's position have been deleted.
	AllowLoss bool

	// DeadLetters is the subject, within a sink's own, for messages that are too large. Without one, such a message stops the job.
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

// Sink ends a stream in JetStream. Readers see the messages of a checkpoint as they are stored, and none twice.
func Sink(in flow.Stream[Message], name string, c Config, opts ...flow.Option) {
	flow.CommitTo(in, name, c.Committer, opts...)
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, remote.DefaultTimeout) }

// connection leads to the stream that has a subject. It does not reconnect: whoever has an error makes a new one.
type connection struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

func (c Config) connect(ctx context.Context) (_ *connection, err error) {
	if c.URL == "" || c.Subject == "" || c.Timeout < 0 {
		return nil, remote.Refuse(errors.New("a nats.Config takes a URL, a Subject, and no negative Timeout"))
	}
	to := new(connection)
	if to.conn, err = nats.Connect(c.URL, append(slices.Clip(c.Options), nats.NoReconnect())...); err != nil {
		return nil, refuseIfLasting(err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	var name string
	if to.js, err = jetstream.New(to.conn, jetstream.WithDefaultTimeout(c.timeout())); err == nil {
		name, err = to.js.StreamNameBySubject(ctx, c.Subject)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = remote.Refuse(fmt.Errorf("no stream has the subject %q", c.Subject))
	}
	if err == nil {
		to.stream, err = to.js.Stream(ctx, name)
	}
	if err != nil {
		err = to.explain(err)
		to.close()
		return nil, err
	}
	// That sends reads to the leader. A replica may not have the latest message.
	to.stream.CachedInfo().Config.AllowDirect = false
	return to, nil
}

// explain looks for a violation of permissions, of which a request learns only by getting no answer.
func (c *connection) explain(err error) error {
	if last := c.conn.LastError(); err != nil && errors.Is(last, nats.ErrPermissionViolation) {
		err = last
	}
	return refuseIfLasting(err)
}

// close takes a nil connection.
func (c *connection) close() {
	if c != nil {
		c.conn.Close()
	}
}

func refuseIfLasting(err error) error {
	lasting := []error{nats.ErrAuthorization, nats.ErrPermissionViolation, jetstream.ErrJetStreamNotEnabledForAccount, jetstream.ErrInvalidSubject, nats.ErrBadSubject}
	if remote.IsBadCertificate(err) || slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) }) {
		return remote.Refuse(err)
	}
	return err
}

// within reports whether a subject, which may have no wildcards, is one of a filter's.
func within(subject, filter string) bool {
	tokens, wanted := strings.Split(subject, "."), strings.Split(filter, ".")
	for i, token := range tokens {
		if token == "" || token == "*" || token == ">" || strings.ContainsAny(token, " \t\r\n") {
			return false
		}
		if i >= len(wanted) && wanted[len(wanted)-1] != ">" || i < len(wanted) && wanted[i] != token && wanted[i] != "*" && wanted[i] != ">" {
			return false
		}
	}
	return len(tokens) >= len(wanted)
}
