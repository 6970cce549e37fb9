package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Committer writes values to a destination that can store a [Marker] with them, all or
// nothing. The destination, not memory, then says what is in it, so a lost reply or a
// crash repeats nothing. Package connecttest checks a Committer.
//
// Prepare is called by a worker, and the others one at a time on another goroutine. After an error
// they are tried again from Marker, for as long as it takes, unless the error wraps [ErrRefused].
type Committer[T any] interface {
	// String names the destination in errors.
	fmt.Stringer
	// Prepare returns a value as it is to be kept until it is committed. An error is that value's
	// failure. It is the place to refuse one, since a checkpoint cannot give it back. It must be quick.
	Prepare(ctx context.Context, v T) (T, error)
	// Marker returns that of the destination's last commit, or the zero Marker. It must not disturb another writer.
	Marker(ctx context.Context) (Marker, error)
	// Fence shuts out other writers and earlier commits, as far as the destination can. Commit's condition does the rest.
	Fence(ctx context.Context) error
	// Commit writes values and their marker, or nothing if the destination's marker is not c.After.
	Commit(ctx context.Context, c Commit[T]) error
	Close() error
}

// Marker says which output a destination has. It is stored whole, and only compared.
type Marker struct {
	// Lineage is a UUID, the same for all that has followed from one empty start of a flow.
	Lineage    string `json:"lineage"`
	Checkpoint uint64 `json:"checkpoint"`
	// Checksum tells apart the outputs of two copies of one state.
	Checksum uint32 `json:"checksum"`
}

// Commit is the output of one checkpoint. It is the same each time that it is tried.
// In a flow that is not durable, or with [AtOnce], its markers are zero, and are neither checked nor stored.
type Commit[T any] struct {
	Values        []T // at least one; they are not to be changed
	At            time.Time
	After, Marker Marker
}

// ErrRefused marks a [Committer]'s error that trying again would not mend. The job
// fails, and in a [Durable] flow the output waits in the checkpoint.
var ErrRefused = durable.ErrRefused

// CommitTo ends a stream in a committer, which open makes for each job, and which should not
// connect until it is used. In a [Durable] flow each value is committed exactly once, in order,
// as soon as a checkpoint holds it. In any other, values are committed at once, and at least once.
//
// A message's delay counts until its commit. The sources are held back while 64 MiB,
// 1,048,576 values or 1,024 checkpoints wait for one.
func CommitTo[T any](in Stream[T], name string, open func(Site) Committer[T], opts ...Option) {
	spec := stageSpec{name, graph.Sink, anyOperator | delivering | keeping | committing, opts, open == nil}
	var durably bool
	out := addCode(in, keying[T]{}, spec, func(running *engine.Stage) func() engine.Handler[T, struct{}] {
		return func() engine.Handler[T, struct{}] {
			return durable.Handler(running, durably, func() durable.Committer[T] { return committer[T]{open(siteOf(running))} })
		}
	})
	if out.flow != nil {
		durably = in.durable() && !out.stage().AtOnce
		out.stage().WakesAtStart = true // so that a destination that is wrong is found at once
	}
}

// AtOnce has a [CommitTo] in a [Durable] flow commit as in any other: at once, and at least once.
// A checkpoint then waits for the values before it to be committed.
func AtOnce() Option {
	return Option{
		name: "AtOnce()", needs: committing, meantFor: "sinks that commit",
		apply: func(s *graph.Settings) { s.AtOnce = true },
	}
}

// committer is a Committer in the terms of package durable, which cannot import this one.
type committer[T any] struct{ Committer[T] }

func (c committer[T]) Marker(ctx context.Context) (durable.Marker, error) {
	marker, err := c.Committer.Marker(ctx)
	return durable.Marker(marker), err
}

func (c committer[T]) Commit(ctx context.Context, values []T, at time.Time, after, next durable.Marker) error {
	return c.Committer.Commit(ctx, Commit[T]{values, at, Marker(after), Marker(next)})
}
