package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/wake"
)

// An inlet is the first stage on an edge that enters its part: the downstream
// end of a route.
type inlet struct {
	attachment
	part    *part
	stage   *graph.Stage
	below   *graph.Stage
	changed chan struct{}
	report  atomic.Pointer[feedback.Report]
	opened  atomic.Int64 // when it was last attached

	lastFlushes []*arrival // that wait for the end of input; only run uses them

	// Under Node.wire.
	receiver *link.Receiver
	tracked  map[*arrival]bool
	waiters  map[farCaller]*arrival
	gone     []farCaller
	paused   bool // its input will go on at another node
	source   *engine.Source
	transit  time.Duration // recent time from outlet to inlet

	// Under Node.state.
	told   *feedback.Report
	prices prices
	// idleUntil is how long the upstream end's word that it has nothing holds.
	// An input that is cut off sends no such word, and so is never idle.
	idleUntil time.Duration
}

func newInlet(p *part, route int, below *graph.Stage) *inlet {
	in := &inlet{attachment: attachment{route: route}, part: p, below: below, changed: make(chan struct{}, 1), tracked: map[*arrival]bool{}, waiters: map[farCaller]*arrival{}}
	above := below.Inputs[p.guest.layout.Routes[route].Input].From
	in.stage = &graph.Stage{
		Name: above.Name + " -> " + below.Name, Kind: graph.Inlet,
		Code: engine.WireOf(below).Inlet(in.run), Readers: []*graph.Stage{below},
	}
	in.setReceiver(&link.Receiver{})
	return in
}

func (in *inlet) setReceiver(r *link.Receiver) { in.receiver, r.OnChange = r, in.signal }

func (in *inlet) signal() { wake.Nudge(in.changed) }

// connect follows a change of the inlet's attachment. It is called with both locks held.
func (in *inlet) connect(reattached, gone bool, ev *link.Events) {
	if reattached && in.peer == nil {
		in.receiver.Detach()
	} else if reattached {
		in.receiver.Attach(in.peer.session, in.channel)
		in.told = nil
		in.opened.Store(int64(in.part.node.clock.Now()))
		in.peer.kick()
	}
	if gone {
		in.receiver.End()
		ev.Wake = append(ev.Wake, in.signal)
	}
}

func (in *inlet) detach() {
	in.receiver.Detach()
	in.peer = nil
}

