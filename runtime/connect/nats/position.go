package nats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// Position is how far a stream has been read. Checkpoints hold it.
type Position struct {
	// Passed is the last sequence that is of no more interest.
	Passed uint64
	// Last is that of the last message that was read, and LastTime its time. Created is when the stream was made.
	// By these a stream that has been made again is known.
	Last     uint64
	LastTime int64
	Created  int64
	// What was deleted before the first read is no loss. So up to the sequence Backlog, gaps are allowed and
	// messages are counted instead: Owed is how many of them were there at first, and are still to be read.
	Backlog, Owed uint64
}

// after returns the position that follows a message.
func (p Position) after(m Message) Position {
	p.Passed, p.Last, p.LastTime = m.Sequence, m.Sequence, m.Time.UnixNano()
	if p.Owed > 0 && m.Sequence <= p.Backlog {
		p.Owed--
	}
	return p
}

// isAfter counts any position in a stream that has been made again as after those in the old one.
func (p Position) isAfter(other Position) bool {
	return cmp.Or(cmp.Compare(p.Created, other.Created), cmp.Compare(p.Passed, other.Passed)) > 0
}

// checkedFrom returns the first sequence whose deletion would be a loss.
func (p Position) checkedFrom() uint64 { return max(p.Passed, p.Backlog) + 1 }

// checkBacklog fails if the backlog has been passed, and some of it was never read.
func (p Position) checkBacklog() error {
	if p.Passed < p.Backlog || p.Owed == 0 {
		return nil
	}
	return lost(fmt.Sprintf("%d of the messages that it had up to sequence %d were deleted before they were read", p.Owed, p.Backlog))
}

// deletions is what a stream had lost at one moment. A stream keeps no subject for a deleted message.
type deletions struct {
	first    uint64   // all before it
	interior []uint64 // in order
}

// check fails if a message between two sequences, both included, has been deleted.
func (d deletions) check(from, through uint64) error {
	if from > through {
		return nil
	}
	if d.first > from {
		return lost(fmt.Sprintf("it was to be read from sequence %d, but retention has deleted those before %d", from, d.first))
	}
	if i, _ := slices.BinarySearch(d.interior, from); i < len(d.interior) && d.interior[i] <= through {
		return lost(fmt.Sprintf("the message at sequence %d was deleted before it was read, and may have had this subject", d.interior[i]))
	}
	return nil
}

// dropFront forgets the deletions before a new first sequence.
func (d *deletions) dropFront(first uint64) {
	i, _ := slices.BinarySearch(d.interior, first)
	d.first, d.interior = first, d.interior[i:]
}

func lost(what string) error {
	return remote.Refuse(errors.New(what + "; to go on with the messages that are left, set AllowLoss in nats.Config"))
}

// startOf returns where a source goes on from. If its subject has been changed, that is where the
// old one had come to, since starting anew would repeat the messages that match both.
func (c Config) startOf(positions map[string]Position) (Position, error) {
	from := c.Subject
	for subject, p := range positions {
		if overlaps(subject, c.Subject) && p.isAfter(positions[from]) {
			from = subject
		}
	}
	if !covers(from, c.Subject) && !c.AllowLoss {
		return Position{}, lost(fmt.Sprintf("its subject was %q, so up to sequence %d it has read only some of %q", from, positions[from].Passed, c.Subject))
	}
	start := positions[from]
	if from != c.Subject {
		start.Owed = 0 // they were counted for the old subject
	}
	return start, nil
}
