package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// slowCommit is how long a commit may take, one message at a time, before the sink says how to speed it up.
const slowCommit = 10 * time.Second

// intentsState says whether a sink notes its intents.
type intentsState int

const (
	untried intentsState = iota
	kept
	unavailable
)

// sink is the flow.Committer of a Config. Its protocol is described in publish.go.
type sink struct {
	*link
	tail    tail
	intents intentsState
	noted   intent // the last that this sink has sent
	// Up to window messages are sent together. That doubles with each success, up to widest, and is 1
	// after a failure, so that a stream that is slow or nearly full still makes progress.
	window, widest int
}

// Committer is what [Sink] gives to [flow.CommitTo].
func (c Config) Committer(site flow.Site) flow.Committer[Message] {
	return &sink{link: newLink(c, site, "publishing to NATS"), tail: tail{stale: true}, window: 1, widest: maxRun}
}

func (s *sink) String() string { return fmt.Sprintf("the NATS subject %q", s.Subject) }

func (s *sink) Prepare(ctx context.Context, m Message) (Message, error) {
	m.Subject = cmp.Or(m.Subject, s.Subject)
	// A subject that is malformed can be a dead letter. One that is another's, or was never set, is a fault of the program.
	if !covers(s.Subject, m.Subject) || !isLiteral(m.Subject) && (s.DeadLetters == "" || m.Subject == s.Subject) {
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

func (s *sink) Marker(ctx context.Context) (flow.Marker, error) {
	err := s.persist(ctx, func() error { return s.readTail(ctx) })
	return s.tail.last.committed(), err
}

// Fence only checks the stream. The condition on each message is what shuts out another writer.
func (s *sink) Fence(ctx context.Context) error {
	s.tail.stale = true
	return s.persist(ctx, s.checkStream)
}

func (s *sink) checkStream() error {
	var problem string
	switch name := s.config.Name; {
	case s.DeadLetters != "" && (!isLiteral(s.DeadLetters) || !covers(s.Subject, s.DeadLetters)):
		problem = fmt.Sprintf("its DeadLetters, %q, must be one of its subjects", s.DeadLetters)
	case s.config.NoAck:
		problem = fmt.Sprintf("stream %q has NoAck, and so would never say what it has stored", name)
	case s.config.Sealed:
		problem = fmt.Sprintf("stream %q is sealed", name)
	case !s.site.Durable:
		return nil
	case s.config.Retention != jetstream.LimitsPolicy:
		problem = fmt.Sprintf("stream %q removes messages as they are read, and so would lose the marker; use one with limits, or give the sink flow.AtOnce", name)
	case s.conn.IsClosed(): // and so has no version
		return nats.ErrConnectionClosed
	case !isLiteral(s.Subject) && isBefore(s.conn.ConnectedServerVersion(), 2, 11):
		problem = "a subject with wildcards needs a server of version 2.11 or later"
	default:
		return nil
	}
	return remote.Refuse(errors.New(problem))
}

func isBefore(version string, major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has[:], []int{major, minor}) < 0
}

// Commit tries again by itself. The runtime's pauses grow until a commit is whole, which
// would be too slow for a large one that meets several changes of leader.
func (s *sink) Commit(ctx context.Context, c flow.Commit[Message]) error {
	if !s.site.Durable {
		return s.commitAtOnce(ctx, c)
	}
	var begun, overtaken bool
	err := s.persist(ctx, func() error {
		if err := s.prepareCommit(ctx); err != nil {
			return err
		}
		switch last := s.tail.last; {
		case begun && last.committed() == c.Marker: // only the answer was lost
			return nil
		case last.committed() != c.After:
			overtaken = true
			return nil
		case !last.endsCommit() && last.marker != c.Marker:
			return remote.Refuse(fmt.Errorf("it has a part of a checkpoint %d that this state has not made; start from the newest state", last.marker.Checkpoint))
		}
		begun = true
		return s.finish(ctx, c)
	})
	if overtaken {
		return errors.New("another writer has been there")
	}
	return err
}

func (s *sink) prepareCommit(ctx context.Context) error {
	if err := s.checkStream(); err != nil {
		return err
	}
	if err := s.prepareIntents(ctx); err != nil {
		return err
	}
	if s.tail.stale || s.expires() {
		return s.readTail(ctx)
	}
	return nil
}

// finish publishes what the stream does not have of a commit.
func (s *sink) finish(ctx context.Context, c flow.Commit[Message]) error {
	stored := s.tail.last
	if stored.endsCommit() {
		stored = stamp{}
	}
	unsent, err := s.limits().unsent(c, stored)
	if err != nil {
		return err
	}
	if stored == (stamp{}) && s.intents == kept {
		if err := s.noteIntent(ctx, c); err != nil {
			return err
		}
	}
	if !s.config.AllowAtomicPublish {
		defer s.adviseIfSlow()()
	}
	for len(unsent) > 0 {
		if !s.config.AllowAtomicPublish {
			s.window = 1
		}
		run := firstOf(unsent, s.window)
		sequence, err := s.publishAfter(ctx, s.tail.sequence, run)
		s.adjustWindow(len(run), err)
		if err != nil {
			_, refused := errors.AsType[*jetstream.APIError](err)
			s.tail.stale, s.tail.inDoubt = true, !refused
			return err
		}
		s.tail = tail{created: s.created, last: run[len(run)-1].stamp, sequence: sequence, floor: sequence}
		s.progress()
		unsent = unsent[len(run):]
	}
	return nil
}

// adviseIfSlow shows trouble if the function that it returns is not called soon.
func (s *sink) adviseIfSlow() (done func()) {
	const what = "publishing one message at a time"
	advice := fmt.Errorf("a commit has taken over %v; to send many messages at once, set AllowAtomicPublish on stream %q (NATS 2.12 or later)", slowCommit, s.config.Name)
	shown := make(chan struct{})
	timer := time.AfterFunc(slowCommit, func() {
		s.site.Trouble(what, advice)
		close(shown)
	})
	return func() {
		if !timer.Stop() {
			<-shown
			s.site.Trouble(what, nil)
		}
	}
}

func (s *sink) adjustWindow(sent int, err error) {
	switch {
	case err == nil:
		s.window = min(2*s.window, s.widest)
	case hasCode(err, batchTooLarge):
		s.window, s.widest = 1, max(sent/2, 1)
	default:
		s.window = 1
	}
}

// commitAtOnce repeats, after a failure, only the messages that got no answer.
func (s *sink) commitAtOnce(ctx context.Context, c flow.Commit[Message]) error {
	var stored stamp
	return s.persist(ctx, func() error {
		if err := s.checkStream(); err != nil {
			return err
		}
		unsent, err := s.limits().unsent(c, stored)
		for err == nil && len(unsent) > 0 {
			run := firstOf(unsent, s.window)
			var n int
			n, err = s.publishAtOnce(ctx, run)
			s.adjustWindow(len(run), err)
			if n > 0 {
				stored, unsent = run[n-1].stamp, unsent[n:]
				s.progress()
			}
		}
		if err != nil {
			err = s.explain(err)
			s.close() // which lets go of the messages that wait for answers
		}
		return err
	})
}

func (s *sink) Close() error {
	s.site.Trouble(keepingMarker, nil)
	s.close()
	return nil
}
