package policies

import "time"

// Flow is a flow on one server. All its queues there point to the same Flow.
type Flow struct {
	Name string
	// Share is the flow's weight under [Sharing]. The zero value counts as 1.
	Share float64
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
	Profile *Profile

	added bool
}
