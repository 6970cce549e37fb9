package flow

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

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
	// String names the destination, in errors and in checkpoints, so it must have no secret.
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

// MarkerRecoverer is a [Committer] that may be able to tell what its destination has even when the marker has gone.
// With any other, a missing marker fails a job that has committed before, unless the sink has [NewDestination].
type MarkerRecoverer interface {
	// RecoverMarker follows Fence, if Marker returned zero. It is given the marker of the last commit that the state knows of,
	// and those of the later commits, in order, which may have been made. It returns the one that it can prove to be the
	// destination's last, which the next commit has as After, or else zero. That nothing is pending is no proof: the state may be an old copy.
	RecoverMarker(ctx context.Context, known Marker, pending []Marker) (Marker, error)
}

// Marker says which output a destination has. It is stored whole, and only compared with ==.
// Each commit has its own, but several may have one Checkpoint.
type Marker struct {
	// Lineage is a UUID, the same for all that has followed from one empty start of a flow.
	Lineage    string `json:"lineage"`
	Checkpoint uint64 `json:"checkpoint"`
	// Checksum tells apart the commits of one checkpoint, and the outputs of two copies of one state.
	Checksum uint32 `json:"checksum"`
}

// Commit is the output of one checkpoint, or a part of that, or that of several if the sink is behind. It is the same each
// time that it is tried. It ends with the value that takes it to about 8 MiB, or to 131,072 values.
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
// A durable sink's [Site] has the names under which it first ran, so that a marker which is stored by name outlasts a renaming.
// A sink that has never committed may call open again with other names, only to read the marker that is stored under those.
//
// A message's delay counts until its commit. Output that waits for one takes bounded memory, and [MaxPending] bounds it in the store.
func CommitTo[T any](in Stream[T], name string, open func(Site) Committer[T], opts ...Option) {
	spec := stageSpec{name, graph.Sink, anyOperator | delivering | keeping | committing, opts, open == nil}
	var size func(T) int
	var durably bool
	out := addCode(in, keying[T]{}, spec, func(running *engine.Stage) func() engine.Handler[T, struct{}] {
		return func() engine.Handler[T, struct{}] {
			return durable.Handler(running, durably, func(flow, stage string) durable.Committer[T] {
				site := siteOf(running)
				site.Flow, site.Stage = flow, stage
				return committer[T]{open(site)}
			}, size)
		}
	})
	if out.flow != nil {
		durably = in.durable() && !out.stage().AtOnce
		_, size = weighing[T](slices.Concat(in.flow.defaults, in.queueing, opts))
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

// NewDestination lets a sink of a [Durable] flow go on although its destination has no marker: it is a new one, or the
// marker has been removed. All that has yet to be committed goes there, so drain the job first.
//
// It counts only until the sink has committed under that label, so it can be left in. A later move takes another label.
func NewDestination(label string) Option {
	return Option{
		name: fmt.Sprintf("NewDestination(%q)", label), needs: committing, meantFor: "sinks that commit",
		apply: func(s *graph.Settings) { s.Destination = label },
	}.require(label != "" && utf8.ValidString(label), "it takes a label, in UTF-8")
}

// MaxPending sets how many bytes of output may wait for a sink of a [Durable] flow, in the store, before the sources are held back.
// Until then the flow's other sinks go on. A value counts as at least 16 bytes. The default is 1 GiB, or 64 MiB if
// the flow has no other sink and nothing [Queryable]. The limit is 64 GiB, since every checkpoint lists the files.
func MaxPending(bytes int64) Option {
	return Option{
		name: fmt.Sprintf("MaxPending(%d)", bytes), needs: committing, meantFor: "sinks that commit",
		apply: func(s *graph.Settings) { s.MaxPending = bytes },
	}.require(bytes >= 1 && bytes <= 64<<30, "it takes 1 byte to 64 GiB")
}

// committer is a Committer in the terms of package durable, which cannot import this one.
type committer[T any] struct{ Committer[T] }

func (c committer[T]) Marker(ctx context.Context) (durable.Marker, error) {
	marker, err := c.Committer.Marker(ctx)
	return durable.Marker(marker), err
}

func (c committer[T]) RecoverMarker(ctx context.Context, known durable.Marker, pending []durable.Marker) (durable.Marker, error) {
	recoverer, ok := c.Committer.(MarkerRecoverer)
	if !ok {
		return durable.Marker{}, nil
	}
	later := make([]Marker, len(pending))
	for i, marker := range pending {
		later[i] = Marker(marker)
	}
	marker, err := recoverer.RecoverMarker(ctx, Marker(known), later)
	return durable.Marker(marker), err
}

func (c committer[T]) Commit(ctx context.Context, values []T, at time.Time, after, next durable.Marker) error {
	return c.Committer.Commit(ctx, Commit[T]{values, at, Marker(after), Marker(next)})
}
