package election

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/wake"
)

// Candidate is a node's offer to own a flow. It is under its session's lock.
type Candidate struct {
	session       *Session
	flow, version string
	key           string
	since         int64 // the first revision of its key
	term          *Term

	// As last watched.
	first         Entry
	seen, endedAt int64
	incumbent     string
	outranked     bool // a candidate of the incumbent version is in line, and this is not of that
}

// Stand puts the node at the end of the line for a flow, until Withdraw. The version must have no slash.
func (s *Session) Stand(flow, version string) *Candidate {
	c := &Candidate{session: s, flow: flow, version: version}
	s.change(c.queue)
	return c
}

// queue gives up any place that the candidate has, for one at the end of the line.
func (c *Candidate) queue() {
	s := c.session
	delete(s.candidates, c.key)
	delete(s.wanted, c.key)
	c.key = candidatePrefix + uuid.NewString() + "." + c.version + "/" + c.flow
	c.seen = 0
	s.candidates[c.key] = c
	s.wanted[c.key] = s.config.Self.Name
	wake.Nudge(s.due)
}

func parseCandidateKey(key string) (flow, version string, ok bool) {
	rest, ok := strings.CutPrefix(key, candidatePrefix)
	id, flow, _ := strings.Cut(rest, "/")
	_, version, _ = strings.Cut(id, ".")
	return flow, version, ok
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
	if c.since == 0 || revision != 0 && revision < c.since { // etcd counts from earlier after a restore
		c.since = revision
	}
	if c.term != nil && c.term.Number != revision {
		c.term.depose()
		c.term = nil
	}
	switch {
	case c.term != nil || revision == 0 || c.first.Revision != revision || c.seen != revision:
	case c.outranked:
		c.queue()
	default:
		c.term = &Term{Number: revision, candidate: c, key: c.key}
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
	// Waiting is why a request of its term is being tried again, or nil.
	Waiting error
}

// Standing returns what is known now.
func (c *Candidate) Standing() Standing {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	standing := Standing{Owner: c.first.Value, Ended: c.since != 0 && c.endedAt > c.since, Behind: c.seen != 0 && c.first.Revision < c.seen}
	if c.term != nil && c.term.Context.Err() == nil {
		standing.Term, standing.Waiting = c.term, c.term.waiting
	}
	return standing
}
