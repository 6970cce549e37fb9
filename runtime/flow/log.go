package flow

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/trouble"
)

// Log is an input of partitions, each of which can be read again from a position. A P
// is one, and must be plain data, as for [On]. Package connecttest checks a Log.
type Log[T, P any] interface {
	// Partitions says which are to be read. It is given the position of each that has one.
	// The first call must not wait for any to appear.
	Partitions(ctx context.Context, positions map[string]P) (Listing, error)
	// Read emits one partition's values from its position on, and returns nil at
	// its end. It is called on a goroutine for each, and must return when ctx ends.
	Read(ctx context.Context, p *Partition[T, P]) error
	// Close follows the last of the other calls, and of the done functions.
	Close() error
}

// Resumer is a [Log] whose server keeps positions too, as Kafka does for a group. See [Resumes].
type Resumer[P any] interface {
	// CommitPositions is given the positions as of a barrier, once a checkpoint holds them or, in a flow that is not
	// durable, once every sink has finished all that came before them. Its calls do not overlap, and precede Close.
	// It is called only if a position has moved, about once a second, and a last time when the log ends or its job drains.
	// It gets every partition that has a position here and is not Gone. An error is shown as trouble, and it is called again.
	CommitPositions(ctx context.Context, positions map[string]P) error
}

// Resumes says that a [Log] is a [Resumer] which, in a flow that is not [Durable], goes on from the positions that it
// was last given. Keyed state below it would start empty beside input that does not, so Deploy refuses that.
func Resumes() Option {
	return Option{name: "Resumes()", needs: listing, meantFor: "FromLog", apply: func(s *graph.Settings) { s.Resumes = true }}
}

// Listing is what a [Log] has at one moment.
type Listing struct {
	// Partitions are read, unless they are being. So one that has ended is read on, if it is listed again.
	Partitions []string
	// Gone are those whose positions can be forgotten. One that is being read is not.
	Gone []string
	// Again is how soon to ask again. If it is 0, the log ends when these partitions have.
	Again time.Duration
}

// Site is where a [Log] or a [Committer] is used.
type Site struct {
	Flow, Stage string
	// Durable says that positions, or output, are in checkpoints.
	Durable bool
	// TakeOver is 0 unless the flow's owner is elected. It is then how long this node may be frozen before
	// another takes its place, which no lock that it holds must keep out for longer.
	TakeOver time.Duration
	// KeepOpen says that the end of input is a pause, since more may come before the next run.
	KeepOpen bool

	reader, readers int
	troubles        *trouble.Board
}

// Trouble shows err in the log, the report and the status, as what stands in the way of something such as
// "reading partition 3". It stays until Trouble is called with the same words and nil. It is safe for concurrent use.
func (s Site) Trouble(what string, err error) {
	s.troubles.Set(fmt.Sprintf("stage %q: %s", s.Stage, what), err)
}

// Reads reports whether a partition is this node's to read. All are, unless the log is [Divisible].
func (s Site) Reads(partition string) bool {
	return s.readers <= 1 || plan.ReaderOf(partition, s.readers) == s.reader
}

func siteOf(running *engine.Stage) Site {
	g := running.Job().Graph
	site := Site{Flow: g.Name, Stage: running.Name, Durable: g.Durable != nil && !running.AtOnce, TakeOver: g.TakeOver}
	site.KeepOpen = g.Durable != nil && g.Durable.KeepOpen
	site.troubles = running.Job().Troubles
	if running.Dealt {
		site.reader, site.readers = running.Shard, running.Shards
	}
	return site
}

// Divisible says that a [Log] lists the same partitions on every node. In a [Durable] flow with [Spread] it is
// then opened on each, and reads those that [Site.Reads] gives it. It is told the positions of the others
// as they were when it was opened. A copy of each stage that follows it one message at a time runs beside it.
func Divisible() Option {
	return Option{name: "Divisible()", needs: listing, meantFor: "FromLog", apply: func(s *graph.Settings) { s.Divisible = true }}
}

// FromLog adds a source that reads a log, which open makes each time that the source starts
// or is retried. In a [Durable] flow, each partition goes on from its last checkpoint.
//
// Below [EventTime] each partition has a watermark of its own, and holds windows open until it ends or,
// with [IdleAfter], is silent. One that is far ahead waits for the others, so catching up takes bounded memory.
func FromLog[T, P any](f *Flow, name string, open func(Site) Log[T, P], opts ...Option) Stream[T] {
	out := addSource[T](f, stageSpec{name: name, traits: retriable | keeping | listing, options: opts, nilFunc: open == nil}, false, nil)
	if out.flow == nil {
		return out
	}
	out.partitioned = true
	out.stage().Log = true
	out.stage().Position = reflect.TypeFor[P]()
	out.stage().Code = engine.Producer[T](func(e *engine.Emitter[T]) func(context.Context) error {
		r := newLogReader[T, P](e)
		return func(ctx context.Context) error { return r.run(ctx, open(siteOf(e.Stage()))) }
	})
	return out
}

// Partition puts one partition's values into a flow. It is for one goroutine at a time.
type Partition[T, P any] struct {
	reader  *logReader[T, P]
	name    string
	tracked *partition.Partition
	cursor  engine.Cursor
	id      state.ID // of its position, or 0
	next    P        // what that is about to be
	reading bool
}

// Name returns the name that it was listed by.
func (p *Partition[T, P]) Name() string { return p.name }

// Position returns where it has been read to, if it has been read at all.
func (p *Partition[T, P]) Position() (position P, known bool) {
	p.reader.emitter.Between(func() {
		if known = p.id != 0; known {
			position = p.reader.positions.Get(p.id).Value
		}
	})
	return position, known
}

// Emit waits for room, and emits v, after which the partition is at next. If it fails it has done neither.
func (p *Partition[T, P]) Emit(ctx context.Context, v T, next P) error {
	return p.EmitAck(ctx, v, next, time.Time{}, nil)
}

// EmitAck is Emit with the birth and the done function of [Emitter.EmitAck]. The one may be zero, and the other nil.
func (p *Partition[T, P]) EmitAck(ctx context.Context, v T, next P, born time.Time, done func(error)) error {
	if err := p.tracked.Begin(ctx); err != nil {
		return err
	}
	defer p.tracked.Done()
	p.next = next
	return p.reader.emitter.Emit(ctx, v, engine.Birth{At: born, Done: done, Cursor: &p.cursor})
}

// Skip moves the partition to next, and emits nothing.
func (p *Partition[T, P]) Skip(next P) {
	p.next = next
	p.reader.emitter.Between(func() { p.advance(0) })
	p.reader.emitter.Stage().Job().NoteWork()
}

func (p *Partition[T, P]) advance(int) {
	if p.id == 0 {
		p.id, _ = p.reader.positions.Add(p.name)
	}
	p.reader.positions.At(p.id).Value = p.next
	p.reader.committer.moved()
}
