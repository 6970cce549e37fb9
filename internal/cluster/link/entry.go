package link

import "time"

const (
	// window is an edge's least credit: the weight that may be on its way or waiting
	// at the receiver. One entry may overdraw it, so that any size gets through.
	window = 512 << 10
	// An edge whose receiver is quick gets more, up to maxWindow: what it takes
	// in three round trips and windowSlack. A slow one would only hoard it.
	maxWindow   = 4 << 20
	windowSlack = 5 * time.Millisecond
	// recordWeight is the least that a record weighs, so that the window also
	// bounds how many wait where no scheduler sees them.
	recordWeight = 256
	// maxUnsent is the weight that a sender takes on ahead of its credit.
	maxUnsent = window / 2
)

// An Entry is what an edge numbers, sends and acknowledges: some records, or
// a watermark between them.
type Entry struct {
	Payload []byte
	Records int
	// Stamp is a time on the clock of the node that holds the entry. Ages in
	// the payload count back from it, so they are right wherever it goes.
	Stamp time.Duration
	// Tracked asks for the entry's result, as well as its release.
	Tracked bool
}

func (e Entry) weight() int64 {
	return int64(max(len(e.Payload), max(e.Records, 1)*recordWeight))
}

// A Receipt learns what became of an entry.
type Receipt interface {
	// Released says that a tracked entry will not be sent again, though not
	// all that came of it has finished. It may be skipped.
	Released()
	// Done comes last. The failure is empty for success.
	Done(failure string)
}

// Lost is the failure of a tracked entry that its receiver had folded into
// state when it died.
const Lost = "lost"

// An Outcome is a call to a receipt, waiting to be made.
type Outcome struct {
	receipt Receipt
	done    bool
	failure string
}

// Deliver makes the call.
func (o Outcome) Deliver() {
	if o.done {
		o.receipt.Done(o.failure)
	} else {
		o.receipt.Released()
	}
}

// What a sender says.
const (
	sayOpen   = iota // origin: who is here
	sayEntry         // seq, records, tracked, stamp, payload
	sayEnd           // no more entries
	sayForget        // seq...: these failures are known
)

// What a receiver says.
const (
	sayKnock  = iota // it is here, and waits for sayOpen
	sayResume        // next, credit, verdict...: one for each entry below next that is not simply done
	sayAcks          // credit, verdict...
)

// A stage is how far an entry has got at its receiver.
type stage uint8

const (
	received stage = iota
	released
	done
)

// A Verdict is a receiver's word on one entry.
type Verdict struct {
	Seq     uint64
	Stage   stage
	Failure string
}

func (v Verdict) append(b []byte) []byte {
	return append(appendUints(b, v.Seq, uint64(v.Stage), uint64(len(v.Failure))), v.Failure...)
}

func (r *reader) verdict() Verdict {
	return Verdict{Seq: r.uint(), Stage: stage(r.uint()), Failure: string(r.bytes())}
}
