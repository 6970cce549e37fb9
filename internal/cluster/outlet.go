package cluster

import (
	"slices"
	"sync/atomic"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
)

// fullEntry is the size at which records stop joining an entry.
const fullEntry = 16 << 10

// An outlet is the last stage on an edge that leaves its part. It has a branch
// to each shard of the stage below.
type outlet struct {
	part     *part
	stage    *graph.Stage
	running  *engine.Stage
	below    *graph.Stage
	belowLog bool // its records may come of a log
	prior    feedback.Report
	branches []*branch
	changed  chan struct{}
	progress message.Progress // the last that it sent
	// spare is how many records it may yet take on with no room for them, so that its part can move.
	spare atomic.Int64
}

func newOutlet(p *part, r plan.Route, below *graph.Stage) *outlet {
	o := &outlet{
		part: p, below: below, prior: p.guest.prior(below), changed: make(chan struct{}, 1),
		progress: message.Progress{Watermark: message.BeforeTime}, belowLog: below.Inputs[r.Input].From.FollowsLog(),
	}
	// Its queue stands in for that of the stage below while the link is full.
	o.stage = &graph.Stage{
		Name: below.Inputs[r.Input].From.Name + " -> " + below.Name, Kind: graph.Outlet,
		Code: engine.WireOf(below).Outlet(o), Readers: []*graph.Stage{below},
		Labelled: below.Labelled, InOrder: below.InOrder, Answers: below.Answers, Batched: below.Batched, KeyOrder: below.KeyOrder,
		Settings: graph.Settings{
			Parallel: 1, Server: graph.CPU, Capacity: below.Capacity, MaxBytes: below.MaxBytes, OnFull: below.OnFull, Skip: below.Skip, Cost: below.Cost,
		},
	}
	return o
}

func (o *outlet) addBranch(route int, sender *link.Sender) {
	b := &branch{attachment: attachment{route: route}, outlet: o}
	b.setSender(sender)
	o.branches = append(o.branches, b)
}

// carries reports whether a route is another branch of the outlet's edge.
func (o *outlet) carries(r plan.Route) bool {
	first := o.part.guest.layout.Routes[o.branches[0].route]
	return r.Stage == first.Stage && r.Input == first.Input
}

// backlog is called with Node.wire held.
func (o *outlet) backlog() (records int) {
	for _, b := range o.branches {
		records += b.sender.Backlog()
	}
	return records
}

func (o *outlet) signal() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// feedback returns the paths below, by way of the slowest shard.
func (o *outlet) feedback() feedback.Report {
	var reports []feedback.Report
	for _, b := range o.branches {
		if r := b.below.Load(); r != nil {
			reports = append(reports, *r)
		}
	}
	if reports == nil {
		return o.prior
	}
	return feedback.Join(reports...)
}

// choose returns the branch that a value takes.
func (o *outlet) choose(v engine.Outgoing) *branch {
	switch {
	case len(o.branches) == 1:
		return o.branches[0]
	case o.below.Key != nil:
		shard, _ := plan.Groups{Replicas: o.below.Parallel, Shards: len(o.branches)}.Place(v.Hash())
		return o.branches[shard]
	}
	return slices.MinFunc(o.branches, func(a, b *branch) int { return int(a.backlog() - b.backlog()) })
}

// Put implements engine.Exit.
func (o *outlet) Put(t *engine.Train, v engine.Outgoing) error {
	b, ticket := o.choose(v), t.Current.Ticket
	// A tracked record travels alone, so that its result waits for no other.
	alone := ticket != nil && ticket.Tracked
	if alone || message.LabelOf(t.Current).Class != b.class { // an entry takes up the room of one class
		b.push()
	}
	if err := b.add(t, v); err != nil {
		return err
	}
	if b.full && o.spare.Load() > 0 {
		o.spare.Add(-1)
	}
	if alone || len(b.buffer) >= fullEntry {
		b.push()
		if b.full {
			o.awaitRoom(t, false)
		}
	}
	return nil
}

// Advance implements engine.Exit. Nothing waits to fill an entry: the train's
// records leave with the train.
func (o *outlet) Advance(t *engine.Train) {
	progress := t.Progress
	moved := !progress.Same(o.progress)
	told, durable := progress, o.part.graph.Durable != nil
	if !durable {
		told.Phase = message.Open // closing the edge says the rest
		moved = progress.Watermark != message.AfterTime && !told.Same(o.progress)
	}
	full := false
	for _, b := range o.branches {
		if moved {
			b.addProgress(t, told)
		}
		b.push()
		full = full || b.full
	}
	o.progress = progress
	if len(t.Flushes) > 0 {
		o.sendFlush(t.Flushes, 0)
	}
	if progress.Phase == message.Open || durable {
		if full {
			o.awaitRoom(t, moved)
		}
		return
	}
	o.finish(t)
}

// finish follows the last record of an outlet in a job that is not durable. The part is not over until all that it sent is.
func (o *outlet) finish(t *engine.Train) {
	var last *farFlush // nil unless a log may ask, after the end, whether all has finished
	if t.Progress.Phase == message.Ended {
		if o.belowLog {
			last = o.sendFlush(nil, isEnded)
		}
		o.part.node.withWire(func(*link.Events) {
			for _, b := range o.branches {
				b.closed = true
				b.sender.Close()
				b.peer.kick()
			}
		})
	}
	o.await(t, o.part.parting, func() bool {
		if last != nil && last.state.Load() == flushUnderWay {
			return false
		}
		return !slices.ContainsFunc(o.branches, func(b *branch) bool { return !b.sender.Settled() })
	})
	if last == nil || last.state.Load() != flushFinished {
		o.running.LeaveUnfinished()
	}
}

// Cut implements engine.Exit.
func (o *outlet) Cut() {
	for _, b := range o.branches {
		b.buffer, b.stamp = append(b.buffer, isBarrier), o.part.node.clock.Now()
		b.push()
	}
}

// Save implements engine.Exit.
func (*outlet) Save() bool { return true }

func (o *outlet) awaitRoom(t *engine.Train, everywhere bool) {
	room := o.room(everywhere)
	o.await(t, nil, func() bool { return room() || o.spare.Load() > 0 })
}

// room returns the test for going on. Where any shard will do for a record,
// one with room is enough, unless there is progress, which goes to all.
func (o *outlet) room(everywhere bool) func() bool {
	everywhere = everywhere || o.below.Key != nil
	return func() bool {
		open := 0
		for _, b := range o.branches {
			if b.full = !b.sender.Room(); !b.full {
				open++
			}
		}
		return open == len(o.branches) || open > 0 && !everywhere
	}
}

// await waits, holding no worker, until ready or giveUp. It calls ready with
// the wire locked.
func (o *outlet) await(t *engine.Train, giveUp <-chan struct{}, ready func() bool) {
	n := o.part.node
	check := func() bool {
		n.wire.Lock()
		defer n.wire.Unlock()
		return ready()
	}
	if check() {
		return
	}
	t.Await(func() {
		for !check() {
			select {
			case <-o.changed:
			case <-giveUp:
				return
			case <-t.Job.Done():
				return
			}
		}
	})
}
