package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/engine/message"
)

// maxRecord is the most bytes that one value may take between nodes.
const maxRecord = 64 << 20

// An entry's payload is a run of items. Each starts with a byte of flags, which
// says what comes next, in this order.
const (
	hasTimes   = 1 << iota // age, event time and mark; without it, as in the item before
	hasCaller              // how many wait for an answer, and the node and number of each
	hasTrace               // length and bytes
	isProgress             // no value follows, and the event time is a watermark
	isIdle
	isEnded     // of progress only in durable jobs, whose edges stay open for barriers; of a flush, that it is the last
	isSuspended // only in durable jobs
	isBarrier   // no value follows; in a job that is not durable it is a flush

	hasLabel = isIdle // in an item that is not progress: length and bytes
)

// times are the parts of a header that travel. Birth goes as an age at the
// entry's stamp, so that clocks need not agree.
type times struct {
	age        time.Duration
	time, mark int64
}

func (t times) append(b []byte) []byte {
	b = binary.AppendVarint(b, int64(t.age))
	b = binary.AppendVarint(b, t.time)
	return binary.AppendUvarint(b, uint64(t.mark)+1<<63) // one byte for BeforeTime
}

func appendProgress(b []byte, p message.Progress, stamp time.Duration) []byte {
	flags := byte(hasTimes | isProgress)
	if p.Idle {
		flags |= isIdle
	}
	flags |= [...]byte{message.Ended: isEnded, message.Suspended: isSuspended}[p.Phase]
	mark := message.BeforeTime
	if p.CutShort {
		mark |= isCutShort
	}
	if p.Timeless {
		mark |= isTimeless
	}
	if p.Loaded {
		mark |= isLoaded
	}
	return times{stamp - p.Born, p.Watermark, mark}.append(append(b, flags))
}

// An item of progress has no use for a mark, so it keeps more flags in the low bits of that.
const (
	isTimeless = 1 << iota
	isLoaded
	isCutShort
)

// An item is what precedes a value.
type item struct {
	flags byte
	times
	callers      []farCaller
	trace, label []byte
}

func (it *item) phase() message.Phase {
	switch {
	case it.flags&isEnded != 0:
		return message.Ended
	case it.flags&isSuspended != 0:
		return message.Suspended
	}
	return message.Open
}

var errDamaged = errors.New("a record arrived damaged")

// read replaces the item with the next, and returns what follows it.
func (it *item) read(data []byte) ([]byte, error) {
	it.flags, data = data[0], data[1:]
	ok := true
	next := func() uint64 {
		v, n := binary.Uvarint(data)
		ok, data = ok && n > 0, data[max(n, 0):]
		return v
	}
	signed := func() int64 { u := next(); return int64(u>>1) ^ -int64(u&1) }
	if it.flags&hasTimes != 0 {
		it.times = times{time.Duration(signed()), signed(), int64(next() - 1<<63)}
	}
	if it.flags&hasCaller != 0 {
		it.callers = it.callers[:0]
		for n := next(); n > 0 && ok; n-- {
			it.callers = append(it.callers, farCaller{next(), next()})
		}
	}
	sized := func() (b []byte) {
		size := next()
		if ok = ok && size <= uint64(len(data)); ok {
			b, data = data[:size], data[size:]
		}
		return b
	}
	if it.flags&hasTrace != 0 {
		it.trace = sized()
	}
	if it.flags&(hasLabel|isProgress) == hasLabel {
		it.label = sized()
	}
	if !ok {
		return nil, errDamaged
	}
	return data, nil
}

// errLost ends a message that was folded into state on a node that died.
var errLost = fmt.Errorf("%w: a node died while it held the message", message.ErrDropped)

const (
	droppedFailure = "dropped"
	otherFailure   = "failed: "
	maxFailure     = 4096
)

// describe turns the end of a ticket into the failure of an entry.
func describe(err error) string {
	//nolint:errorlint // a user's error that wraps one of these is a failure
	switch err {
	case nil:
		return ""
	case message.ErrDropped:
		return droppedFailure
	case errLost:
		return link.Lost
	}
	return fmt.Sprintf("%s%.*s", otherFailure, maxFailure, fmt.Sprint(err))
}

// interpret undoes describe, as far as can be: an error arrives as its text.
func interpret(failure string) error {
	switch failure {
	case "":
		return nil
	case droppedFailure:
		return message.ErrDropped
	case link.Lost:
		return errLost
	}
	return errors.New(strings.TrimPrefix(failure, otherFailure))
}
