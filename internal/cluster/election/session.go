package election

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/trouble"
	"github.com/actord/actord/internal/wake"
)

// answerWithin bounds a request.
const answerWithin = 2 * time.Second

// newPauses returns those after failed requests. They stay short, since a lease or an election is waiting.
func newPauses() backoff.Backoff {
	return backoff.Backoff{First: 50 * time.Millisecond, Limit: 400 * time.Millisecond}
}

// Config configures a session.
type Config struct {
	Self membership.Member
	// FailAfter is the longest stall that is not to cost the node its lease.
	FailAfter time.Duration
	Logger    *slog.Logger
	// OnChange is called when what Members, Trouble or a Candidate says may have changed. It must not block.
	OnChange func()
}

// Session is one node's presence in a registry. It outlasts any outage, and any number of leases. It is safe for concurrent use.
type Session struct {
	registry Registry
	config   Config
	troubles *trouble.Board
	stop     context.CancelFunc
	working  sync.WaitGroup
	due      chan struct{} // there is a key to write or to delete

	mu         sync.Mutex
	lease      int64
	wanted     map[string]string // the keys that it is to have
	written    map[string]int64  // the revisions of those that it has, with this lease; 0 if it may have
	seen       map[string]int64  // the revisions of those that the watch has shown, or must
	candidates map[string]*Candidate
	members    []membership.Member
	outdated   []int64 // the leases of earlier runs of this node
	trouble    error
	watchAgain func()
}

// Start takes over the registry. It fails only if that refuses the node: one that does not answer is waited for.
func Start(ctx context.Context, registry Registry, config Config) (*Session, error) {
	self, _ := json.Marshal(config.Self) // it has nothing that can fail
	s := &Session{
		registry: registry, config: config, due: make(chan struct{}, 1), written: map[string]int64{}, candidates: map[string]*Candidate{},
		watchAgain: func() {}, troubles: trouble.NewBoard(config.Logger),
		wanted: map[string]string{memberPrefix + config.Self.Incarnation.String(): string(self)},
	}
	if err := s.note(s.maintain(ctx)); errors.Is(err, ErrDenied) {
		registry.Close()
		return nil, err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.working.Go(func() { s.keepMaintaining(ctx) })
	s.working.Go(func() { s.keepWatching(ctx) })
	s.working.Go(func() { s.keepMeasuring(ctx) })
	return s, nil
}

// Close gives up the lease, and so every key.
func (s *Session) Close() {
	s.stop()
	s.working.Wait()
	if s.lease != 0 && s.Trouble() == nil {
		_ = ask(context.Background(), func(ctx context.Context) error { return s.registry.Revoke(ctx, s.lease) }) // or else it expires
	}
	s.registry.Close()
}

// Members returns the other nodes that were listed when the registry was last heard.
func (s *Session) Members() []membership.Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members
}

// Troubles lists all that is wrong with the registry.
func (s *Session) Troubles() []string { return s.troubles.List() }

// Trouble returns why the node's lease or keys could not be kept up, or nil.
func (s *Session) Trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trouble
}

func (s *Session) note(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	} else if err != nil {
		err = fmt.Errorf("%v: %w", s.registry, err)
	}
	s.mu.Lock()
	changed := (err == nil) != (s.trouble == nil)
	s.trouble = err
	s.mu.Unlock()
	s.troubles.Set("staying in the cluster", err)
	if changed {
		s.config.OnChange()
	}
	return err
}

func ask(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return request(ctx)
}

// A lease lasts 1.2 times FailAfter, in whole seconds, so renewing it this often leaves FailAfter for a stall.
func (s *Session) renewEvery() time.Duration {
	return min(max(s.config.FailAfter/5, 100*time.Millisecond), 2*time.Second)
}

func (s *Session) ttl() time.Duration {
	return (s.config.FailAfter + s.renewEvery() + time.Second - 1).Truncate(time.Second)
}

