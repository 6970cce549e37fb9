package link

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"
)

// A Receiver is the downstream end of an edge. The zero value is ready to attach.
type Receiver struct {
	// OnChange, if set, is woken when an entry or the end of input arrives.
	OnChange func()

	origin uint64
	next   uint64
	open   map[uint64]Verdict // entries not done, and failures that the sender may not know
	queue  []Delivery
	weight int64 // of queue
	ended  bool

	lane     *lane
	knocking bool
	resuming bool
	opened   bool
	freed    int64
	news     []Verdict
}

// An ID names an entry to the receiver that delivered it.
type ID struct{ origin, seq uint64 }

// A Delivery is an entry that has arrived, with its stamp on this node's clock.
type Delivery struct {
	Entry
	ID ID
}

// Attach moves the receiver to a channel, which it must not have used before.
func (r *Receiver) Attach(session *Session, channel Channel) {
	r.Detach()
	r.lane = session.open(laneAcks, channel, r)
	r.greet()
}

// Detach takes the receiver off its channel. What has arrived can still be taken.
func (r *Receiver) Detach() {
	r.lane.close()
	r.lane, r.opened, r.news = nil, false, nil
}

// Take returns the next entry, and gives its credit back. The caller owes it
// a [Receiver.Finish].
func (r *Receiver) Take() (Delivery, bool) {
	if len(r.queue) == 0 {
		return Delivery{}, false
	}
	d := r.queue[0]
	r.queue[0], r.queue = Delivery{}, r.queue[1:]
	r.weight -= d.weight()
	// Credit mostly rides with verdicts. It goes alone before the sender runs dry.
	if r.freed += d.weight(); r.freed >= window/4 {
		r.lane.wake()
	}
	return d, true
}

// Ended reports whether the input has ended and all of it has been taken.
func (r *Receiver) Ended() bool { return r.ended && len(r.queue) == 0 }

// End stands in for the end of input from a sender that has finished and gone.
func (r *Receiver) End() { r.ended = true }

// Release tells the sender that it need not keep a tracked entry.
func (r *Receiver) Release(id ID) { r.judge(id, Verdict{Seq: id.seq, Stage: released}) }

// Finish tells the sender that an entry is done. The failure is empty for success.
func (r *Receiver) Finish(id ID, failure string) {
	r.judge(id, Verdict{Seq: id.seq, Stage: done, Failure: failure})
}

func (r *Receiver) judge(id ID, v Verdict) {
	if was, open := r.open[id.seq]; id.origin != r.origin || !open || was.Stage >= v.Stage {
		return
	}
	if v.Stage == done && v.Failure == "" {
		delete(r.open, id.seq)
	} else {
		r.open[id.seq] = v
	}
	if r.opened {
		r.news = append(r.news, v)
		r.lane.wake()
	}
}

func (r *Receiver) greet() {
	r.knocking, r.resuming, r.opened, r.news = true, false, false, nil
	r.lane.wake()
}

func (r *Receiver) verdicts() []Verdict {
	var all []Verdict
	for _, seq := range slices.Sorted(maps.Keys(r.open)) {
		all = append(all, r.open[seq])
	}
	return all
}

func (r *Receiver) produce(head []byte, _ *Events) (_, body []byte) {
	switch {
	case r.knocking:
		r.knocking = false
		return appendUints(head, sayKnock), nil
	case r.resuming:
		r.resuming, r.news = false, r.verdicts()
		head = binary.AppendVarint(appendUints(head, sayResume, r.next), window-r.weight)
	case r.opened && (len(r.news) > 0 || r.freed >= window/4):
		head = binary.AppendVarint(appendUints(head, sayAcks), r.freed)
	default:
		return head, nil
	}
	for _, v := range r.news {
		head = v.append(head)
	}
	r.news, r.freed = r.news[:0], 0
	return head, nil
}

func (r *Receiver) consume(message *reader, clock *peerClock, ev *Events) {
	kind := message.uint()
	switch {
	case kind == sayOpen:
		r.meet(message.uint())
	case !r.opened:
		message.fail()
	case kind == sayEntry:
		seq := message.uint()
		e := Entry{Records: int(message.uint()), Tracked: message.uint() != 0}
		e.Stamp = clock.local(time.Duration(message.int()))
		e.Payload = message.data
		if message.err != nil || seq < r.next || e.Records < 0 || e.Records > MaxEntry {
			message.fail()
			return
		}
		r.admit(Delivery{e, ID{r.origin, seq}}, ev)
	case kind == sayEnd:
		r.ended = true
		r.changed(ev)
	case kind == sayForget:
		for message.more() {
			delete(r.open, message.uint())
		}
	default:
		message.fail()
	}
}

func (r *Receiver) meet(origin uint64) {
	if r.opened {
		return
	}
	if origin != r.origin {
		// What the last sender left in the queue is still delivered: it may
		// be the only copy.
		r.origin, r.next, r.open = origin, 0, map[uint64]Verdict{}
	}
	r.opened, r.resuming, r.knocking = true, true, false
	r.lane.wake()
}

func (r *Receiver) admit(d Delivery, ev *Events) {
	r.next = d.ID.seq + 1
	r.open[d.ID.seq] = Verdict{Seq: d.ID.seq}
	if r.ended {
		// The successor of a sender that died after its last entry is repeating
		// it. The original's result has no way back.
		r.freed += d.weight()
		r.Finish(d.ID, Lost)
		return
	}
	r.queue = append(r.queue, d)
	r.weight += d.weight()
	if len(r.queue) == 1 {
		r.changed(ev)
	}
}

func (r *Receiver) changed(ev *Events) {
	if r.OnChange != nil {
		ev.Wake = append(ev.Wake, r.OnChange)
	}
}

// A ReceiverState is a receiver on its way to another node.
type ReceiverState struct {
	Origin, Next uint64
	Open         []Verdict
	Ended        bool
}

// Snapshot returns the state of a detached receiver whose entries have all
// been taken.
func (r *Receiver) Snapshot() ReceiverState {
	return ReceiverState{Origin: r.origin, Next: r.next, Open: r.verdicts(), Ended: r.ended}
}

// RestoreReceiver continues from a snapshot. The caller owes a
// [Receiver.Finish] to each of the entries returned.
func RestoreReceiver(state ReceiverState) (*Receiver, []ID) {
	r := &Receiver{origin: state.Origin, next: state.Next, ended: state.Ended, open: map[uint64]Verdict{}}
	var owed []ID
	for _, v := range state.Open {
		r.open[v.Seq] = v
		if v.Stage != done {
			owed = append(owed, ID{r.origin, v.Seq})
		}
	}
	return r, owed
}
