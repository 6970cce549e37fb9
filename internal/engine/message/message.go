package message

import (
	"time"
)

// Header is what travels with a value. Its durations are readings of the node's [Clock].
type Header struct {
	Born    time.Duration
	Arrived time.Duration // when it came to its present server
	Queued  time.Duration // when it joined its present queue; never less than that of the message ahead
	Time    int64         // event time, in Unix nanoseconds; until it is given one, its partition of a log
	Mark    int64         // the watermark when it was given its event time
	Ticket  *Ticket       // nil unless someone follows the message
}

// Message is a value in a queue, a train or a lane.
type Message[T any] struct {
	Header
	Value T
}

// DropReason says why a message was dropped. As an error, a handler returns it
// to have its message counted so.
type DropReason uint8

// The reasons to drop a message.
const (
	Overflowed DropReason = iota // its queue was full
	Shed                         // its source was over its limit
	Late                         // its window had closed
	Cancelled                    // its job ended first
	Abandoned                    // its caller had gone
	Expired                      // it could not have been in time
	DropReasons
)

func (r DropReason) Error() string {
	return [...]string{"overflow", "shed", "late", "cancelled", "abandoned", "expired"}[r]
}
