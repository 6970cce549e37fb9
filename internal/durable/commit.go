package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/wake"
)

// Committer is that of package flow, which says what its methods must do.
type Committer[T any] interface {
	destination
	Prepare(context.Context, T) (T, error)
	Commit(ctx context.Context, values []T, at time.Time, after, next Marker) error
}

// destination is the part of a committer that touches no value.
type destination interface {
	fmt.Stringer
	Marker(context.Context) (Marker, error)
	// RecoverMarker returns the zero Marker if the committer has no such method.
	RecoverMarker(ctx context.Context, known Marker, pending []Marker) (Marker, error)
	Fence(context.Context) error
	Close() error
}

// ErrRefused marks an error that trying again would not mend.
var ErrRefused = errors.New("refused")

const (
	// checkWithin is how long a flow's other sinks wait for this one's marker to be read.
	checkWithin = 5 * time.Second
	// slowAfter is how long a destination may take before that is shown as trouble.
	slowAfter = time.Minute
)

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
				s.running.Fail(fmt.Errorf("cannot commit to %s: %w", s.name, err))
			}
			s.close(s.destination)
		}()
		err = s.keepCommitting(ctx)
	}()
}

func (s *Sink) close(d destination) {
	var err error
	func() {
		defer message.Recover(&err)
		err = d.Close()
	}()
	if err != nil {
		s.running.Job().Logger().Warn("a committer failed to close", "stage", s.running.Name, "error", err)
	}
}

// stop is called once the job has ended, or has failed to start.
func (s *Sink) stop() {
	if s.stopped == nil {
		if s.destination != nil {
			s.close(s.destination)
		}
		return
	}
	s.cancel()
	grace, cancel := context.WithTimeout(context.Background(), engine.CancelGrace)
	defer cancel()
	wake.Await(grace, s.stopped)
}

func (s *Sink) keepCommitting(ctx context.Context) (err error) {
	defer message.Recover(&err)
	defer after(checkWithin, s.letOthersGoOn)()
	var pauses backoff.Backoff
	for {
		marker, err := s.takeOver(ctx)
		for err == nil {
			marker, err = s.commitNext(ctx, marker)
			if err == nil {
				pauses.Reset()
			}
		}
		if ctx.Err() != nil || errors.Is(err, ErrRefused) {
			return err
		}
		s.setError(err)
		s.letOthersGoOn()
		if !pauses.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// after calls f after a time, unless it is stopped first. Once stop has returned, f is not running.
func after(d time.Duration, f func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(done)
		f()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

// letOthersGoOn keeps a destination that is down at the start from stopping the rest of its flow.
// Nothing is committed to it until its marker has been checked all the same.
func (s *Sink) letOthersGoOn() {
	if s.isDurable() && !s.alone {
		s.setChecked()
	}
}

func (s *Sink) setChecked() {
	s.change(func() { s.checked = true })
	s.stage.share.report(News{})
}

// setError says why the sink is trying again, or with nil that all is well.
func (s *Sink) setError(err error) {
	s.mu.Lock()
	s.err = err
	s.mu.Unlock()
	s.showTrouble(err)
}

func (s *Sink) showTrouble(err error) {
	s.running.Job().Troubles.Set(fmt.Sprintf("stage %q, committing to %s", s.running.Name, s.name), err)
}

// watch shows trouble if the destination takes long, until stop is called.
func (s *Sink) watch() (stop func()) {
	return after(slowAfter, func() { s.showTrouble(fmt.Errorf("it has taken more than %v", slowAfter)) })
}

// takeOver shuts out any other writer, and asks the destination what it has, since a commit's reply can be lost.
func (s *Sink) takeOver(ctx context.Context) (marker Marker, err error) {
	committed := 0
	func() {
		defer s.watch()()
		if s.isDurable() {
			marker, committed, err = s.findMarker(ctx)
		} else {
			err = s.destination.Fence(ctx)
		}
	}()
	if err != nil {
		return marker, err
	}
	// A destination that answers may still refuse commits, so its last error stands while one is due.
	if committed > 0 || s.holds(func() bool { return len(s.queue) == 0 }) {
		s.setError(nil)
	}
	s.finish(committed)
	if s.isDurable() {
		s.setChecked()
	}
	return marker, nil
}

// commitNext waits for a batch, commits it, and returns the destination's new marker. If there are no markers it commits all that wait.
func (s *Sink) commitNext(ctx context.Context, last Marker) (next Marker, err error) {
	var batches []*batch
	hasBatch := s.await(ctx, func() bool {
		n := len(s.queue)
		if s.isDurable() {
			n = min(n, 1)
		}
		batches = slices.Clone(s.queue[:n])
		return n > 0
	})
	if !hasBatch {
		return next, ctx.Err()
	}
	if s.isDurable() {
		next = s.markerOf(batches[0].output.File)
	}
	if err := s.commit(ctx, batches, last, next); err != nil {
		return next, err
	}
	s.setError(nil)
	s.noteMarked()
	s.finish(len(batches))
	return next, nil
}

func (s *Sink) commit(ctx context.Context, batches []*batch, last, next Marker) error {
	defer s.watch()()
	values := make([]any, len(batches))
	for i, b := range batches {
		var err error
		values[i], err = s.load(b)
		// An owner that has been deposed finds that the next has removed its files. That is no failure of the flow.
		if errors.Is(err, checkpoint.ErrDamaged) && s.running.Job().Graph.TakeOver == 0 {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		} else if err != nil {
			return err
		}
	}
	return s.typed.commit(ctx, s.typed.join(values...), batches[0].output.At, last, next)
}
