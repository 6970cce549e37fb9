package cluster

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// maxState leaves room in a control message for the assignment that goes with a state.
const maxState = link.MaxControl - 16<<20

// partState is a suspended part.
type partState struct {
	Stages    map[int][][]byte // by stage, the state of each replica
	Senders   map[int]link.SenderState
	Receivers map[int]link.ReceiverState
}

func readState(data []byte) (*partState, error) {
	if data == nil {
		return &partState{}, nil
	}
	state, err := codec.Unmarshal[partState](data)
	if err != nil {
		return nil, fmt.Errorf("it cannot read the state that was handed over: %w", err)
	}
	return &state, nil
}

// eachState visits the stages that keep any, by their places in the part and in the whole flow.
func (p *part) eachState(visit func(own, original int) error) error {
	l := p.guest.layout
	if !l.Parts[p.index].Fed { // its input has ended, and its state been flushed
		return nil
	}
	for i, s := range p.graph.Stages {
		if s.Code.Keeps() == nil {
			continue
		}
		if err := visit(i, l.Index[p.originals[i]]); err != nil {
			return fmt.Errorf("the state of stage %q cannot move: %w", s.Name, err)
		}
	}
	return nil
}

// save returns the state of a part that has halted and is done.
func (p *part) save(now time.Duration) ([]byte, error) {
	state := partState{Stages: map[int][][]byte{}, Senders: map[int]link.SenderState{}, Receivers: map[int]link.ReceiverState{}}
	p.saveRoutes(&state, now)
	err := p.eachState(func(own, original int) (err error) {
		state.Stages[original], err = p.job.Save(own, now)
		return err
	})
	if err != nil {
		return nil, err
	}
	data, err := codec.Marshal(state)
	if len(data) > maxState {
		return nil, fmt.Errorf("the state of stages %q takes %d MiB, and at most %d MiB can move between nodes",
			p.guest.layout.Names(p.index), len(data)>>20, maxState>>20)
	}
	return data, err
}

func (p *part) saveRoutes(state *partState, now time.Duration) {
	p.node.delivering.Lock()
	defer p.node.delivering.Unlock()
	p.node.wire.Lock()
	defer p.node.wire.Unlock()
	for _, in := range p.inlets {
		// A failure that waits on its ticket for the rest would be left behind.
		for a := range in.tracked {
			if err := a.Err(); err != nil {
				in.receiver.Finish(a.id, describe(err))
			}
		}
		state.Receivers[in.route] = in.receiver.Snapshot(now)
	}
	for _, out := range p.outlets {
		for _, b := range out.branches {
			state.Senders[b.route] = b.sender.Snapshot(now)
		}
	}
}

// restore gives a prepared part the state that it had on its last node.
func (p *part) restore(saved *partState, savedAt time.Duration) error {
	c := &carry{node: p.node, owed: map[*inlet][]link.ID{}}
	c.Follow(c)
	c.Tracked = true
	for _, in := range p.inlets {
		if state, ok := saved.Receivers[in.route]; ok {
			var receiver *link.Receiver
			receiver, c.owed[in] = link.RestoreReceiver(state, savedAt)
			in.setReceiver(receiver)
		}
	}
	for _, out := range p.outlets {
		for _, b := range out.branches {
			if state, ok := saved.Senders[b.route]; ok {
				b.setSender(link.RestoreSender(state, savedAt, func(k link.Kept) link.Receipt {
					c.Retain()
					r := &receipt{tickets: []*message.Ticket{&c.Ticket}, tracked: k.Entry.Tracked}
					if k.Released {
						r.Released()
					}
					return r
				}))
			}
		}
	}
	err := p.eachState(func(own, original int) error {
		return p.job.Restore(own, saved.Stages[original], state.Move{At: savedAt, Carry: &c.Ticket})
	})
	c.Release(nil)
	return err
}

// A carry is the one ticket of all the entries that were unfinished when their
// part moved. Which of them led to what is forgotten, so they finish together:
// when everything that moved with them has.
type carry struct {
	message.Ticket
	node *Node
	owed map[*inlet][]link.ID
}

func (c *carry) Settled() { c.each((*link.Receiver).Release) }

func (c *carry) Done(err error) {
	failure := describe(err)
	c.each(func(r *link.Receiver, id link.ID) { r.Finish(id, failure) })
}

func (c *carry) each(judge func(*link.Receiver, link.ID)) {
	c.node.wire.Lock()
	defer c.node.wire.Unlock()
	for in, ids := range c.owed {
		for _, id := range ids {
			judge(in.receiver, id)
		}
		in.peer.kick()
	}
}
