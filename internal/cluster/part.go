package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// A part is one run of a plan.Part on this node.
type part struct {
	guest      *guest
	node       *Node
	jobID      uint64
	index      int
	generation uint32
	graph      graph.Graph
	originals  []*graph.Stage // for each stage of graph: its original, or the stage at the end of its route
	inlets     []*inlet
	outlets    []*outlet
	job        *actors.Job

	// pausing is closed when the part is to move. Its inlets stop.
	pausing chan struct{}
	// parting is closed when its outlets are to stop waiting for their receipts.
	parting chan struct{}

	// Under Node.state.
	suspending bool
	halted     bool // its routes are detached for good
	over       bool
	failure    placement.Event // that has been reported, or Progressed
	reported   stats.Counts
	partitions []stats.Partition // as reported
	troubles   []string          // as reported
	introduced bool              // figures have been sent
	partingIn  *time.Timer
}

// preparePart returns a part whose job must then be started or abandoned.
func preparePart(g *guest, order *start, saved *partState) (*part, error) {
	p := &part{
		guest: g, node: g.node, jobID: g.assignment.Job, index: order.Part, generation: g.assignment.Places[order.Part].Generation,
		pausing: make(chan struct{}), parting: make(chan struct{}),
	}
	p.build(order.Again, saved)
	if err := p.node.engine.Check(&p.graph); err != nil {
		return nil, err
	}
	p.job = p.node.engine.Prepare(&p.graph)
	p.job.SetPart(p.describe())
	for _, out := range p.outlets {
		out.running = p.job.Core().Stages[slices.Index(p.graph.Stages, out.stage)]
	}
	return p, nil
}

func startPart(g *guest, order *start, savedAt time.Duration) (*part, error) {
	saved, err := readState(order.State)
	if err != nil {
		return nil, err
	}
	p, err := preparePart(g, order, saved)
	if err != nil {
		return nil, err
	}
	if err := p.restore(saved, savedAt); err != nil {
		p.node.watchers.Go(p.job.Abandon)
		return nil, err
	}
	p.job.Start()
	p.node.watchers.Go(p.watch)
	return p, nil
}

// suspend begins to move the part away.
func (p *part) suspend() {
	if p.suspending || p.over || p.halted {
		return
	}
	p.suspending = true
	p.node.wire.Lock()
	for _, in := range p.inlets {
		if in.paused = !in.receiver.Ended(); in.paused {
			in.detach()
		}
	}
	p.node.wire.Unlock()
	close(p.pausing)
	p.makeRoom()
	if !p.guest.layout.Parts[p.index].Sources {
		close(p.parting)
		return
	}
	// A source's done functions cannot move, so give their messages time to finish.
	p.job.Drain()
	p.partingIn = time.AfterFunc(p.node.config.FailAfter/2, func() { close(p.parting) })
}

// makeRoom lets each outlet take on as many records as the part holds, so that a move need not
// wait for the stages below. A stage that makes more of them than that is held back as usual.
func (p *part) makeRoom() {
	held := int64(len(p.inlets) * message.MaxTrain)
	unsent := p.job.Unsent()
	for i, s := range p.job.Stats(false).Stages {
		held += s.Waiting + unsent[i]
	}
	for _, out := range p.outlets {
		out.spare.Store(held + 1)
		out.signal()
	}
}

// halt detaches the part's routes for good.
func (p *part) halt() {
	p.halted = true
	if p.partingIn != nil {
		p.partingIn.Stop()
	}
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	for _, in := range p.inlets {
		in.detach()
	}
	for _, out := range p.outlets {
		for _, b := range out.branches {
			b.sender.Detach()
			b.peer = nil
		}
	}
}

// cancel halts first, so that what is dropped here is not released upstream.
func (p *part) cancel() {
	p.halt()
	p.job.Cancel()
}

// watch sees the part out.
func (p *part) watch() {
	<-p.job.Done()
	n, last := p.node, p.report(placement.Finished)
	last.Figures, last.Servers = p.figures(true), n.engine.ServerStats()
	n.now(func() {
		p.reportFailure()
		switch cancelled, failure := p.job.Trouble(); {
		case cancelled || p.halted:
			last.Event, last.Err = placement.Stopped, p.job.Err()
		case p.graph.Durable != nil || p.complete():
		case failure != nil: // a source failed, and the job was to drain
			p.fail(failure)
			last.Event = placement.Stopped
		default:
			p.halt()
			last.Event = placement.Suspended
		}
	})
	savedAt := n.clock.Now()
	var err error
	if last.Event == placement.Suspended {
		last.State, err = p.save(savedAt) // slow, so not under the lock
	}
	p.job.Release()
	n.now(func() {
		g := p.guest
		if err != nil {
			p.fail(fmt.Errorf("flow %q: %w", p.graph.Name, err))
			last.Event = placement.Stopped
		}
		// A finished part stays, to tell any successor of a neighbour so.
		if p.over = true; last.Event != placement.Finished {
			g.parts = slices.DeleteFunc(g.parts, func(other *part) bool { return other == p })
		}
		g.owner.awaited = g.owner.up
		g.owner.sendStamped(stamped{control{Report: last}, savedAt})
	})
}

// complete reports whether a part that is done has nothing left to take or to send.
func (p *part) complete() bool {
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	for _, out := range p.outlets {
		if slices.ContainsFunc(out.branches, func(b *branch) bool { return !b.closed || !b.sender.Settled() }) {
			return false
		}
	}
	return !slices.ContainsFunc(p.inlets, func(in *inlet) bool { return in.paused })
}

func (p *part) report(e placement.Event) *report {
	return &report{Job: p.jobID, Report: placement.Report{Part: p.index, Generation: p.generation, Event: e}}
}

// reportFailure tells the owner as soon as the part has failed, since it may
// not end until other parts do.
func (p *part) reportFailure() {
	switch cancelled, err := p.job.Trouble(); {
	case err == nil:
	case cancelled:
		p.fail(err)
	default:
		p.tell(placement.Faltered, err)
	}
}

// fail ends the whole job.
func (p *part) fail(err error) { p.tell(placement.Failed, err) }

func (p *part) tell(e placement.Event, err error) {
	if p.failure != e && p.failure != placement.Failed && err != nil {
		p.failure = e
		r := p.report(e)
		r.Error, r.Err = err.Error(), err
		p.guest.owner.send(control{Report: r})
	}
}

// reportProgress sends the part's figures if they have changed.
func (p *part) reportProgress() {
	var total stats.Counts
	now := p.job.Stats(false)
	for _, s := range now.Stages {
		total.Add(s.Counts)
	}
	unchanged := total == p.reported && slices.Equal(now.Partitions, p.partitions) && slices.Equal(now.Troubles, p.troubles)
	if !unchanged || !p.introduced {
		p.reported, p.partitions, p.troubles = total, now.Partitions, now.Troubles
		p.introduced = true
		r := p.report(placement.Progressed)
		r.Figures, r.Servers = p.figures(true), p.node.engine.ServerStats()
		p.guest.owner.send(control{Report: r})
	}
}
