package durable

import (
	"reflect"
	"slices"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// amount is the size of some output.
type amount struct {
	values  int64
	bytes   int64 // encoded
	memory  int64 // roughly what the values and their births take, if they are in memory
	awaited int64 // values whose callers wait for the commit
}

func (a amount) plus(b amount) amount {
	return amount{a.values + b.values, a.bytes + b.bytes, a.memory + b.memory, a.awaited + b.awaited}
}

func (a amount) minus(b amount) amount {
	return amount{a.values - b.values, a.bytes - b.bytes, a.memory - b.memory, a.awaited - b.awaited}
}

// A batch ends when it reaches either size, so that one commit, and one file, is bounded.
const maxBatchMemory, maxBatchValues = 8 << 20, 1 << 17

func (a amount) fillsBatch() bool { return a.memory >= maxBatchMemory || a.values >= maxBatchValues }

// batch is some of a sink's values. In a durable flow it is one commit, and is stored in one file.
type batch struct {
	amount
	taken   any // a []T; nil if the values are only in the file
	births  []births
	tickets []*message.Ticket

	// blocks are the values, encoded. They are kept until they are written, or for as long as the batch can be merged with the next.
	blocks [][]byte
	output checkpoint.Output // its Tables is the batch's table alone
	decode state.Decoder     // nil unless it was stored as another type
}

// births is a run of values that count as born together.
type births struct {
	engine.Delivery
	count int
}

// add counts a value, which takes so many bytes in a file and in memory. It keeps the value's ticket if someone waits for that, or if it is to keep all.
func (b *batch) add(h *message.Header, bytes, memory int, keepAll bool) {
	b.amount = b.plus(amount{values: 1, bytes: int64(bytes), memory: int64(memory)})
	born := engine.Delivery{Born: h.Born, Label: message.LabelOf(h)}
	if last := len(b.births) - 1; last >= 0 && b.births[last].Delivery == born {
		b.births[last].count++
	} else {
		b.births = append(b.births, births{born, 1})
	}
	if h.Ticket != nil && (keepAll || h.Ticket.Tracked) {
		h.Ticket.Retain()
		b.tickets = append(b.tickets, h.Ticket)
		b.awaited++
	}
}

const blockSize = 64 << 10

// openBlock returns the block to which the next value is to be appended.
func (b *batch) openBlock() *[]byte {
	if len(b.blocks) == 0 {
		b.blocks = append(b.blocks, nil)
	} else if len(b.blocks[len(b.blocks)-1]) >= blockSize {
		b.blocks = append(b.blocks, make([]byte, 0, blockSize+blockSize/8))
	}
	return &b.blocks[len(b.blocks)-1]
}

// extend adds the batch that follows. Both must have their blocks.
func (b *batch) extend(next *batch, join func(...any) any) {
	b.amount = b.plus(next.amount)
	b.births = append(b.births, next.births...)
	b.tickets = append(b.tickets, next.tickets...)
	for _, block := range next.blocks {
		last := &b.blocks[len(b.blocks)-1]
		if len(*last)+len(block) <= blockSize {
			*last = append(*last, block...)
		} else {
			b.blocks = append(b.blocks, block)
		}
	}
	if b.taken == nil || next.taken == nil {
		b.evict()
		return
	}
	b.taken = join(b.taken, next.taken)
}

// evict lets go of the values, which will be read from the file when it is their turn. Their births become some
// 64 runs of each class, in which all count as old as the first. So a delay is never reported as less than it was.
func (b *batch) evict() {
	const runs = 64
	var summary []births
	open := map[uint8]int{} // by class: the index of its last run
	for _, run := range b.births {
		i, isOpen := open[run.Label.Class]
		if isOpen && int64(summary[i].count+run.count) <= b.values/runs {
			summary[i].count += run.count
			summary[i].Born = min(summary[i].Born, run.Born)
			continue
		}
		run.Label = &message.Label{Class: run.Label.Class, Births: run.Label.Births}
		open[run.Label.Class] = len(summary)
		summary = append(summary, run)
	}
	b.taken, b.births = nil, summary
}

// finish tells those who count or await the values that they have been committed.
func (b *batch) finish(deliver func([]engine.Delivery)) {
	const atOnce = 4096
	deliveries := make([]engine.Delivery, 0, min(b.values, atOnce))
	for _, run := range b.births {
		for range run.count {
			if len(deliveries) == atOnce {
				deliver(deliveries)
				deliveries = deliveries[:0]
			}
			deliveries = append(deliveries, run.Delivery)
		}
	}
	deliver(deliveries)
	for _, ticket := range b.tickets {
		ticket.Release(nil)
	}
}

// weigherOf returns a function that estimates the bytes to which a value refers, or nil if its type refers to none. It is for
// values that are not encoded. It looks only at exported fields, and follows references to the depth that it is given.
func weigherOf(t reflect.Type, depth int) func(reflect.Value) int {
	if depth < 0 {
		return nil
	}
	switch t.Kind() {
	case reflect.String:
		return reflect.Value.Len
	case reflect.Map:
		entry := int(t.Key().Size() + t.Elem().Size())
		return func(v reflect.Value) int { return v.Len() * entry }
	case reflect.Pointer:
		size, weigh := int(t.Elem().Size()), weigherOf(t.Elem(), depth-1)
		return func(v reflect.Value) int {
			if v.IsNil() || weigh == nil {
				return size
			}
			return size + weigh(v.Elem())
		}
	case reflect.Slice:
		size, weigh := int(t.Elem().Size()), weigherOf(t.Elem(), depth-1)
		return func(v reflect.Value) int {
			total := v.Len() * size
			for i := 0; weigh != nil && i < v.Len(); i++ {
				total += weigh(v.Index(i))
			}
			return total
		}
	case reflect.Struct:
		return weigherOfFields(t, depth)
	}
	return nil
}

func weigherOfFields(t reflect.Type, depth int) func(reflect.Value) int {
	weighers := make([]func(reflect.Value) int, t.NumField())
	for i := range weighers {
		if field := t.Field(i); field.IsExported() {
			weighers[i] = weigherOf(field.Type, depth)
		}
	}
	if !slices.ContainsFunc(weighers, func(weigh func(reflect.Value) int) bool { return weigh != nil }) {
		return nil
	}
	return func(v reflect.Value) (total int) {
		for i, weigh := range weighers {
			if weigh != nil {
				total += weigh(v.Field(i))
			}
		}
		return total
	}
}