func (in *inlet) run(ctx context.Context, entrance engine.Entrance) error {
	p, progress := in.part, message.Progress{Watermark: message.BeforeTime}
	entrance.SetBusy(true)
	defer entrance.SetBusy(false)
	breather := p.node.engine.Breather() // decoding may keep a core busy
	for {
		select {
		case <-p.pausing:
			if !in.ended() {
				progress.Phase = message.Suspended
				in.end(entrance, progress)
				return nil
			}
		default:
		}
		if a, entry := in.take(entrance.Source); a != nil {
			if err := in.relay(ctx, entrance, a, entry, &progress); err != nil {
				return in.failed(ctx, err)
			}
			breather.Breathe()
			continue
		}
		if in.ended() {
			last := message.Progress{Watermark: message.AfterTime, Born: entrance.Clock().Now(), Phase: message.Ended}
			if in.below.EventTime { // the last watermark still counts, beside an input that is idle
				last.Watermark = progress.Watermark
			}
			in.end(entrance, last)
			return nil
		}
		select {
		case <-in.changed:
			breather.Rested()
		case <-p.pausing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// failed stops the job. Returning the error would only drain it, as if the
// input had ended.
func (in *inlet) failed(ctx context.Context, err error) error {
	p := in.part
	if ctx.Err() == nil {
		p.node.later(func() {
			p.fail(fmt.Errorf("flow %q: stage %q cannot read its input: %w", p.graph.Name, in.below.Name, err))
			p.cancel()
		})
	}
	<-ctx.Done()
	return ctx.Err()
}

func (in *inlet) ended() bool {
	in.part.node.wire.Lock()
	defer in.part.node.wire.Unlock()
	return in.receiver.Ended()
}

func (in *inlet) take(source *engine.Source) (*arrival, link.Entry) {
	n := in.part.node
	now := n.clock.Now()
	n.wire.Lock()
	defer n.wire.Unlock()
	in.source = source
	d, ok := in.receiver.Take(now)
	if !ok {
		return nil, link.Entry{}
	}
	in.peer.kick()
	in.transit += (max(now-d.Stamp, 0) - in.transit) / 8
	a := &arrival{inlet: in, id: d.ID}
	a.Follow(a)
	if a.Tracked = d.Tracked; a.Tracked {
		in.tracked[a] = true
	}
	return a, d.Entry
}

// relay emits an entry's records, and passes on its progress.
func (in *inlet) relay(ctx context.Context, entrance engine.Entrance, a *arrival, entry link.Entry, progress *message.Progress) error {
	var it item
	var derived []*message.Ticket
	before := *progress
	for data := entry.Payload; len(data) > 0; {
		var err error
		if data, err = it.read(data); err != nil {
			return err
		}
		if it.flags&isBarrier != 0 { // it has an entry to itself
			if in.part.graph.Durable == nil {
				in.flush(entrance, a, it.flags)
			} else if err := entrance.Cross(ctx); err != nil {
				return err
			}
			continue
		}
		h := message.Header{Born: entry.Stamp - it.age, Time: it.time, Mark: it.mark, Ticket: &a.Ticket}
		if it.flags&isProgress != 0 {
			*progress = message.Progress{Watermark: max(it.time, progress.Watermark), Born: h.Born, Idle: it.flags&isIdle != 0, Phase: it.phase()}
			progress.Timeless, progress.Loaded = it.mark&isTimeless != 0, it.mark&isLoaded != 0
			progress.CutShort = it.mark&isCutShort != 0
			continue
		}
		if it.flags&hasCaller != 0 {
			a.Caller = in.part.guest.resolve(it.callers)
		}
		if it.flags&hasLabel != 0 {
			label, err := in.label(&it, h.Born, a)
			if err != nil {
				return err
			}
			a.Retain()
			h.Ticket = message.Relabel(&a.Ticket, label)
			derived = append(derived, h.Ticket)
		}
		if observer := in.part.node.engine.Observer(); it.flags&hasTrace != 0 && observer != nil {
			clock := entrance.Clock()
			h.Ticket.Retain()
			h.Ticket = message.Derive(h.Ticket)
			h.Ticket.Trace = observer.Import(&in.part.graph, clock, it.trace, h.Born, clock.Now(), message.Opening{Stage: in.below.Name, At: time.Duration(in.opened.Load())})
			derived = append(derived, h.Ticket)
		}
		if data, err = entrance.Decode(h, data); err != nil {
			return err
		}
	}
	if err := entrance.Flush(ctx); err != nil {
		return err
	}
	if !progress.Same(before) {
		entrance.Advance(*progress)
	}
	for _, ticket := range derived {
		ticket.Release(nil)
	}
	a.Release(nil)
	return nil
}

// watchSilence tells the engine whether the inlet's silence could be idleness.
func (in *inlet) watchSilence() {
	n := in.part.node
	n.wire.Lock()
	defer n.wire.Unlock()
	if in.source == nil || in.receiver.Ended() {
		return
	}
	in.source.SetBusy(n.clock.Now() > in.idleUntil || in.receiver.Waiting())
}

// feedback returns what the upstream end has not heard, with the link's delay
// added. It is nil if there is nothing new, or nobody to tell.
func (in *inlet) feedback() (paths []path) {
	report := in.report.Load()
	if report == in.told || in.peer == nil {
		return nil
	}
	in.told = report
	n := in.part.node
	n.wire.Lock()
	transit, flight := in.transit, in.peer.session.Health().RoundTrip/2
	n.wire.Unlock()
	in.prices.turnOver()
	for _, p := range report.Paths {
		packed := in.prices.pack(in.part.guest, p)
		stages := packed.Stages
		// Waiting for credit is waiting for the stage, in a longer queue.
		stages[0].Link += min(flight, transit)
		stages[0].Wait += max(transit-flight, 0)
		paths = append(paths, packed)
	}
	return paths
}

// An arrival is the ticket of an entry's records on this node.
type arrival struct {
	message.Ticket
	inlet *inlet
	id    link.ID
	// If its record has a waiter.
	caller      farCaller
	stopWaiting context.CancelFunc
}

func (a *arrival) Settled() {
	in := a.inlet
	in.part.node.wire.Lock()
	defer in.part.node.wire.Unlock()
	if a.Tracked {
		in.receiver.Release(a.id)
	} else {
		in.receiver.Finish(a.id, "")
	}
	in.peer.kick()
}

func (a *arrival) Done(err error) {
	if !a.Tracked {
		return
	}
	in, failure := a.inlet, describe(err)
	if a.stopWaiting != nil {
		a.stopWaiting()
	}
	in.part.node.wire.Lock()
	defer in.part.node.wire.Unlock()
	if in.waiters[a.caller] == a {
		delete(in.waiters, a.caller)
	}
	delete(in.tracked, a)
	in.receiver.Finish(a.id, failure)
	in.peer.kick()
}
