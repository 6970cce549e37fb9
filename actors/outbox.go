package actors

import (
	"github.com/actord/actord/internal/graph"
)

// outbox is the engine's view of the lanes of one train or source.
type outbox struct {
	lanes   []lane
	waiting int // lanes in line for room
	sender  sender
}

// sender is a train or a source.
type sender interface {
	// roomAwaited is told when the first lane gets in line, and the last leaves it.
	roomAwaited(waiting bool)
}

type lane struct {
	graph.Lane
	outbox *outbox
	from   *stage
	to     *queue
	inLine bool
}

// open gives the outbox a lane to each queue below a stage, and returns a put
// function for each edge.
func (o *outbox) open(from *stage, typed *graph.Outbox, sender sender) (puts []any) {
	o.sender = sender
	for _, out := range from.outputs {
		put, lanes := out.to.Payload.Open(typed, len(out.to.queues))
		puts = append(puts, out.Put(put))
		for i, typedLane := range lanes {
			o.lanes = append(o.lanes, lane{Lane: typedLane, outbox: o, from: from, to: out.to.queues[i]})
		}
	}
	if len(o.lanes) == 1 && from.outputs[0].Adapt == nil {
		typed.Only = o.lanes[0].Lane
	}
	return puts
}

// flush sends what fits, and puts the other lanes in line.
func (o *outbox) flush() {
	for i := range o.lanes {
		l := &o.lanes[i]
		if pending := l.Pending(); pending > 0 && !l.inLine {
			l.to.accept(l, pending)
		}
	}
}

// rewind frees the space of what has been sent. The sender must not be writing.
func (o *outbox) rewind() {
	for i := range o.lanes {
		o.lanes[i].Rewind()
	}
}

func (l *lane) joinLine() {
	l.inLine = true
	if l.outbox.waiting++; l.outbox.waiting == 1 {
		l.outbox.sender.roomAwaited(true)
	}
}

func (l *lane) leaveLine() {
	l.inLine = false
	if l.outbox.waiting--; l.outbox.waiting == 0 {
		l.outbox.sender.roomAwaited(false)
	}
}
