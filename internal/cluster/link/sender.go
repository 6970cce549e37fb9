package link

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"
)

// A Sender is the upstream end of an edge.
type Sender struct {
	// OnChange, if set, is woken when Room or Settled may have become true.
	OnChange func()

	origin uint64 // tells this sender's numbering from that of one that died
	next   uint64
	unsent []*kept
	weight int64            // of unsent
	sent   map[uint64]*kept // and not done
	closed bool
	moot   bool

	lane    *lane
	opening bool
	resumed bool
	ended   bool
	credit  int64
	forget  []uint64
}

// A Kept is an entry that is not done. Once released it has no payload.
type Kept struct {
	Seq      uint64
	Entry    Entry
	Released bool
}

type kept struct {
	Kept
	receipt Receipt
}

// NewSender returns a detached sender. Its origin must differ from that of
// every earlier sender on the edge, and not be zero.
func NewSender(origin uint64) *Sender {
	return &Sender{origin: origin, sent: map[uint64]*kept{}}
}

// Attach moves the sender to a channel, which it must not have used before.
func (s *Sender) Attach(session *Session, channel Channel) {
	s.Detach()
	s.lane = session.open(laneEntries, channel, s)
	s.greet()
}

// Detach takes the sender off its channel. It keeps its entries.
func (s *Sender) Detach() {
	s.lane.close()
	s.lane = nil
}

// Room reports whether the caller should push more.
func (s *Sender) Room() bool { return s.weight < maxUnsent }

// Settled reports whether every entry pushed is done.
func (s *Sender) Settled() bool { return len(s.unsent)+len(s.sent) == 0 }

// Backlog returns how many records wait to be sent.
func (s *Sender) Backlog() (records int) {
	for _, k := range s.unsent {
		records += k.Entry.Records
	}
	return records
}

// Push queues an entry of up to 65 MiB, whether or not there is
// room. The receipt may be nil.
func (s *Sender) Push(e Entry, receipt Receipt, ev *Events) {
	k := &kept{Kept{Seq: s.next, Entry: e}, receipt}
	s.next++
	if s.moot {
		s.finish(k, Lost, ev)
		return
	}
	s.unsent = append(s.unsent, k)
	s.weight += e.weight()
	if s.resumed && s.credit > 0 {
		s.lane.wake()
	}
}

// Close marks the end of input, after the entries pushed so far.
func (s *Sender) Close() {
	s.closed = true
	s.lane.wake()
}

// Abandon detaches the sender for good. Its entries, now and later, end as [Lost].
func (s *Sender) Abandon(ev *Events) {
	s.Detach()
	for _, k := range s.all() {
		s.finish(k, Lost, ev)
	}
	s.unsent, s.weight, s.moot = nil, 0, true
	s.changed(ev)
}

// all returns the entries that are not done, in order.
func (s *Sender) all() []*kept {
	all := slices.AppendSeq(slices.Clone(s.unsent), maps.Values(s.sent))
	slices.SortFunc(all, func(a, b *kept) int { return cmp.Compare(a.Seq, b.Seq) })
	return all
}

func (s *Sender) finish(k *kept, failure string, ev *Events) {
	delete(s.sent, k.Seq)
	if k.receipt != nil {
		ev.Outcomes = append(ev.Outcomes, Outcome{receipt: k.receipt, done: true, failure: failure})
	}
}

func (s *Sender) changed(ev *Events) {
	if s.OnChange != nil {
		ev.Wake = append(ev.Wake, s.OnChange)
	}
}

func (s *Sender) greet() {
	s.opening, s.resumed, s.ended, s.forget = true, false, false, nil
	s.lane.wake()
}

