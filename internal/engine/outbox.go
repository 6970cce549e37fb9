package engine

import (
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// maxLanes bounds the lanes of one sender on one edge. Two stages of n replicas
// would otherwise have n² between them.
const maxLanes = 32

// outbox is where one train or source emits. Emitting takes no lock.
type outbox struct {
	// Current is the header that emitted values get.
	Current *message.Header
	// Attention asks a running handler to call the engine at its next chance.
	Attention signal

	from    *Stage
	train   *Train // nil at a source
	lanes   []*lane
	only    values // of its lane, if it has just one and nothing converts values on the way
	waiting int    // lanes in line for room
}

// open gives the outbox its lanes, and returns a function for each edge that puts a value in them.
func (o *outbox) open(from *Stage, t *Train) (puts []any) {
	o.from, o.train = from, t
	for _, out := range from.Outputs {
		to := from.job.Stages[out.To.Index]
		first := len(o.lanes)
		put := to.code().openLanes(o, to)
		var mark *graph.Mark
		if marksKeys := from.MarksKeys() && to.InKeyOrder; marksKeys || out.Relabels() {
			r := &relabeller{outbox: o, edge: out.Edge, marksKeys: marksKeys}
			put, mark = to.code().relabelling(put, r), &r.mark
			for _, l := range o.lanes[first:] {
				l.relabelsClass, l.relabelsTenant = out.SetsClass, out.SetsTenant
			}
		}
		if out.Adapt != nil {
			put = out.Adapt(put, mark)
		}
		puts = append(puts, put)
	}
	if len(o.lanes) == 1 && from.Outputs[0].Adapt == nil && from.Outputs[0].To.MaxBytes == 0 && !from.MarksKeys() {
		o.only = o.lanes[0].values
	}
	return puts
}

// flush sends what fits, and puts the other lanes in line.
func (o *outbox) flush() {
	for _, l := range o.lanes {
		if !l.inLine && l.pending() > 0 {
			l.sendOrQueue(o.from.engine.now)
		}
	}
}

// rewind frees the space of what has been sent. The sender must not be writing.
func (o *outbox) rewind() {
	for _, l := range o.lanes {
		l.rewind()
	}
}

// isAway reports whether the owner is known not to be writing, when the engine sends for it.
func (o *outbox) isAway() bool {
	t := o.train
	return t == nil || t.state == finished || t.state == emitting || t.state == awaitingRoom || t.state == holdingWorker
}

// roomAwaited is told when the first lane gets in line, and the last leaves it.
func (o *outbox) roomAwaited(waiting bool) {
	if o.train != nil {
		o.train.roomAwaited(waiting)
	} else {
		o.from.source.roomAwaited(waiting)
		o.from.source.passFlushes()
	}
}

// relabeller gives the values on one edge the class and the tenant that it has marked. Below a keyed stage it may give them their keys.
type relabeller struct {
	outbox    *outbox
	edge      graph.Edge
	marksKeys bool
	mark      graph.Mark
	header    message.Header
	// shared has a ticket for each class, which spares an allocation for a message that has nothing else.
	shared [graph.MaxClasses + 1]*message.Ticket
}

// apply returns the header that undo is to put back.
func (r *relabeller) apply() *message.Header {
	current := r.outbox.Current
	label := *message.LabelOf(current)
	if r.edge.SetsClass {
		label.Class = r.mark.Class
	}
	if r.edge.SetsTenant {
		label.Tenant = r.mark.Tenant
	}
	if r.marksKeys {
		label.Keys = []uint64{r.outbox.train.keyOfResult(current)}
	}
	r.header, r.outbox.Current = *current, &r.header
	if current.Ticket == nil && label.Tenant == "" && label.Keys == nil {
		shared := &r.shared[label.Class]
		if *shared == nil {
			*shared = message.Relabel(nil, label)
		}
		r.header.Ticket = *shared
		r.header.Ticket.Retain()
		return current
	} else if current.Ticket != nil {
		current.Ticket.Retain()
	}
	r.header.Ticket = message.Relabel(current.Ticket, label)
	return current
}

func (r *relabeller) undo(current *message.Header) {
	r.header.Ticket.Release(nil)
	r.header.Ticket, r.outbox.Current = nil, current
}
