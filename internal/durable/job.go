// Package durable takes a job's checkpoints, restores the job from the last, and
// commits what they hold for sinks.
//
// For each checkpoint it sends a barrier through the job. Replicas hand over the
// records that had changed by then, as blocks, which one goroutine writes to a
// segment. A new manifest then makes the checkpoint current. Only after that do
// sinks commit, and sources acknowledge.
package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Bounds on the time between checkpoints.
const (
	defaultInterval = time.Second
	// MinInterval is the shortest that a knee may make it.
	MinInterval = 50 * time.Millisecond
)

// Interval returns the least time from one of a flow's checkpoints to the next.
func Interval(g *graph.Graph) time.Duration {
	interval := defaultInterval
	for _, s := range g.Stages {
		if knee, ok := s.Cost.Knee(); ok && s.Kind == graph.Sink {
			interval = min(interval, max(knee/4, MinInterval))
		}
	}
	return cmp.Or(g.Durable.Interval, interval)
}

// Job is the checkpoints of one job.
type Job struct {
	core        *engine.Job
	store       *checkpoint.Store
	logger      *slog.Logger
	interval    time.Duration
	stages      []*stage
	sinks       []*Sink
	promptSinks []*Sink // those that commit at once
	tables      uint32  // the last ID that was given to one

	work, urgent chan struct{} // there is something to save; and it is not to wait for the interval
	blocks       blockQueue
	cleaner      cleaner
	rewrite      state.Rewrite // of the checkpoint under way
	done         chan struct{}

	mu        sync.Mutex
	status    stats.Checkpoint
	waitsFrom time.Time // when the barrier that is in the job was sent
}

// Start follows the engine's job's.
func (j *Job) Start() {
	go func() {
		defer close(j.done)
		defer j.store.Close()
		ctx := j.core.Context()
		if err := j.run(ctx); err != nil && ctx.Err() == nil {
			j.update(func(s *stats.Checkpoint) { s.Err = err.Error() })
			j.core.Fail(err)
		}
		j.core.Close()
	}()
}

// Done is closed when it has let go of the directory.
func (j *Job) Done() <-chan struct{} { return j.done }

func (j *Job) run(ctx context.Context) error {
	// A new checkpoint's number could be mistaken for a destination's marker that has yet to be checked.
	for _, s := range j.sinks {
		s.start()
	}
	for _, s := range j.sinks {
		if !await(ctx, s.checked) {
			return ctx.Err()
		}
	}
	j.reviewPending()

	finished := j.core.Finished()
	for began, last := time.Now(), false; !last; {
		select {
		case <-j.work:
		case <-finished:
		case <-ctx.Done():
		}
		timer := time.NewTimer(time.Until(began.Add(j.interval)))
		select {
		case <-timer.C:
		case <-j.urgent:
		case <-finished:
		case <-ctx.Done():
		}
		timer.Stop()
		began, last = time.Now(), isClosed(finished)
		if err := j.take(ctx); err != nil {
			return err
		}
	}
	for _, s := range j.sinks {
		if !s.awaitBacklog(ctx, 0) {
			return ctx.Err()
		}
	}
	// Another says that the output has been committed, and drops the state that has been flushed.
	err := j.take(ctx)
	for err == nil && j.cleaner.hurries {
		err = j.take(ctx)
	}
	return err
}

// take takes a checkpoint, and writes nothing if nothing has changed.
func (j *Job) take(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	drain(j.work)
	drain(j.urgent)
	j.core.OnWork(j.noteWork)
	began := time.Now()
	j.rewrite = j.cleaner.rewrite
	segment, output := j.store.Segment(), j.store.Output()
	j.update(func(*stats.Checkpoint) { j.waitsFrom = began })
	err := j.blocks.writeUntil(ctx, j.core.SendBarrier(), segment, output)
	for _, s := range j.promptSinks {
		if err == nil && !s.awaitQueued(ctx) {
			err = ctx.Err()
		}
	}
	j.update(func(*stats.Checkpoint) { j.waitsFrom = time.Time{} })
	if err = output.Finish(segment.Finish(err)); err == nil {
		err = j.publish(segment.File, output.File, began)
	}
	if err != nil {
		return fmt.Errorf("checkpoint %d could not be written, so the job will go on from the one before: %w", segment.Number, err)
	}
	j.core.Acknowledge()
	return nil
}

