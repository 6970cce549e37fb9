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

	extra     int64 // credit beyond the least
	taken     int64 // weight, since
	since     time.Duration
	roundTrip time.Duration

	lane     *lane
	knocking bool
	resuming bool
	opened   bool
	freed    int64
	news     []Verdict
}

// An ID names an entry to the receiver that delivered it.
type ID struct{ Origin, Seq uint64 }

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
func (r *Receiver) Take(now time.Duration) (Delivery, bool) {
	if len(r.queue) == 0 {
		return Delivery{}, false
	}
	d := r.queue[0]
	r.queue[0], r.queue = Delivery{}, r.queue[1:]
	r.weight -= d.weight()
	r.resize(now, d.weight())
	// Credit mostly rides with verdicts. It goes alone before the sender runs dry.
	if r.freed += d.weight(); r.freed >= window/4 {
		r.lane.wake()
	}
	return d, true
}

// resize fits the edge's credit to the rate at which entries are taken.
func (r *Receiver) resize(now time.Duration, weight int64) {
	r.taken += weight
	if elapsed := now - r.since; elapsed >= windowSlack {
		wanted := float64(r.taken) * float64(3*r.roundTrip+windowSlack) / float64(elapsed)
		extra := int64(min(max(wanted, window), maxWindow)) - window
		r.freed += extra - r.extra
		r.extra, r.taken, r.since = extra, 0, now
	}
}

// Ended reports whether the input has ended and all of it has been taken.
func (r *Receiver) Ended() bool { return r.ended && len(r.queue) == 0 }

// Waiting reports whether there is an entry to take.
func (r *Receiver) Waiting() bool { return len(r.queue) > 0 }

// Backlog returns how many records there are to take.
func (r *Receiver) Backlog() (records int) {
	for _, d := range r.queue {
		records += d.Records
	}
	return records
}

// End stands in for the end of input from a sender that has finished and gone.
func (r *Receiver) End() { r.ended = true }

// Release tells the sender that it need not keep a tracked entry.
func (r *Receiver) Release(id ID) { r.judge(id, Verdict{Seq: id.Seq, Stage: released}) }

// Finish tells the sender that an entry is done. The failure is empty for success.
func (r *Receiver) Finish(id ID, failure string) {
	r.judge(id, Verdict{Seq: id.Seq, Stage: done, Failure: failure})
}

func (r *Receiver) judge(id ID, v Verdict) {
	if was, open := r.open[id.Seq]; id.Origin != r.origin || !open || was.Stage >= v.Stage {
		return
	}
	if v.Stage == done && v.Failure == "" {
		delete(r.open, id.Seq)
	} else {
		r.open[id.Seq] = v
	}
	if r.opened {
		if last := len(r.news) - 1; last >= 0 && r.news[last].Seq == v.Seq {
			r.news = r.news[:last]
		}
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
		head = binary.AppendVarint(appendUints(head, sayResume, r.next), window+r.extra-r.weight)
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
		e.Payload, r.roundTrip = message.data, clock.roundTrip
		if message.err != nil || seq < r.next || e.Records < 0 || e.Records > maxEntry {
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
	r.next = d.ID.Seq + 1
	r.open[d.ID.Seq] = Verdict{Seq: d.ID.Seq}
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
	Queue        []Delivery // stamps count from when the snapshot was taken
	Ended        bool
}

// Snapshot detaches the receiver and returns its state.
func (r *Receiver) Snapshot(now time.Duration) ReceiverState {
	r.Detach()
	state := ReceiverState{Origin: r.origin, Next: r.next, Open: r.verdicts(), Ended: r.ended}
	for _, d := range r.queue {
		d.Stamp -= now
		state.Queue = append(state.Queue, d)
	}
	return state
}

// RestoreReceiver continues from a snapshot taken at the given time on this
// node's clock. It also returns the entries that had been taken and were not
// done, to each of which the caller owes a [Receiver.Finish].
func RestoreReceiver(state ReceiverState, taken time.Duration) (_ *Receiver, owed []ID) {
	r := &Receiver{origin: state.Origin, next: state.Next, ended: state.Ended, open: map[uint64]Verdict{}}
	queued := map[ID]bool{}
	for _, d := range state.Queue {
		d.Stamp += taken
		r.queue, r.weight, queued[d.ID] = append(r.queue, d), r.weight+d.weight(), true
	}
	for _, v := range state.Open {
		r.open[v.Seq] = v
		if id := (ID{r.origin, v.Seq}); v.Stage != done && !queued[id] {
			owed = append(owed, id)
		}
	}
	return r, owed
}
