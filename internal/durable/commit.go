package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/wake"
)

// Marker and Committer are those of package flow, which says what they mean.
type (
	Marker struct {
		Lineage    string
		Checkpoint uint64
		Checksum   uint32
	}
	// Committer is as Marker says.
	Committer[T any] interface {
		destination
		Prepare(context.Context, T) (T, error)
		Commit(ctx context.Context, values []T, at time.Time, after, next Marker) error
	}
)

// destination is the part of a committer that touches no value.
type destination interface {
	fmt.Stringer
	Marker(context.Context) (Marker, error)
	Fence(context.Context) error
	Close() error
}

// ErrRefused marks an error that trying again would not mend.
var ErrRefused = errors.New("refused")

// The pauses after a destination fails.
const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second

// start has a goroutine commit batches until the job ends.
func (s *Sink) start() {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(s.running.Job().Context())
	s.stopped = make(chan struct{})
	go func() {
		defer close(s.stopped)
		err := engine.ErrGoexit
		defer func() {
			if ctx.Err() == nil {
				s.running.Fail(fmt.Errorf("cannot commit to %v: %w", s.destination, err))
			}
			s.close()
		}()
		err = s.keepCommitting(ctx)
	}()
}

func (s *Sink) close() {
	var err error
	func() {
		defer message.Recover(&err)
		err = s.Close()
	}()
	if err != nil {
		s.running.Job().Logger().Warn("a committer failed to close", "stage", s.running.Name, "error", err)
	}
}

// stop is called once the job has ended.
func (s *Sink) stop() {
	if s.stopped == nil {
		s.close()
		return
	}
	s.cancel()
	grace, cancel := context.WithTimeout(context.Background(), engine.CancelGrace)
	defer cancel()
	wake.Await(grace, s.stopped)
}

func (s *Sink) keepCommitting(ctx context.Context) (err error) {
	defer message.Recover(&err)
	for pause := time.Duration(0); ; {
		marker, err := s.takeOver(ctx)
		for err == nil {
			if marker, err = s.commitNext(ctx, marker); err == nil {
				pause = 0
			}
		}
		if ctx.Err() != nil || errors.Is(err, ErrRefused) {
			return err
		}
		if s.change(func() { s.err = err }); pause == 0 {
			s.running.Job().Logger().Warn("a sink cannot commit, and will go on trying", "stage", s.running.Name, "error", err)
		}
		pause = min(max(2*pause, firstPause), longestPause)
		wake.Sleep(ctx, pause)
	}
}

// takeOver shuts out any other writer, and asks the destination what it has, since a commit's reply can be lost.
func (s *Sink) takeOver(ctx context.Context) (marker Marker, err error) {
	if s.stage == nil {
		return marker, s.Fence(ctx)
	}
	// A job that has no right to the destination must not fence the one that has.
	// One that seems to have lost output may only be finishing a commit, which fencing waits for.
	if marker, err = s.Marker(ctx); err == nil && (marker.Lineage != s.lineage || marker.Checkpoint >= s.lastCommitted().Number) {
		_, err = s.committedBy(marker)
	}
	if err == nil {
		err = s.Fence(ctx)
	}
	if err == nil {
		marker, err = s.Marker(ctx)
	}
	if err != nil {
		return marker, err
	}
	n, err := s.committedBy(marker)
	if err != nil {
		return marker, err
	}
	if !wake.Happened(s.checked) {
		close(s.checked)
	}
	s.finish(n)
	return marker, nil
}

func (s *Sink) markerOf(output checkpoint.File) Marker {
	return Marker{s.lineage, output.Number, output.Checksum}
}

// committedBy returns how many of the batches in the queue a marker covers. One that is zero is of a new destination.
func (s *Sink) committedBy(marker Marker) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.queue, func(b *batch) bool { return s.markerOf(b.output) == marker })
	var problem string
	switch {
	case i >= 0 || marker == s.markerOf(s.committed) || marker == Marker{}:
		return i + 1, nil
	case marker.Lineage != s.lineage:
		problem = "it holds the output of other state, of lineage " + marker.Lineage + ". Start from that state"
	case marker.Checkpoint < s.committed.Number:
		problem = fmt.Sprintf("it has output only up to checkpoint %d, and has lost that up to %d. Start from a copy of the state that is as old",
			marker.Checkpoint, s.committed.Number)
	default:
		problem = fmt.Sprintf("it is ahead of this state, with output of a checkpoint %d that this state has not made. Start from the newest state", marker.Checkpoint)
	}
	return 0, fmt.Errorf("%w: %s, or write elsewhere, or remove its marker to add to it regardless", ErrRefused, problem)
}

// commitNext waits for a batch, commits it, and returns the destination's new marker. If there are no markers it commits all that wait.
func (s *Sink) commitNext(ctx context.Context, after Marker) (next Marker, err error) {
	var batches []*batch
	if !s.awaitQueue(ctx, func() bool { batches = slices.Clone(s.queue); return len(batches) > 0 }) {
		return next, ctx.Err()
	}
	if s.stage != nil {
		batches, next = batches[:1], s.markerOf(batches[0].output)
	}
	if err = s.commit(ctx, batches, after, next); err == nil {
		s.finish(len(batches))
	}
	return next, err
}

// finish follows the commit of so many batches.
func (s *Sink) finish(n int) {
	s.mu.Lock()
	batches := slices.Clone(s.queue[:n])
	s.mu.Unlock()
	for _, b := range batches {
		s.deliver(b.births)
		for _, ticket := range b.tickets {
			ticket.Release(nil)
		}
	}
	s.change(func() {
		s.queue, s.finished = slices.Delete(s.queue, 0, n), s.finished+n
		if n > 0 || len(s.queue) == 0 {
			s.err = nil
		}
		for _, b := range batches {
			s.committed, s.backlog = b.output, amount{s.backlog.values - b.values, s.backlog.bytes - b.bytes}
		}
	})
	if s.stage != nil {
		s.stage.share.report(News{})
	}
	if s.stage != nil && n > 0 {
		s.stage.share.noteWork() // so that a checkpoint lets go of them
	}
}
