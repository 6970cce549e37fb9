package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/actord/actord/internal/engine/group"
	"github.com/actord/actord/internal/engine/message"
)

// maxAckBacklog is how many done functions may be due before their source has to wait for them.
const maxAckBacklog = 1 << 16

// acks calls a source's done functions: each exactly once, one at a time, and on
// a goroutine of their own, so that a slow commit never holds a worker.
type acks struct {
	stage       *Stage
	outstanding group.Group // issued, and not yet called

	// In a durable job they wait for a checkpoint: the next, or the one being taken. Guarded by emitting.
	unsealed, sealed []*ack
	limit            ackLimit

	mu      sync.Mutex
	pending *ack // a list of those whose messages have not finished
	due     []*ack
	calling bool
	caught  chan struct{} // closed when due is next emptied, if anyone waits for that
	backlog atomic.Int32  // len(due)
}

type ack struct {
	message.Ticket
	acks       *acks
	done       func(error)
	err        error
	prev, next *ack
	ended      bool
}

func (a *acks) issue(birth Birth) *message.Ticket {
	k := &ack{acks: a, done: birth.Done}
	k.Follow(k)
	k.Caller, k.Tracked = birth.Caller, true
	if birth.Caller == nil && a.stage.job.durable() {
		k.Tracked, a.unsealed = false, append(a.unsealed, k)
		k.RetainParked()
		a.limit.add()
	}
	a.outstanding.Join()
	a.mu.Lock()
	defer a.mu.Unlock()
	if k.next = a.pending; k.next != nil {
		k.next.prev = k
	}
	a.pending = k
	return &k.Ticket
}

func (*ack) Settled() {}

func (k *ack) Done(err error) {
	k.acks.mu.Lock()
	defer k.acks.mu.Unlock()
	k.acks.end(k, err)
}

func (a *acks) seal() { a.sealed, a.unsealed = a.unsealed, nil }

func (a *acks) endSealed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, k := range a.sealed {
		a.end(k, k.Err())
	}
	a.limit.remove(len(a.sealed))
	a.sealed = nil
}

// dropPending ends the messages that state or a stuck handler still holds when their job is over.
func (a *acks) dropPending() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.pending != nil {
		a.end(a.pending, message.ErrDropped)
	}
}

func (a *acks) end(k *ack, err error) {
	if k.ended {
		return
	}
	if k.prev != nil {
		k.prev.next = k.next
	} else {
		a.pending = k.next
	}
	if k.next != nil {
		k.next.prev = k.prev
	}
	k.ended, k.err, k.prev, k.next = true, err, nil, nil

	if k.Caller != nil {
		k.done(err)
		a.outstanding.Leave()
		return
	}
	a.due = append(a.due, k)
	a.backlog.Add(1)
	if !a.calling {
		a.calling = true
		a.stage.job.goroutines.Schedule(func() { a.call(nil) })
	}
}

// call calls the done functions of batch, and then any others that fall due.
func (a *acks) call(batch []*ack) {
	returned := false
	defer func() {
		if !returned { // one of them ended the goroutine
			a.outstanding.Leave()
			a.stage.Fail(fmt.Errorf("its done function: %w", ErrGoexit))
			a.stage.job.goroutines.Schedule(func() { a.call(batch[1:]) })
		}
	}()
	for {
		for ; len(batch) > 0; batch = batch[1:] {
			if err := batch[0].tell(); err != nil {
				a.stage.Fail(fmt.Errorf("its done function: %w", err))
			}
			a.outstanding.Leave()
		}
		if batch = a.takeDue(); len(batch) == 0 {
			returned = true
			return
		}
	}
}

func (k *ack) tell() (err error) {
	defer message.Recover(&err)
	k.done(k.err)
	return nil
}

func (a *acks) takeDue() (batch []*ack) {
	a.mu.Lock()
	defer a.mu.Unlock()
	batch, a.due = a.due, nil
	a.calling = len(batch) > 0
	a.backlog.Store(0)
	if a.caught != nil {
		close(a.caught)
		a.caught = nil
	}
	return batch
}

// awaitsItself reports whether waiting for the done functions could be one of them waiting for itself.
func (a *acks) awaitsItself() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.calling && calledFrom(doneCaller)
}

// awaitBacklog waits while the done functions are far behind, unless it is one that is emitting.
func (a *acks) awaitBacklog(ctx context.Context, closed <-chan struct{}) error {
	if err := a.limit.awaitRoom(ctx, closed); err != nil {
		return err
	}
	if a.backlog.Load() < maxAckBacklog || calledFrom(doneCaller) {
		return nil
	}
	a.mu.Lock()
	if len(a.due) < maxAckBacklog {
		a.mu.Unlock()
		return nil
	}
	if a.caught == nil {
		a.caught = make(chan struct{})
	}
	caught := a.caught
	a.mu.Unlock()
	select {
	case <-caught:
		return nil
	case <-closed:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
