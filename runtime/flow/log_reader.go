package flow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/partition"
	"github.com/actord/actord/internal/state"
)

// maxPartitions is the most that one source reads at once.
const maxPartitions = 100_000

// logReader is the source of a log in one job.
type logReader[T, P any] struct {
	emitter    *engine.Emitter[T]
	tracked    *partition.Log
	positions  *state.Table[string, P]     // guarded as engine.Source.Keep says
	others     map[string]P                // those that other nodes have gone on from
	partitions map[string]*Partition[T, P] // those that have begun, and not ended
	committer  *positionCommitter[P]
	reading    int
	returned   chan readResult[T, P]
}

type readResult[T, P any] struct {
	partition *Partition[T, P]
	err       error
}

func newLogReader[T, P any](e *engine.Emitter[T]) *logReader[T, P] {
	r := &logReader[T, P]{
		emitter: e, tracked: trackPartitions(e.Source), others: map[string]P{},
		partitions: map[string]*Partition[T, P]{}, returned: make(chan readResult[T, P]),
	}
	r.positions = keepPositions(e.Source, "a log", r.others)
	r.committer = newPositionCommitter(e.Source, r.positions)
	return r
}

// keepPositions gives a source a table that its checkpoints hold. The positions of other nodes' partitions are restored to others.
func keepPositions[P any](source *engine.Source, kind string, others map[string]P) *state.Table[string, P] {
	site := siteOf(source.Stage())
	durable := site.Durable
	positions := state.NewTable[string, P](durable)
	book := &state.Book[string, P]{Name: "positions", Durable: durable, Restore: func(r *state.Record[string, P], origin state.Origin) {
		if !site.Reads(r.Key) {
			others[r.Key] = r.Value
			return
		}
		_, position := positions.Restore(r.Key, nil, origin)
		*position = r.Value
	}}
	positions.Journal = book.Journal(func(id state.ID, r *state.Record[string, P]) {
		entry := positions.Peek(id)
		r.Key, r.Value = entry.Key, entry.Value
	})
	source.Keep(&state.Kept{Kind: kind, Books: []state.AnyBook{book}, Loaded: func(time.Duration) { positions.Restored() }})
	return positions
}

func (r *logReader[T, P]) run(ctx context.Context, log Log[T, P]) (err error) {
	reading, stop := context.WithCancel(ctx)
	awaitCommits := func() {}
	resumer, resumes := log.(Resumer[P])
	if resumes {
		awaitCommits = r.committer.start(reading, resumer)
	}
	err = engine.ErrGoexit // unless follow returns
	defer func() {
		for stop(); r.reading > 0; r.reading-- {
			(<-r.returned).partition.reading = false
		}
		for _, p := range r.partitions {
			p.tracked.Stop()
		}
		awaitCommits()
		ended := err == nil || ctx.Err() != nil
		if ended {
			_ = r.emitter.Close(ctx) // it fails only if the job is cancelled
		}
		if resumes && !crashed(err) {
			r.committer.commitLast(resumer, ended)
		}
		if closeErr := log.Close(); err == nil {
			err = closeErr
		}
	}()
	return r.follow(reading, log)
}

// crashed reports whether a log has panicked, after which a position may be past a value that it did not finish emitting.
func crashed(err error) bool {
	_, panicked := errors.AsType[*message.Panic](err)
	return panicked || errors.Is(err, engine.ErrGoexit)
}

// follow lists partitions and reads them, until all have ended or one fails.
func (r *logReader[T, P]) follow(ctx context.Context, log Log[T, P]) error {
	var again <-chan time.Time // nil once there is to be no further listing
	list := func() error {
		listed, err := log.Partitions(ctx, r.allPositions())
		if err == nil {
			err = r.take(ctx, log, listed)
		}
		if again = nil; listed.Again > 0 {
			again = time.After(listed.Again)
		}
		return err
	}
	if err := list(); err != nil {
		return err
	}
	for again != nil || r.reading > 0 {
		select {
		case <-again:
			if err := list(); err != nil {
				return err
			}
		case result := <-r.returned:
			p := result.partition
			if r.reading, p.reading = r.reading-1, false; result.err != nil {
				return fmt.Errorf("partition %q: %w", p.name, result.err)
			}
			if ctx.Err() == nil { // or else it may only have been stopped
				p.tracked.End()
				delete(r.partitions, p.name)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err()
}

func (r *logReader[T, P]) allPositions() map[string]P {
	positions := maps.Clone(r.others)
	r.emitter.Between(func() {
		for _, entry := range r.positions.All() {
			positions[entry.Key] = entry.Value
		}
	})
	return positions
}

// take has all the new partitions hold time back before any is read.
func (r *logReader[T, P]) take(ctx context.Context, log Log[T, P], listed Listing) error {
	for _, name := range listed.Gone {
		r.forget(name)
	}
	isListed, site := map[string]bool{}, siteOf(r.emitter.Stage())
	for _, name := range listed.Partitions {
		if isListed[name] = true; r.partitions[name] != nil || !site.Reads(name) {
			continue
		}
		if len(r.partitions) == maxPartitions {
			return fmt.Errorf("it has more than %d partitions to read at once, which is the limit", maxPartitions)
		}
		p := &Partition[T, P]{reader: r, name: name, tracked: r.tracked.Start(name)}
		p.cursor = engine.Cursor{Partition: p.tracked.ID(), Advance: p.advance}
		r.emitter.Between(func() { p.id = r.positions.IDOf(name) })
		r.partitions[name] = p
	}
	r.tracked.Listed()
	for name, p := range r.partitions {
		switch {
		case p.reading:
		case isListed[name]:
			r.reading, p.reading = r.reading+1, true
			go r.read(ctx, log, p)
		default: // it is from before a retry
			p.tracked.End()
			delete(r.partitions, name)
		}
	}
	return nil
}

func (r *logReader[T, P]) forget(name string) {
	if r.partitions[name] != nil {
		return
	}
	delete(r.others, name)
	r.tracked.Forget(name)
	r.emitter.Between(func() {
		if id := r.positions.IDOf(name); id != 0 {
			r.positions.Remove(id)
			r.emitter.Stage().Job().NoteWork()
		}
	})
}

func (r *logReader[T, P]) read(ctx context.Context, log Log[T, P], p *Partition[T, P]) {
	err := engine.ErrGoexit
	defer func() { r.returned <- readResult[T, P]{p, err} }()
	defer message.Recover(&err)
	err = log.Read(ctx, p)
}
