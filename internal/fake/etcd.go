package fake

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/wake"
)

// Etcd is keys, leases and revisions. It is safe for concurrent use.
type Etcd struct {
	mu       sync.Mutex
	entries  map[string]election.Entry
	leases   map[int64]*lease
	revision int64
	granted  int64
	changed  chan struct{}
	restarts int
	usage    election.Usage
}

type lease struct {
	ttl    time.Duration
	expiry *time.Timer
}

// NewEtcd returns one that is empty.
func NewEtcd() *Etcd {
	return &Etcd{entries: map[string]election.Entry{}, leases: map[int64]*lease{}, changed: make(chan struct{})}
}

// Dial is for inspect.Plug.
func (e *Etcd) Dial(line *Line) election.Dial {
	return func() election.Registry { return etcdClient{e, line} }
}

// Value returns that of a key.
func (e *Etcd) Value(key string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.entries[key].Value
}

// Revision returns how many changes it has had.
func (e *Etcd) Revision() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.revision
}

// SetUsage sets what it says of its size and its quota.
func (e *Etcd) SetUsage(usage election.Usage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.usage = usage
}

// Wipe loses all its data, as if it had been made anew.
func (e *Etcd) Wipe() { e.restore(map[string]election.Entry{}, nil, 0) }

// Snapshot returns a function that brings back its keys, leases and revision as they are now.
func (e *Etcd) Snapshot() (restore func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	entries, leases, revision := maps.Clone(e.entries), maps.Clone(e.leases), e.revision
	return func() { e.restore(entries, leases, revision) }
}

func (e *Etcd) restore(entries map[string]election.Entry, leases map[int64]*lease, revision int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range e.leases {
		l.expiry.Stop()
	}
	e.entries, e.leases = maps.Clone(entries), map[int64]*lease{}
	for id, l := range leases {
		e.leases[id] = l
		l.expiry.Reset(l.ttl)
	}
	e.advance()
	e.revision = revision
	e.restarts++
}

func (e *Etcd) advance() int64 {
	close(e.changed)
	e.changed, e.revision = make(chan struct{}), e.revision+1
	return e.revision
}

func (e *Etcd) revoke(id int64) {
	delete(e.leases, id)
	maps.DeleteFunc(e.entries, func(_ string, entry election.Entry) bool { return entry.Lease == id })
	e.advance()
}

type etcdClient struct {
	*Etcd
	line *Line
}

func (etcdClient) String() string        { return "etcd in memory" }
func (etcdClient) Key(key string) string { return key }
func (etcdClient) Close()                {}

func request[T any](ctx context.Context, c etcdClient, do func() (T, error)) (T, error) {
	return fetch(ctx, c.line, func() (T, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return do()
	})
}

func (c etcdClient) Grant(ctx context.Context, ttl time.Duration) (int64, error) {
	return request(ctx, c, func() (int64, error) {
		c.granted++
		id := c.granted
		c.leases[id] = &lease{ttl, time.AfterFunc(ttl, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.revoke(id)
		})}
		return id, nil
	})
}

func (c etcdClient) Renew(ctx context.Context, id int64) error {
	_, err := request(ctx, c, func() (bool, error) {
		if l := c.leases[id]; l != nil {
			return l.expiry.Reset(l.ttl), nil
		}
		return false, election.ErrExpired
	})
	return err
}

func (c etcdClient) Revoke(ctx context.Context, id int64) error {
	_, err := request(ctx, c, func() (bool, error) {
		c.revoke(id)
		return true, nil
	})
	return err
}

func (c etcdClient) Get(ctx context.Context, key string) (election.Entry, error) {
	return request(ctx, c, func() (election.Entry, error) { return c.entries[key], nil })
}

func (c etcdClient) Put(ctx context.Context, key, value string, lease int64, guards map[string]int64) (int64, error) {
	return request(ctx, c, func() (int64, error) {
		for guard, revision := range guards {
			if c.entries[guard].Revision != revision {
				return 0, election.ErrGuard
			}
		}
		if lease != 0 && c.leases[lease] == nil {
			return 0, election.ErrExpired
		}
		c.entries[key] = election.Entry{Value: value, Revision: c.advance(), Lease: lease}
		return c.revision, nil
	})
}

func (c etcdClient) Delete(ctx context.Context, key string) error {
	_, err := request(ctx, c, func() (int64, error) {
		delete(c.entries, key)
		return c.advance(), nil
	})
	return err
}

func (c etcdClient) Usage(ctx context.Context) (election.Usage, error) {
	return request(ctx, c, func() (election.Usage, error) { return c.usage, nil })
}

func (c etcdClient) Watch(ctx context.Context, prefix string, see func(map[string]election.Entry)) error {
	type view struct {
		entries  map[string]election.Entry
		changed  chan struct{}
		restarts int
	}
	var last view
	for {
		seen, err := request(ctx, c, func() (view, error) { return view{maps.Clone(c.entries), c.changed, c.restarts}, nil })
		if err != nil {
			return err
		}
		maps.DeleteFunc(seen.entries, func(key string, _ election.Entry) bool { return !strings.HasPrefix(key, prefix) })
		if last.changed == nil {
			see(seen.entries) // the listing
		} else if seen.restarts != last.restarts {
			return ErrLine
		}
		see(seen.entries)
		last = seen
		if !wake.Await(ctx, seen.changed) {
			return ctx.Err()
		}
	}
}
