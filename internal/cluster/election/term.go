package election

import (
	"context"
	"errors"
	"fmt"

	"github.com/actord/actord/internal/wake"
)

// Term is one node's time as the owner of a flow. It is a checkpoint.Fence. Its methods are for one goroutine at a time, Depose and Begin aside.
type Term struct {
	// Number is greater than that of any earlier term.
	Number int64
	// Context ends when the node learns that it is no longer the owner, which may be long after that is so.
	Context context.Context

	candidate *Candidate
	key       string // the candidate's, in this term
	depose    context.CancelFunc
	written   int64 // the revision of its checkpoint's key

	// Under the session's lock.
	running, recorded bool // the flow has begun to run; and its version has been written
	waiting           error
}

// String names the key that Read and Write use.
func (t *Term) String() string {
	return fmt.Sprintf("the key %q in etcd", t.candidate.session.registry.Key(checkpointPrefix+t.candidate.flow))
}

// Begin says that the flow is running, which makes this node's version the incumbent. It does not block.
func (t *Term) Begin() {
	s := t.candidate.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.running {
		t.running = true
		wake.Nudge(s.due)
	}
}

// ErrDeposed refuses a node that is no longer the owner.
var ErrDeposed = errors.New("this node is no longer its owner")

// Depose ends a term that is known to be over, and has the node go to the end of the line.
func (t *Term) Depose() {
	c, s := t.candidate, t.candidate.session
	s.change(func() {
		if c.term == t && s.candidates[c.key] != nil {
			c.queue()
		}
	})
	t.depose()
}

// insist makes a request until it works.
func (t *Term) insist(ctx context.Context, request func(context.Context) error) error {
	defer t.wait(nil)
	for pauses := newPauses(); t.Context.Err() == nil; {
		err := ask(ctx, request)
		switch {
		case errors.Is(err, ErrDeposed):
			t.Depose()
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, ErrGuard):
			t.wait(fmt.Errorf("%v: %w", t.candidate.session.registry, err))
			pauses.Wait(ctx)
		}
	}
	return ErrDeposed
}

// wait shows why a request is being tried again, or that none is.
func (t *Term) wait(err error) {
	s := t.candidate.session
	s.mu.Lock()
	changed := (err == nil) != (t.waiting == nil)
	t.waiting = err
	s.mu.Unlock()
	s.troubles.Set(fmt.Sprintf("acting as the owner of %q", t.candidate.flow), err)
	if changed {
		s.config.OnChange()
	}
}

func (t *Term) check(ctx context.Context) error {
	own, err := t.candidate.session.registry.Get(ctx, t.key)
	if err == nil && own.Revision != t.Number {
		return ErrDeposed
	}
	return err
}

// Check returns nil if the node is still the owner.
func (t *Term) Check(ctx context.Context) error { return t.insist(ctx, t.check) }

// Read returns what was last written for the flow, by any owner, or nil.
func (t *Term) Read(ctx context.Context) (value []byte, err error) {
	err = t.insist(ctx, func(ctx context.Context) error {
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
	return t.insist(ctx, func(ctx context.Context) error {
		revision, err := registry.Put(ctx, target, string(value), 0, map[string]int64{t.key: t.Number, target: t.written})
		if err == nil {
			t.written = revision
		}
		if !errors.Is(err, ErrGuard) {
			return err
		}
		if err := t.check(ctx); err != nil {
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
	return t.insist(ctx, func(ctx context.Context) error {
		_, err := c.session.registry.Put(ctx, endedPrefix+c.flow, c.session.config.Self.Name, 0, map[string]int64{t.key: t.Number})
		if errors.Is(err, ErrGuard) {
			return ErrDeposed
		}
		return err
	})
}
