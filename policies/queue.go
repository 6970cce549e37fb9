package policies

import "time"

// Flow is a flow on one server. All its queues there point to the same Flow.
type Flow struct {
	Name string
	// Share is the flow's weight under [Sharing]. The zero value counts as 1.
	Share float64

	account account
}

// Message is what a picker knows of a waiting message.
type Message struct {
	Born    time.Duration // when its delay began; may be in the future
	Arrived time.Duration // when it came to this server
}

// Messages is a view of the messages in a queue, in the order they joined it.
// They need not be sorted by birth.
type Messages interface {
	Len() int
	// At returns the message at position i; 0 is the head.
	At(i int) Message
}

// Queue is a stage's queue as pickers see it. Its owner may change its fields
// between calls to the picker. A Queue belongs to one picker, and must not be
// copied once it has been added.
type Queue struct {
	Flow     *Flow
	Stage    string
	Messages Messages
	// Unordered allows any message to be picked, not only the head.
	Unordered bool
	// Holding says that the queue is full, and is holding its source back.
	Holding bool
	// Later holds the queues of the next stage, if that is this stage's only
	// successor and is on the same server.
	Later []*Queue
	// Profile says what the queue's messages cost and how long they take.
	// Until it is set, they cost nothing.
	Profile *Profile

	added   bool
	slot    int // in the picker's heap
	ranking rankState
	sharing advance
	guard   guardState
}

// longest bounds ages and estimates, so that sums of them cannot overflow.
const longest = 50 * 365 * 24 * time.Hour

// Age returns how long ago m was born, and 0 if that is yet to come.
func (m Message) Age(now time.Duration) time.Duration {
	return now - min(max(m.Born, now-longest), now)
}

// deepest returns the added queue furthest down q's chain on this server, which
// thereby inherits the urgency of the work behind it.
func deepest(q *Queue) *Queue {
	for stage := q.Later; len(stage) > 0; stage = stage[0].Later {
		var oldest *Queue
		for _, replica := range stage {
			if replica.added && (oldest == nil || replica.headArrived() < oldest.headArrived()) {
				oldest = replica
			}
		}
		if oldest != nil {
			q = oldest
		}
	}
	return q
}

func (q *Queue) headArrived() time.Duration { return q.Messages.At(0).Arrived }