func (s *Sender) produce(head []byte, ev *Events) (_, body []byte) {
	switch {
	case s.opening:
		s.opening = false
		return appendUints(head, sayOpen, s.origin), nil
	case !s.resumed:
	case len(s.forget) > 0:
		head = appendUints(appendUints(head, sayForget), s.forget...)
		s.forget = nil
	case len(s.unsent) > 0 && s.credit > 0:
		k, full := s.unsent[0], !s.Room()
		s.unsent[0], s.unsent = nil, s.unsent[1:]
		s.sent[k.Seq] = k
		s.weight -= k.Entry.weight()
		s.credit -= k.Entry.weight()
		if full && s.Room() {
			s.changed(ev)
		}
		head = appendUints(head, sayEntry, k.Seq, uint64(k.Entry.Records), bit(k.Entry.Tracked))
		return binary.AppendVarint(head, int64(k.Entry.Stamp)), k.Entry.Payload
	case len(s.unsent) == 0 && s.closed && !s.ended:
		s.ended = true
		return appendUints(head, sayEnd), nil
	}
	return head, nil
}

func (s *Sender) consume(message *reader, _ *peerClock, ev *Events) {
	switch message.uint() {
	case sayKnock:
		s.opening = !s.resumed
	case sayResume:
		s.resume(message, ev)
	case sayAcks:
		s.credit += message.int()
		for message.more() {
			s.apply(message.verdict(), ev)
		}
	default:
		message.fail()
	}
	if s.closed && s.Settled() {
		s.changed(ev)
	}
	s.lane.wake()
}

func (s *Sender) apply(v Verdict, ev *Events) {
	if v.Failure != "" {
		s.forget = append(s.forget, v.Seq)
	}
	switch k := s.sent[v.Seq]; {
	case k == nil:
	case v.Stage == done:
		s.finish(k, v.Failure, ev)
	case v.Stage == released && !k.Released:
		k.Released, k.Entry.Payload = true, nil
		if k.receipt != nil {
			ev.Outcomes = append(ev.Outcomes, Outcome{receipt: k.receipt})
		}
	}
}

// resume squares the sender's books with the receiver's.
func (s *Sender) resume(message *reader, ev *Events) {
	next, credit := message.uint(), message.int()
	open := map[uint64]Verdict{}
	for message.more() {
		v := message.verdict()
		open[v.Seq] = v
	}
	if message.err != nil {
		return
	}
	all := s.all()
	s.unsent, s.weight, s.credit, s.resumed = nil, 0, credit, true
	clear(s.sent)
	for _, k := range all {
		v, listed := open[k.Seq]
		delete(open, k.Seq)
		switch {
		case listed:
			s.sent[k.Seq] = k
			s.apply(v, ev)
		case k.Seq < next:
			s.finish(k, "", ev)
		case k.Released:
			s.finish(k, Lost, ev)
		default:
			s.unsent = append(s.unsent, k)
			s.weight += k.Entry.weight()
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(open)) { // failures that were heard before
		s.apply(open[seq], ev)
	}
	s.changed(ev)
}

// A SenderState is a sender on its way to another node.
type SenderState struct {
	Origin, Next uint64
	Kept         []Kept // stamps count from when the snapshot was taken
}

// Snapshot detaches the sender and returns its state. Its receipts hear no more.
func (s *Sender) Snapshot(now time.Duration) SenderState {
	s.Detach()
	state := SenderState{Origin: s.origin, Next: s.next}
	for _, k := range s.all() {
		moved := k.Kept
		moved.Entry.Stamp -= now
		state.Kept = append(state.Kept, moved)
	}
	return state
}

// RestoreSender continues, once only, from a snapshot taken at the given time
// on this node's clock. It asks for a new receipt for each entry.
func RestoreSender(state SenderState, taken time.Duration, receipt func(Kept) Receipt) *Sender {
	s := NewSender(state.Origin)
	s.next = state.Next
	for _, k := range state.Kept {
		k.Entry.Stamp += taken
		s.unsent = append(s.unsent, &kept{k, receipt(k)})
		s.weight += k.Entry.weight()
	}
	return s
}
