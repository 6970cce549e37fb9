package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// JetStream has no transactions. So each message says how far its commit has come,
// and is stored only right after the one before. A commit that is cut short is finished from there.

const markerHeader = "Actord-Marker"

// stamp is the content of a marker's header.
type stamp struct {
	after, marker flow.Marker
	// The message is of a value, which is one of so many, and is a part of that, from 1, of so many.
	value, values, part, parts int
}

func (s stamp) String() string {
	return fmt.Sprintf("%s %d:%x %d:%x %d/%d %d/%d",
		s.marker.Lineage, s.marker.Checkpoint, s.marker.Checksum, s.after.Checkpoint, s.after.Checksum, s.value, s.values, s.part, s.parts)
}

func parseStamp(text string) (s stamp, err error) {
	_, err = fmt.Sscanf(text, "%s %d:%x %d:%x %d/%d %d/%d",
		&s.marker.Lineage, &s.marker.Checkpoint, &s.marker.Checksum, &s.after.Checkpoint, &s.after.Checksum, &s.value, &s.values, &s.part, &s.parts)
	if s.after.Checkpoint > 0 {
		s.after.Lineage = s.marker.Lineage
	}
	return s, err
}

func (s stamp) endsCommit() bool { return s.value == s.values && s.part == s.parts }

// committed returns the marker of the last commit that is whole.
func (s stamp) committed() flow.Marker {
	if s.endsCommit() {
		return s.marker
	}
	return s.after
}

// sink is the flow.Committer of a Config.
type sink struct {
	Config
	durable bool
	to      *connection
	// Of the subject's last message.
	last     stamp
	sequence uint64
}

// Committer is what [Sink] gives to [flow.CommitTo].
func (c Config) Committer(site flow.Site) flow.Committer[Message] {
	return &sink{Config: c, durable: site.Durable}
}

func (s *sink) String() string { return fmt.Sprintf("the NATS subject %q", s.Subject) }

func (s *sink) Prepare(ctx context.Context, m Message) (Message, error) {
	if m.Subject = cmp.Or(m.Subject, s.Subject); !within(m.Subject, s.Subject) {
		return m, fmt.Errorf("a message has the subject %.200q, which is not one of %q", m.Subject, s.Subject)
	}
	// One that has been read may have headers that were orders to the server.
	header, trace := maps.Clone(m.Header), remote.TraceHeaders(ctx)
	for key := range header {
		if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) {
			return m, fmt.Errorf("a message has a header with the name %.200q, which NATS does not allow", key)
		}
		if strings.HasPrefix(key, "Nats-") || key == markerHeader || trace != nil && key == remote.TraceState {
			delete(header, key)
		}
	}
	for key, value := range trace {
		if header == nil {
			header = nats.Header{}
		}
		header.Set(key, value)
	}
	return Message{Subject: m.Subject, Data: m.Data, Header: header}, nil
}

// attempt runs something that talks to the server, for as long as that makes progress.
func (s *sink) attempt(ctx context.Context, do func(context.Context, *remote.Patience) error) (err error) {
	if s.to == nil {
		if s.to, err = s.connect(ctx); err != nil {
			return err
		}
	}
	ctx, patience := remote.Wait(ctx, s.timeout())
	defer patience.Stop()
	if err = s.to.explain(remote.Explain(ctx, do(ctx, patience))); err != nil {
		_ = s.Close()
	}
	return err
}

func (s *sink) Marker(ctx context.Context) (flow.Marker, error) {
	err := s.attempt(ctx, func(ctx context.Context, _ *remote.Patience) error {
		s.last, s.sequence = stamp{}, 0
		last, err := s.to.stream.GetLastMsgForSubject(ctx, s.Subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if s.sequence = last.Sequence; last.Header.Get(markerHeader) != "" {
			if s.last, err = parseStamp(last.Header.Get(markerHeader)); err != nil {
				return remote.Refuse(fmt.Errorf("its last message has a header %s that cannot be read: %w", markerHeader, err))
			}
		}
		return nil
	})
	return s.last.committed(), err
}

func (s *sink) Fence(ctx context.Context) error {
	err := s.attempt(ctx, func(context.Context, *remote.Patience) error {
		switch config := s.to.stream.CachedInfo().Config; {
		case s.DeadLetters != "" && !within(s.DeadLetters, s.Subject):
			return remote.Refuse(fmt.Errorf("its DeadLetters, %q, must be one of its subjects", s.DeadLetters))
		case s.durable && config.Retention != jetstream.LimitsPolicy:
			return remote.Refuse(fmt.Errorf("stream %q removes messages as they are read, and so would lose the marker; "+
				"use one with limits, or give the sink flow.AtOnce", config.Name))
		case s.durable && !isAtLeast(s.to.conn.ConnectedServerVersion(), 2, 11) && !within(s.Subject, s.Subject):
			return remote.Refuse(errors.New("a subject with wildcards needs a server of version 2.11 or later"))
		}
		return nil
	})
	if err == nil && s.durable {
		_, err = s.Marker(ctx)
	}
	return err
}

func isAtLeast(version string, major, minor int) bool {
	var has [2]int
	_, _ = fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return slices.Compare(has[:], []int{major, minor}) >= 0
}

func (s *sink) Commit(ctx context.Context, c flow.Commit[Message]) error {
	return s.attempt(ctx, func(ctx context.Context, patience *remote.Patience) error {
		if s.last.committed() != c.After {
			return errors.New("another writer has been there")
		} else if !s.last.endsCommit() && s.last.marker != c.Marker {
			return remote.Refuse(fmt.Errorf("it has a part of a checkpoint %d that this state has not made; start from the newest state", s.last.marker.Checkpoint))
		}
		run, err := s.unsent(c)
		for len(run) > 0 && err == nil {
			var stored int
			stored, err = s.publish(ctx, run[:min(len(run), inFlight)])
			if run = run[stored:]; stored > 0 {
				patience.Progress()
			}
		}
		return err
	})
}

func (s *sink) Close() error {
	s.to.close()
	s.to = nil
	return nil
}
