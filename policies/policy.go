package policies

import (
	"fmt"
	"strings"
	"time"
)

// Policy is a rule for choosing the next message. It holds no state, and makes
// one [Picker] for each server.
type Policy interface {
	Name() string
	NewPicker(Server) Picker
}

// Server describes the server that a picker decides for.
type Server struct {
	// Workers is how many messages it can serve at once.
	Workers int
	// Staleness is how old an index may be. At 0 every pick computes every
	// index exactly. Above 0, indexes are cached and long queues are sampled.
	Staleness time.Duration
}

// Picker chooses among the queues of one server that can run. Its methods are
// never called concurrently. Times count from an arbitrary base.
//
// A picker is not told of arrivals at an added queue, of a new Profile or Share,
// or that a queue is gone for good.
type Picker interface {
	// Add says that q, which is not added and has a message, can run.
	Add(q *Queue, now time.Duration)
	// Remove says that q, which was added, can no longer run.
	Remove(q *Queue)
	// Pick removes and returns the queue to serve, and the position in it of
	// the message to serve, which is 0 unless the queue is Unordered. It is
	// called only when some queue is added.
	Pick(now time.Duration) (q *Queue, position int)
	// Charge reports service given to q, whether or not it is added.
	Charge(q *Queue, service, now time.Duration)
}

func builtIn() []Policy {
	return []Policy{FIFO(), EDF(), LLS(), DQC(), DQCNR(), Sharing(), SMBS(), Lookahead()}
}

// Names lists the names that [ByName] knows.
func Names() []string {
	var names []string
	for _, p := range builtIn() {
		names = append(names, p.Name())
	}
	return names
}

// ByName returns the built-in policy of that name.
func ByName(name string) (Policy, error) {
	for _, p := range builtIn() {
		if p.Name() == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("unknown policy %q; use one of %s", name, strings.Join(Names(), ", "))
}
