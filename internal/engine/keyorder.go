package engine

import (
	"slices"

	"github.com/actord/actord/internal/engine/message"
)

// Below a keyed stage, a message must not leave a sorted inbox before an older one of its key. Nor may that older one
// leave early by itself, since each class and each tenant keeps its order too. So a line whose next message has to wait
// lends its turn: its train takes the messages that stand in the way, from the heads of their own lines.
// Classes that share no key never meet here, and keep all their urgency.

// keyIndex finds what a message of a sorted inbox has to wait for.
type keyIndex struct {
	waiting map[uint64][]*message.Slot // by key, oldest first
	// calls has the train that is handling each key, at a sink that makes one call at a time for each. Otherwise it is nil.
	calls map[uint64]*Train
}

func newKeyIndex(p *pool) *keyIndex {
	if !p.SortsByKey() {
		return nil
	}
	index := &keyIndex{waiting: map[uint64][]*message.Slot{}}
	if p.OneCallPerKey() {
		index.calls = map[uint64]*Train{}
	}
	return index
}

func (p *pool) keysOf(s *message.Slot) []uint64 { return message.LabelOf(s.Header).KeysAt(p.Batched) }

// indexKeys follows a message's joining a line.
func (p *pool) indexKeys(s *message.Slot) {
	index := p.sorter.keys
	if index == nil {
		return
	}
	for _, key := range p.keysOf(s) {
		index.waiting[key] = append(index.waiting[key], s)
	}
}

// forgetKeys follows its leaving one.
func (p *pool) forgetKeys(s *message.Slot) {
	index := p.sorter.keys
	if index == nil {
		return
	}
	for _, key := range p.keysOf(s) {
		switch slots := index.waiting[key]; {
		case len(slots) == 1:
			delete(index.waiting, key)
		case slots[0] == s:
			index.waiting[key] = slots[1:]
		default: // it has been dropped
			i := slices.Index(slots, s)
			index.waiting[key] = slices.Delete(slots, i, i+1)
		}
	}
}

// olderOfItsKey returns a waiting message that must leave before s, or nil.
func (p *pool) olderOfItsKey(s *message.Slot) *message.Slot {
	waiting, keys := p.sorter.keys.waiting, p.keysOf(s)
	if len(keys) == 0 {
		return nil
	}
	if oldest := p.sorter.shelf.Oldest(); keys[0] == message.AnyKey && oldest != s {
		return oldest
	}
	if unknown := waiting[message.AnyKey]; unknown != nil && unknown[0].Number < s.Number {
		return unknown[0]
	}
	for _, key := range keys {
		if first := waiting[key][0]; first != s {
			return first
		}
	}
	return nil
}

// nextInKeyOrder returns the message that is to leave on the line's turn. The line must have some.
func (l *line) nextInKeyOrder() *message.Slot {
	p, next := l.pool, l.waiting.At(0)
	for older := p.olderOfItsKey(next); older != nil; older = p.olderOfItsKey(next) {
		its, tenant := p.place(message.LabelOf(older.Header))
		next = its.waiting.First(tenant) // no younger than older, so the search ends
	}
	return next
}

// awaitsCall reports whether the line's next message has a key that a train other than t is handling. The train may be nil.
func (l *line) awaitsCall(t *Train) bool {
	index := l.pool.sorter.keys
	if index == nil || len(index.calls) == 0 {
		return false
	}
	keys := l.pool.keysOf(l.nextInKeyOrder())
	if len(keys) == 0 {
		return false
	}
	isOthers := func(key uint64) bool { return index.calls[key] != nil && index.calls[key] != t }
	if keys[0] == message.AnyKey {
		return t == nil || len(index.calls) > len(t.keys)
	}
	return isOthers(message.AnyKey) || slices.ContainsFunc(keys, isOthers)
}

// take removes the next message for a train from the line that holds it, and returns both.
func (l *line) take(t *Train, position int) (*line, *message.Slot) {
	p, index := l.pool, l.pool.sorter.keys
	if index == nil {
		return l, l.waiting.Take(position)
	}
	next := l.nextInKeyOrder()
	for _, key := range p.keysOf(next) {
		if index.calls != nil && index.calls[key] == nil {
			index.calls[key] = t
			t.keys = append(t.keys, key)
		}
	}
	if next == l.waiting.At(0) {
		return l, l.waiting.Take(0)
	}
	its, tenant := p.place(message.LabelOf(next.Header))
	return its, its.waiting.TakeFirst(tenant)
}

// endCalls lets other trains handle the keys of one whose handler has returned.
func (t *Train) endCalls() {
	for _, key := range t.keys {
		delete(t.pool.sorter.keys.calls, key)
	}
	t.keys = t.keys[:0]
}

// EmitFor gives the hash of the key whose results a keyed stage emits from now on, or [message.AnyKey] to end that.
// It is for results that have a header of the handler's own, as a timer's do. Without it, no other result passes them or is passed by them.
func (t *Train) EmitFor(key uint64) { t.resultKey = key }

// keyOfResult returns the key of what is being emitted with a header.
func (t *Train) keyOfResult(h *message.Header) uint64 {
	position := t.Position()
	if position < t.Input.Len() && (h == t.Input.Header(position) || h == &t.traced) {
		return t.pool.code().hashAt(t.Input, position)
	}
	return t.resultKey
}
