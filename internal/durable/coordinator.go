package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// Bounds on the time between checkpoints. The shortest is what a knee may make it.
const defaultInterval, shortestInterval = time.Second, 50 * time.Millisecond

// Interval returns the least time from one of a flow's checkpoints to the next.
func Interval(g *graph.Graph) time.Duration {
	interval := defaultInterval
	for _, s := range g.Stages {
		if knee, ok := s.Cost.Knee(); ok && s.Kind == graph.Sink {
			interval = min(interval, max(knee/4, shortestInterval))
		}
	}
	return cmp.Or(g.Durable.Interval, interval)
}

// Coordinator decides when a job takes a checkpoint, and makes it current.
type Coordinator struct {
	store    *checkpoint.Store
	interval time.Duration
	tell     func(Order)
	cleaner  cleaner
	heard    chan struct{}

	mu     sync.Mutex
	shares []News // the latest of each, with the work that it has had since it last saved
	held   bool
	status stats.Checkpoint
}

// NewCoordinator is given a store that it may write, and how to tell so many shares an order. That must not block.
func NewCoordinator(g *graph.Graph, store *checkpoint.Store, shares int, tell func(Order)) *Coordinator {
	c := &Coordinator{
		store: store, interval: Interval(g), tell: tell, cleaner: cleaner{horizon: store.Horizon},
		heard: make(chan struct{}, 1), shares: make([]News, shares), held: true,
	}
	describe(&c.status, store.Manifest)
	return c
}

// Hear takes in the news of a share. They are numbered from 1.
func (c *Coordinator) Hear(share int, news News) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.shares[share-1]; news.Saved == nil {
		news.Work, news.Urgent, news.Saved = news.Work || last.Work, news.Urgent || last.Urgent, last.Saved
	}
	c.shares[share-1] = news
	if held := c.some(func(n News) bool { return n.Full || !n.Checked }); held != c.held {
		c.held = held
		c.tell(Order{Hold: held})
	}
	wake.Nudge(c.heard)
}

// some and all are called with the lock.
func (c *Coordinator) some(is func(News) bool) bool { return slices.ContainsFunc(c.shares, is) }
func (c *Coordinator) all(is func(News) bool) bool {
	return !c.some(func(n News) bool { return !is(n) })
}

func (c *Coordinator) order(o Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o.Hold = c.held
	c.tell(o)
}

func (c *Coordinator) holds(condition func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return condition()
}

func (c *Coordinator) await(ctx context.Context, condition func() bool) {
	for !c.holds(condition) && wake.Await(ctx, c.heard) && ctx.Err() == nil { //nolint:revive // the condition is the work
	}
}

// Run takes checkpoints until the job has finished and all its output is committed, or until ctx ends.
func (c *Coordinator) Run(ctx context.Context) error {
	err := c.run(ctx)
	if err == nil {
		c.order(Order{Close: true})
	}
	return err
}

func (c *Coordinator) run(ctx context.Context) error {
	// A job that is refused by a destination should have changed nothing.
	c.await(ctx, func() bool { return c.all(func(n News) bool { return n.Checked }) })
	finished := func() bool { return c.all(func(n News) bool { return n.Finished }) }
	for began, last := time.Now(), false; !last; {
		c.await(ctx, func() bool {
			return c.cleaner.hurries || finished() || c.some(func(n News) bool { return n.Work || n.Urgent })
		})
		early, stop := context.WithDeadline(ctx, began.Add(c.interval))
		c.await(early, func() bool { return finished() || c.some(func(n News) bool { return n.Urgent }) })
		stop()
		began, last = time.Now(), c.holds(finished)
		if err := c.take(ctx); err != nil {
			return err
		}
	}
	c.await(ctx, func() bool { return c.all(func(n News) bool { return n.Committed }) })
	// Another says that the output has been committed, and drops the state that has been flushed.
	err := c.take(ctx)
	for err == nil && c.cleaner.hurries {
		err = c.take(ctx)
	}
	return err
}

// take takes a checkpoint, and writes nothing if nothing has changed.
func (c *Coordinator) take(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	began, last := time.Now(), c.store.Manifest
	c.order(Order{Take: last.Number + 1, At: began, Rewrite: c.cleaner.rewrite})
	c.await(ctx, func() bool { return c.all(func(n News) bool { return n.Saved != nil }) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	saved := c.takeSaved()
	common, err := c.writeCommon(saved)
	m, written, disagreement := assemble(last, append(saved, common), began, &c.cleaner)
	err = cmp.Or(err, disagreement)
	isNew := written > 0 || !isAlike(m, last)
	if err == nil && isNew {
		err = c.store.Publish(m)
	}
	if errors.Is(err, checkpoint.ErrTakenOver) {
		return err
	}
	if err != nil {
		return unwritten(m.Number, err)
	}
	if isNew {
		c.mu.Lock()
		describe(&c.status, m)
		c.status.Took, c.status.Written = time.Since(began), written
		c.mu.Unlock()
	}
	if c.order(Order{Current: true}); isNew {
		c.store.Tidy()
	}
	return nil
}

func unwritten(number uint64, err error) error {
	return fmt.Errorf("checkpoint %d could not be written, so the job will go on from the one before: %w", number, err)
}

func (c *Coordinator) takeSaved() (saved []*Saved) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.shares {
		saved, c.shares[i].Saved = append(saved, c.shares[i].Saved), nil
	}
	return saved
}

func (c *Coordinator) writeCommon(saved []*Saved) (*Saved, error) {
	common, segment := new(Saved), c.store.Segment(c.store.Number+1, 0)
	for _, share := range saved {
		for _, block := range share.Common {
			segment.Add(block.Table, block.Records)
		}
	}
	for _, share := range saved {
		for _, s := range share.Stages {
			for _, t := range s.Tables {
				if held := (checkpoint.Held{Table: t.ID}); s.Dealt && !slices.Contains(common.Held, held) {
					common.Held = append(common.Held, held)
				}
			}
		}
	}
	err := segment.Finish(nil)
	common.Segment = segment.File
	return common, err
}

func describe(s *stats.Checkpoint, m *checkpoint.Manifest) {
	s.Number, s.At, s.Stored, s.Records = m.Number, m.At, m.Size(), m.Records()
}

// Stats returns the state of the checkpoints, given that of each share.
func (c *Coordinator) Stats(shares ...stats.Checkpoint) *stats.Checkpoint {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	status.Age = max(time.Since(status.At), 0)
	restored := 0.0
	for _, s := range shares {
		status.Pending, restored = status.Pending+s.Pending, restored+s.Restored
		status.WaitingFor, status.Err = cmp.Or(status.WaitingFor, s.WaitingFor), cmp.Or(status.Err, s.Err)
		if status.Restoring = status.Restoring || s.Restoring; !s.Restoring {
			restored++
		}
	}
	if status.Restoring {
		status.Restored = restored / float64(len(shares))
	}
	return &status
}