func (j *Job) publish(segment, output checkpoint.File, began time.Time) error {
	last := j.store.Manifest
	m := &checkpoint.Manifest{
		Flow: last.Flow, Lineage: last.Lineage, Number: last.Number + 1, At: began, LastTable: j.tables,
		Segments: slices.Clone(last.Segments),
	}
	if segment.Size > 0 {
		m.Segments = append(m.Segments, segment)
	}
	var tally state.Tally
	for _, s := range j.stages {
		m.Stages = append(m.Stages, s.describe(&tally))
	}
	j.listOutputs(m, checkpoint.Output{File: output, At: began})
	j.cleaner.took(m, tally, segment.Payload)
	if j.cleaner.hurries {
		j.noteWork()
	}
	if segment.Size+output.Size == 0 && len(m.Segments) == len(last.Segments) && sameOutputs(m, last) && sameTables(m, last) {
		return nil
	}
	if err := j.store.Publish(m); err != nil {
		return err
	}
	for _, s := range j.sinks {
		s.release(output, began)
	}
	j.update(func(s *stats.Checkpoint) {
		describe(s, m)
		s.Took, s.Written = time.Since(began), segment.Size+output.Size
	})
	j.store.Tidy()
	return nil
}

// listOutputs lists the files that hold values which have yet to be committed, and the tables of those.
func (j *Job) listOutputs(m *checkpoint.Manifest, next checkpoint.Output) {
	for _, s := range j.sinks {
		if s.cut != nil {
			next.Tables = append(next.Tables, s.stage.tables[0].ID)
		}
	}
	for _, o := range append(slices.Clip(j.store.Outputs), next) {
		o.Tables = slices.DeleteFunc(slices.Clone(o.Tables), func(id uint32) bool {
			return !slices.ContainsFunc(m.Stages, func(s checkpoint.Stage) bool {
				return s.Committed != nil && s.Committed.Number < o.Number && s.Awaits(checkpoint.Output{Tables: []uint32{id}})
			})
		})
		if len(o.Tables) > 0 {
			m.Outputs = append(m.Outputs, o)
		}
	}
}

func sameOutputs(a, b *checkpoint.Manifest) bool {
	return slices.EqualFunc(a.Outputs, b.Outputs, func(a, b checkpoint.Output) bool { return slices.Equal(a.Tables, b.Tables) })
}

func sameTables(a, b *checkpoint.Manifest) bool {
	return slices.EqualFunc(a.Stages, b.Stages, func(a, b checkpoint.Stage) bool {
		return a.Name == b.Name && slices.EqualFunc(a.Tables, b.Tables, func(a, b checkpoint.Table) bool { return a.ID == b.ID })
	})
}

func (j *Job) noteWork() { signal(j.work) }

// Limits on the output that waits to be committed. At half of either size a checkpoint is taken early.
const (
	maxPendingBytes   = 64 << 20
	maxPendingValues  = 1 << 20
	maxPendingBatches = 1024
)

// reviewPending holds the sources back while a sink has too much to commit. Blocking the
// sink would not do: a barrier could then not reach it, and nothing be committed.
func (j *Job) reviewPending() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.core.HoldSources(slices.ContainsFunc(j.sinks, (*Sink).isFull))
}

func describe(s *stats.Checkpoint, m *checkpoint.Manifest) {
	s.Number, s.At, s.Stored, s.Records = m.Number, m.At, m.Size(), m.Records()
}

func (j *Job) update(change func(*stats.Checkpoint)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.status)
}

// Stats returns the state of the checkpoints.
func (j *Job) Stats() *stats.Checkpoint {
	var status stats.Checkpoint
	var overdue bool
	j.update(func(s *stats.Checkpoint) {
		status, overdue = *s, !j.waitsFrom.IsZero() && time.Since(j.waitsFrom) > max(j.interval, defaultInterval)
	})
	if status.Age = max(time.Since(status.At), 0); overdue {
		status.WaitingFor = j.core.HeldUpAt()
	}
	for _, s := range slices.Concat(j.sinks, j.promptSinks) {
		pending, err := s.state()
		if status.Pending += pending; err != nil && status.Err == "" {
			status.Err = fmt.Sprintf("stage %q cannot commit: %v", s.running.Name, err)
		}
	}
	return &status
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func drain(ch chan struct{}) {
	select {
	case <-ch:
	default:
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func await(ctx context.Context, ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	case <-ctx.Done():
		return false
	}
}

// Check returns what keeps a flow from being durable.
func Check(g *graph.Graph) error {
	var problems []error
	for _, s := range g.Stages {
		if s.Code.Keeps() == nil {
			continue
		}
		if err := plan.CheckState(s); err != nil {
			problems = append(problems, fmt.Errorf("flow %q: stage %q cannot be durable: %w", g.Name, s.Name, err))
		}
	}
	return errors.Join(problems...)
}
