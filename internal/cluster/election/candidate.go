package election

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/wake"
)

// Candidate is a node's offer to own a flow. It is under its session's lock.
type Candidate struct {
	session   *Session
	flow, key string
	since     int64 // the first revision of its key
	term      *Term

	// As last watched.
	first         Entry
	seen, endedAt int64
}

// Stand puts the node at the end of the line for a flow, until Withdraw.
func (s *Session) Stand(flow string) *Candidate {
	c := &Candidate{session: s, flow: flow, key: candidatePrefix + uuid.NewString() + "/" + flow}
	s.change(func() { s.candidates[c.key], s.wanted[c.key] = c, s.config.Self.Name })
	wake.Nudge(s.due)
	return c
}

// Withdraw ends any term too.
func (c *Candidate) Withdraw() {
	s := c.session
	s.change(func() {
		delete(s.candidates, c.key)
		delete(s.wanted, c.key)
		if c.term != nil {
			c.term.depose()
		}
	})
	wake.Nudge(s.due)
}

func (c *Candidate) review() {
	revision := c.session.written[c.key]
	if c.since == 0 {
		c.since = revision
	}
	if c.term != nil && c.term.Number != revision {
		c.term.depose()
		c.term = nil
	}
	if c.term == nil && revision != 0 && c.first.Revision == revision {
		c.term = &Term{Number: revision, candidate: c}
		c.term.Context, c.term.depose = context.WithCancel(context.Background())
	}
}

// Standing is what a candidate knows.
type Standing struct {
	Owner string // empty if there is none, or it is not known
	Term  *Term  // nil unless this node is that
	// Ended says that an owner has come to the end of the flow's input since this node stood.
	Ended bool
	// Behind says that it is in line, and another is first.
	Behind bool
}

// Standing returns what is known now.
func (c *Candidate) Standing() Standing {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	standing := Standing{Owner: c.first.Value, Ended: c.since != 0 && c.endedAt > c.since, Behind: c.seen != 0 && c.first.Revision < c.seen}
	if c.term != nil && c.term.Context.Err() == nil {
		standing.Term = c.term
	}
	return standing
}

// Term is one node's time as the owner of a flow. It is a checkpoint.Fence. Its methods are for one goroutine at a time, Depose aside.
type Term struct {
	// Number is greater than that of any earlier term.
	Number int64
	// Context ends when the node learns that it is no longer the owner, which may be long after that is so.
	Context context.Context

	candidate *Candidate
	depose    context.CancelFunc
	written   int64 // the revision of its checkpoint's key
}

// ErrDeposed refuses a node that is no longer the owner.
var ErrDeposed = errors.New("this node is no longer its owner")

// Depose ends a term that is known to be over, and has the node go to the end of the line.
func (t *Term) Depose() {
	c, s := t.candidate, t.candidate.session
	s.change(func() {
		if c.term == t && s.candidates[c.key] != nil {
			delete(s.candidates, c.key)
			delete(s.wanted, c.key)
			c.key, c.seen = candidatePrefix+uuid.NewString()+"/"+c.flow, 0
			s.candidates[c.key], s.wanted[c.key] = c, s.config.Self.Name
		}
	})
	t.depose()
	wake.Nudge(s.due)
}

// insist makes a request, which is given the key of the term, until it works.
func (t *Term) insist(ctx context.Context, request func(ctx context.Context, key string) error) error {
	s := t.candidate.session
	s.mu.Lock()
	key := t.candidate.key
	s.mu.Unlock()
	for t.Context.Err() == nil {
		err := ask(ctx, func(ctx context.Context) error { return request(ctx, key) })
		switch {
		case errors.Is(err, ErrDeposed):
			t.Depose()
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, ErrGuard):
			_ = s.note(err)
			wake.Sleep(ctx, retryAfter)
		}
	}
	return ErrDeposed
}

func (t *Term) check(ctx context.Context, key string) error {
	own, err := t.candidate.session.registry.Get(ctx, key)
	if err == nil && own.Revision != t.Number {
		return ErrDeposed
	}
	return err
}

// Check returns nil if the node is still the owner.
func (t *Term) Check(ctx context.Context) error { return t.insist(ctx, t.check) }

// Read returns what was last written for the flow, by any owner, or nil.
func (t *Term) Read(ctx context.Context) (value []byte, err error) {
	err = t.insist(ctx, func(ctx context.Context, _ string) error {
		found, err := t.candidate.session.registry.Get(ctx, checkpointPrefix+t.candidate.flow)
		if t.written = found.Revision; found.Revision != 0 {
			value = []byte(found.Value)
		}
		return err
	})
	return value, err
}

// Write is conditional on the last too, so that one which was given up on cannot arrive after the next.
func (t *Term) Write(ctx context.Context, value []byte) error {
	registry, target := t.candidate.session.registry, checkpointPrefix+t.candidate.flow
	return t.insist(ctx, func(ctx context.Context, key string) error {
		revision, err := registry.Put(ctx, target, string(value), 0, map[string]int64{key: t.Number, target: t.written})
		if err == nil {
			t.written = revision
		}
		if !errors.Is(err, ErrGuard) {
			return err
		}
		if err := t.check(ctx, key); err != nil {
			return err
		}
		found, err := registry.Get(ctx, target)
		if t.written = found.Revision; err != nil {
			return err
		}
		return ErrGuard
	})
}

// End tells those that stand by that the flow's input has ended.
func (t *Term) End(ctx context.Context) error {
	c := t.candidate
	return t.insist(ctx, func(ctx context.Context, key string) error {
		_, err := c.session.registry.Put(ctx, endedPrefix+c.flow, c.session.config.Self.Name, 0, map[string]int64{key: t.Number})
		if errors.Is(err, ErrGuard) {
			return ErrDeposed
		}
		return err
	})
}
