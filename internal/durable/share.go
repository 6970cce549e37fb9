package durable

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// Share is one node's part in a job's checkpoints.
type Share struct {
	cores       []*engine.Job // the job, or its parts on this node
	flow        *graph.Graph  // the whole of it
	store       *checkpoint.Store
	number      int
	tell        func(News)
	logger      *slog.Logger
	stages      []*stage
	sinks       []*Sink
	promptSinks []*Sink // those that commit at once
	// removedSinks are in the checkpoint that was restored, and not in the flow.
	removedSinks []graph.FormerSink
	lastPart     atomic.Int64 // the number of the last that any sink has begun to write

	work, urgent chan struct{} // there is something to save; and it is not to wait for the interval
	orders       chan Order    // it has room for those that can be given before the share has answered
	blocks       blockQueue
	// Of the checkpoint under way.
	taking  uint64
	rewrite state.Rewrite

	mu        sync.Mutex // held while news is sent, which keeps it in order
	told      Condition
	finished  bool
	waitsFrom time.Time // when the barrier that is in the job was sent
}

// Obey takes an order. Calls must not overlap.
func (s *Share) Obey(o Order) {
	for _, core := range s.cores {
		core.HoldSources(o.Hold)
	}
	if o.Take > 0 || o.Current || o.Close {
		s.orders <- o
	}
}

// Run follows the start of the cores. Unless it returns nil, they must be cancelled.
func (s *Share) Run(ctx context.Context) error {
	var writers sync.WaitGroup
	defer writers.Wait() // so that nothing is written once the store has been let go
	writing, stopWriting := context.WithCancel(ctx)
	defer stopWriting()
	for _, sink := range s.sinks {
		sink.start()
		writers.Go(func() { sink.writeParts(writing) })
	}
	s.report(News{Work: true}) // a stage may be new, or its state have been converted
	for flowing := s.cores; ; {
		var finished <-chan struct{}
		if len(flowing) > 0 {
			finished = flowing[0].Finished()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-finished:
			if flowing = flowing[1:]; len(flowing) == 0 {
				s.locked(func() { s.finished = true })
				s.report(News{})
			}
		case <-s.work:
			s.report(News{Work: true})
		case <-s.urgent:
			s.report(News{Urgent: true})
		case o := <-s.orders:
			switch {
			case o.Close:
				for _, core := range s.cores {
					core.Close()
				}
				return nil
			case o.Current:
				s.release()
			default:
				saved, err := s.save(ctx, o)
				if err != nil {
					return unwritten(o.Take, err)
				}
				s.report(News{Saved: saved})
			}
		}
	}
}

func (s *Share) save(ctx context.Context, o Order) (_ *Saved, err error) {
	wake.Happened(s.work)
	wake.Happened(s.urgent)
	s.taking, s.rewrite = o.Take, o.Rewrite
	s.locked(func() { s.waitsFrom = time.Now() })
	saved, barriers := &Saved{Output: checkpoint.Output{At: o.At}}, []<-chan struct{}{}
	for _, core := range s.cores {
		core.OnWork(s.noteWork)
		barriers = append(barriers, core.SendBarrier())
	}
	segment, output := s.store.Segment(o.Take, s.number), s.store.Output(o.Take, s.number)
	for i := 0; i < len(barriers) && err == nil; i++ {
		err = s.blocks.writeUntil(ctx, barriers[i], func(b pendingBlock) {
			switch b.to {
			case toOutput:
				output.Add(b.Table, b.Records)
			case toSegment:
				segment.Add(b.Table, b.Records)
			case toCoordinator:
				saved.Common = append(saved.Common, Block{b.Table, slices.Clone(b.Records)})
			}
		})
		if err == nil {
			err = s.cores[i].Context().Err() // a replica that fails to save cancels its job first
		}
	}
	for _, sink := range s.promptSinks {
		if err == nil && !sink.awaitQueued(ctx) {
			err = ctx.Err()
		}
	}
	s.locked(func() { s.waitsFrom = time.Time{} })
	for _, sink := range s.sinks {
		if err == nil && !sink.awaitParts(ctx) {
			err = ctx.Err()
		}
	}
	if err = output.Finish(segment.Finish(err)); err != nil {
		return nil, err
	}
	saved.Segment, saved.Output.File = segment.File, output.File
	for _, st := range s.stages {
		st.describe(saved)
	}
	return saved, nil
}

// release follows the checkpoint's becoming current.
func (s *Share) release() {
	for _, sink := range s.sinks {
		sink.release()
	}
	for _, core := range s.cores {
		core.Acknowledge()
	}
}

func (s *Share) noteWork() { wake.Nudge(s.work) }

// report sends news, if it or the share's condition is any. A sink that is full holds the sources
// back. Blocking the sink would not do: a barrier could then not reach it, and nothing be committed.
func (s *Share) report(news News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	news.Condition = Condition{Checked: true, Committed: true, Finished: s.finished}
	for _, sink := range s.sinks {
		sink.addCondition(&news.Condition)
	}
	if news != (News{Condition: s.told}) {
		s.told = news.Condition
		s.tell(news)
	}
}

func (s *Share) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Stats returns as much of the state of the checkpoints as the share knows.
func (s *Share) Stats() (status stats.Checkpoint) {
	var overdue bool
	s.locked(func() {
		overdue = !s.waitsFrom.IsZero() && time.Since(s.waitsFrom) > max(Interval(s.flow), defaultInterval)
	})
	for i := 0; overdue && i < len(s.cores) && status.WaitingFor == ""; i++ {
		status.WaitingFor = s.cores[i].HeldUpAt()
	}
	for _, sink := range slices.Concat(s.sinks, s.promptSinks) {
		pending, err := sink.state()
		if status.Pending += pending; err != nil && status.Err == "" {
			status.Err = fmt.Sprintf("stage %q cannot commit: %v", sink.running.Name, err)
		}
	}
	return status
}
