package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
)

// A barrier does not wait for the messages that a stage has set aside, nor, where classes overtake each other, for those in
// its inbox: the least urgent would hold up all that came after it. They are saved instead, and put back on restoring.

// savesWaiting reports whether that is so of the stage. One that only retries, and whose values cannot be saved, waits.
func (s *Stage) savesWaiting() bool {
	if !s.job.durable() || s.Kind == graph.Outlet || s.Kind.First() {
		return false
	}
	return s.ByClass() || s.SetsAside() && s.Retries > 0 && !s.Dealt && codec.Check(s.Code.Takes()) == nil
}

// saved is a waiting message in a checkpoint.
type saved[T any] struct {
	Value         T
	Class, Tenant string
	Time, Mark    int64
}

// waitingBook has a record for each. A record's key is drawn anew at each barrier, so that no two replicas' clash, and its place is its order.
type waitingBook[T any] struct {
	state.Book[uint64, saved[T]]
	pool     *pool
	hash     func(T) uint64
	journal  *state.Journal
	records  []state.Record[uint64, saved[T]]
	gathered *message.Cargo[T]
}

// waitingKeeper is a waitingBook without its type.
type waitingKeeper struct {
	kept    *state.Kept
	refresh func() // replaces the records with those of the present barrier
	release func() // lets go of their values, once they have been written
	saver   Saver
}

func (o Operator[T, U]) keepWaiting(p *pool) *waitingKeeper {
	b := &waitingBook[T]{pool: p, hash: o.route, gathered: message.NewCargo[T]()}
	b.Book = state.Book[uint64, saved[T]]{Name: "waiting", Durable: true, Restore: b.restore}
	b.Group = func(r *state.Record[uint64, saved[T]]) int { return int(r.Place[1]) }
	b.journal = b.Journal(func(id state.ID, r *state.Record[uint64, saved[T]]) { *r = b.records[id-1] })
	kept := &state.Kept{Kind: "a queue", Books: []state.AnyBook{&b.Book}, Loaded: b.requeue}
	return &waitingKeeper{kept: kept, refresh: b.refresh, release: b.release}
}

// save is called while the pool crosses a barrier, without the lock. It cannot be left for later, when a handler might be changing a value.
func (k *waitingKeeper) save() {
	k.refresh()
	for k.saver.Cut(); !k.saver.Save(); { //nolint:revive // the condition is the work
	}
	k.release()
}

func (b *waitingBook[T]) refresh() {
	for i := range b.records {
		b.journal.Remove(state.ID(i + 1))
	}
	p, key := b.pool, rand.Uint64()
	p.gatherWaiting(b.gathered)
	b.records = b.records[:0]
	for i, m := range b.gathered.Messages {
		label, group := message.LabelOf(&m.Header), p.Groups.FirstGroup(p.Shard)
		if p.Key != nil {
			group = plan.GroupOf(b.hash(m.Value))
		}
		r := state.Record[uint64, saved[T]]{Key: key, Value: saved[T]{m.Value, p.job.Graph.ClassName(int(label.Class)), label.Tenant, m.Time, m.Mark}}
		r.Note = state.Note{Place: [2]int64{int64(i), int64(group)}, Used: int64(m.Born), Flags: state.HasUsed}
		b.records = append(b.records, r)
		b.journal.Touch(state.ID(i + 1))
	}
	b.gathered.Clear(0, b.gathered.Len())
	b.gathered.Return()
}

func (b *waitingBook[T]) release() {
	for i := range b.records {
		b.records[i].Value = saved[T]{}
	}
}

// gatherWaiting copies the messages that precede the barrier, in their order. It is called without the lock.
func (p *pool) gatherWaiting(to message.Load) {
	p.engine.lock()
	defer p.engine.mu.Unlock()
	for t := range p.trains.all {
		if t.state == aside {
			t.Input.Copy(0, t.Input.Len(), to)
		}
	}
	if p.sorter != nil {
		for s := p.sorter.shelf.Oldest(); s != nil && s.Number < p.barrierAfter; s = s.Younger() {
			p.sorter.shelf.Copy(s, to)
		}
	}
}

func (b *waitingBook[T]) restore(r *state.Record[uint64, saved[T]], origin state.Origin) {
	r.Encoded = nil
	b.records = append(b.records, *r)
	b.journal.Restored(state.ID(len(b.records)), origin)
}

// requeue follows the last record that is restored.
func (b *waitingBook[T]) requeue(now time.Duration) {
	p, stamp := b.pool, message.Stamp{Earliest: now, Now: now, Arrived: true}
	inOrder := slices.SortedFunc(slices.Values(b.records), func(a, b state.Record[uint64, saved[T]]) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Place[0], b.Place[0]))
	})
	b.release()
	p.engine.lock()
	defer p.engine.mu.Unlock()
	for _, r := range inOrder {
		m := message.Message[T]{Header: message.Header{Born: time.Duration(r.Used), Time: r.Value.Time, Mark: r.Value.Mark}, Value: r.Value.Value}
		if p.Labelled {
			label := message.Label{Class: p.job.Graph.ClassNamed(r.Value.Class), Tenant: r.Value.Tenant}
			if p.InKeyOrder { // keys are not saved
				label.Keys = message.UnknownKeys
			}
			m.Ticket = message.Relabel(nil, label)
		}
		if p.sorter == nil {
			p.inbox.buffer.(*message.Queue[T]).Push([]message.Message[T]{m}, stamp)
			p.inbox.weights.addWeightless()
			p.counts.In++
			continue
		}
		l, tenant := p.place(message.LabelOf(&m.Header))
		l.add(tenant, p.sorter.shelf.(*message.ShelfOf[T]).Put(&m, stamp))
	}
}
