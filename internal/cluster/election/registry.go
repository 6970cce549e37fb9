// Package election lists a cluster's nodes, and elects each flow's owner, on a store with etcd's guarantees.
//
// A node holds one lease, and with that these keys:
//
//	live/members/INCARNATION     its name and address
//	live/candidates/ID.V/FLOW    its name, for each flow that it would own; V is its version of the flow
//
// The owner of a flow is the candidate whose key was written first, and that revision is its
// term. These are written only on condition that the key is still there, and have no lease:
//
//	live/ended/FLOW              the flow's input has ended, so those that stand by may go
//	live/versions/FLOW           the version that last ran the flow: the incumbent
//	checkpoints/FLOW             the flow's epoch, and a checkpoint that has been current
//
// A candidate of another version gives up its place for as long as one of the incumbent's is in line. So an
// upgrade changes the version once, when the last old node stops, and an old node that comes back stands by.
package election

import (
	"context"
	"errors"
	"time"
)

// Registry is as much of etcd as is needed. It is safe for concurrent use.
type Registry interface {
	String() string
	// Key returns a key as the registry's own tools spell it.
	Key(key string) string
	Grant(ctx context.Context, ttl time.Duration) (lease int64, err error)
	Renew(ctx context.Context, lease int64) error
	Revoke(ctx context.Context, lease int64) error
	// Get returns the zero Entry for a key that is not there.
	Get(ctx context.Context, key string) (Entry, error)
	// Put writes a key, unless one of the guards is not at its revision. One that is not there is at 0.
	Put(ctx context.Context, key, value string, lease int64, guards map[string]int64) (revision int64, err error)
	Delete(ctx context.Context, key string) error
	// Watch calls see with all the keys under a prefix, at once and after each change, until it fails. The map is only lent.
	// Its second call says that the watch is in place. It fails if its connection does, since the registry may come back with other data.
	Watch(ctx context.Context, prefix string, see func(map[string]Entry)) error
	Usage(ctx context.Context) (Usage, error)
	Close()
}

// Usage is the size of a registry's data, and the size at which it refuses to write.
type Usage struct{ Size, Quota int64 }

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
	versionPrefix    = livePrefix + "versions/"
	checkpointPrefix = "checkpoints/"
)