func (s *Session) keepMaintaining(ctx context.Context) {
	for pauses := newPauses(); ctx.Err() == nil; {
		pause := s.renewEvery()
		if s.Trouble() != nil {
			pause = min(pause, pauses.Next())
		} else {
			pauses.Reset()
		}
		rest, stop := context.WithTimeout(ctx, pause)
		wake.Await(rest, s.due)
		if stop(); ctx.Err() == nil {
			_ = s.note(s.maintain(ctx))
		}
	}
}

// maintain keeps a lease, and makes its keys those that are wanted. Calls do not overlap.
func (s *Session) maintain(ctx context.Context) error {
	if err := ask(ctx, s.renew); err != nil {
		return err
	}
	s.mu.Lock()
	wanted, written, outdated := maps.Clone(s.wanted), maps.Clone(s.written), s.outdated
	s.outdated = nil
	s.mu.Unlock()
	for _, lease := range outdated {
		_ = ask(ctx, func(ctx context.Context) error { return s.registry.Revoke(ctx, lease) }) // or else it expires
	}
	for key := range written {
		if _, keep := wanted[key]; keep {
			continue
		}
		if err := ask(ctx, func(ctx context.Context) error { return s.registry.Delete(ctx, key) }); err != nil {
			return err
		}
		s.change(func() { delete(s.written, key) })
	}
	for key, value := range wanted {
		if written[key] != 0 {
			continue
		}
		if err := ask(ctx, func(ctx context.Context) error { return s.write(ctx, key, value) }); err != nil {
			return err
		}
	}
	return s.recordVersions(ctx)
}

// recordVersions makes this node's version the incumbent of each flow that it has begun to run.
func (s *Session) recordVersions(ctx context.Context) error {
	var terms []*Term
	s.mu.Lock()
	for _, c := range s.candidates {
		if c.term != nil && c.term.running && !c.term.recorded && c.incumbent != c.version {
			terms = append(terms, c.term)
		}
	}
	s.mu.Unlock()
	for _, t := range terms {
		err := ask(ctx, func(ctx context.Context) error {
			_, err := s.registry.Put(ctx, versionPrefix+t.candidate.flow, t.candidate.version, 0, map[string]int64{t.key: t.Number})
			return err
		})
		if err != nil && !errors.Is(err, ErrGuard) {
			return err
		}
		s.change(func() { t.recorded = true })
	}
	return nil
}

func (s *Session) renew(ctx context.Context) error {
	if s.lease != 0 {
		if err := s.registry.Renew(ctx, s.lease); !errors.Is(err, ErrExpired) {
			return err
		}
		s.config.Logger.Warn("this node's lease in etcd has expired, so it joins again")
		s.change(func() {
			for _, c := range s.candidates {
				c.first, c.seen = Entry{}, 0
			}
			s.lease = 0
			clear(s.written)
			s.watchAgain() // etcd may have lost its data, and be counting revisions from the start
		})
	}
	lease, err := s.registry.Grant(ctx, s.ttl())
	if err == nil {
		s.change(func() { s.lease = lease })
	}
	return err
}

// write never writes a key twice, so its revision is its place in line even if a reply is lost.
func (s *Session) write(ctx context.Context, key, value string) error {
	s.change(func() { s.written[key] = 0 })
	revision, err := s.registry.Put(ctx, key, value, s.lease, map[string]int64{key: 0})
	if errors.Is(err, ErrGuard) {
		var found Entry
		found, err = s.registry.Get(ctx, key)
		revision = found.Revision
	}
	if err == nil {
		s.change(func() { s.written[key] = revision })
	}
	return err
}

// change has the candidates follow whatever do has changed.
func (s *Session) change(do func()) {
	s.mu.Lock()
	do()
	for _, c := range s.candidates {
		c.review()
	}
	s.mu.Unlock()
	s.config.OnChange()
}
