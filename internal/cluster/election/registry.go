// Package election lists a cluster's nodes, and elects each flow's owner, on a store with etcd's guarantees.
//
// A node holds one lease, and with that these keys:
//
//	live/members/INCARNATION     its name and address
//	live/candidates/ID/FLOW      its name, for each flow that it would own
//
// The owner of a flow is the candidate whose key was written first, and that revision is its
// term. These are written only on condition that the key is still there, and have no lease:
//
//	live/ended/FLOW              the flow's input has ended, so those that stand by may go
//	checkpoints/FLOW             which checkpoint is current
package election

import (
	"context"
	"errors"
	"time"
)

// Registry is as much of etcd as is needed. It is safe for concurrent use.
type Registry interface {
	String() string
	Grant(ctx context.Context, ttl time.Duration) (lease int64, err error)
	Renew(ctx context.Context, lease int64) error
	Revoke(ctx context.Context, lease int64) error
	// Get returns the zero Entry for a key that is not there.
	Get(ctx context.Context, key string) (Entry, error)
	// Put writes a key, unless one of the guards is not at its revision. One that is not there is at 0.
	Put(ctx context.Context, key, value string, lease int64, guards map[string]int64) (revision int64, err error)
	Delete(ctx context.Context, key string) error
	// Watch calls see with all the keys under a prefix, at once and after each change, until it fails. The map is only lent.
	Watch(ctx context.Context, prefix string, see func(map[string]Entry)) error
	Close()
}

// Entry is a key's value, and the revision that wrote it.
type Entry struct {
	Value           string
	Revision, Lease int64
}

// A registry's errors wrap these where they can.
var (
	ErrExpired = errors.New("the lease has expired")
	ErrGuard   = errors.New("a guard has changed")
	ErrDenied  = errors.New("it refuses this node") // which waiting would not mend
)

// Dial returns a registry for one node, and does not wait for it.
type Dial func() Registry

const (
	livePrefix       = "live/"
	memberPrefix     = livePrefix + "members/"
	candidatePrefix  = livePrefix + "candidates/"
	endedPrefix      = livePrefix + "ended/"
	checkpointPrefix = "checkpoints/"
)
