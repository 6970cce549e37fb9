package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

const (
	// lookEvery is how often a reader that has nothing to read asks the stream's leader whether that is so.
	lookEvery = 500 * time.Millisecond
	// firstLook is how soon it asks while the flow is still waiting for it to load.
	firstLook = 10 * time.Millisecond
	// checkEvery bounds how often gaps are checked. The messages that come meanwhile share one check.
	checkEvery = 10 * time.Millisecond
	// batchBytes bounds the messages that wait for a check.
	batchBytes = 4 << 20
)

// source is the flow.Log of a Config. The server keeps nothing for it, so no message waits for an acknowledgement.
type source struct {
	Config
	site  flow.Site
	start Position
}

// Log is what [Source] gives to [flow.FromLog].
func (c Config) Log(site flow.Site) flow.Log[Message, Position] {
	return &source{Config: c, site: site}
}

func (s *source) Partitions(_ context.Context, positions map[string]Position) (_ flow.Listing, err error) {
	s.start, err = s.startOf(positions)
	return flow.Listing{Partitions: []string{s.Subject}}, err
}

func (s *source) Close() error { return nil }

func (s *source) Read(ctx context.Context, p *flow.Partition[Message, Position]) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &reader{link: newLink(s.Config, s.site, "reading from NATS"), partition: p, gauge: &gauge{partition: p}, at: s.start}
	var watcher sync.WaitGroup
	watcher.Go(func() { r.gauge.watch(ctx, newLink(s.Config, s.site, "measuring the lag in NATS")) })
	defer watcher.Wait()
	defer cancel()
	return r.run(ctx)
}

// streamEnd is a stream's last sequence, and when it was asked for.
type streamEnd struct {
	sequence uint64
	asked    time.Time
}

// reader emits a subject's messages, and proves that it has passed over none.
type reader struct {
	*link
	partition *flow.Partition[Message, Position]
	gauge     *gauge
	at        Position
	emitErr   error // which ends the reading, whatever it is

	begun     bool
	end       uint64 // the stream's last sequence when the reading began
	loaded    bool   // it has reached end
	goal      streamEnd
	confirmed time.Time // all that the stream had then has been emitted

	// These are of the present feed.
	behind       bool // messages are known to wait
	looked       time.Time
	checked      time.Time
	waitingSince time.Time // when a look first found a message that has not come
	lastEnd      streamEnd // as of the look before, if no message has come since
	deleted      deletions
}

// run starts again from the position after any trouble, such as a connection that drops or a consumer that is lost.
func (r *reader) run(ctx context.Context) error {
	defer r.close()
	defer r.progress()
	for {
		err := r.readOn(ctx)
		if err == nil || ctx.Err() != nil || r.emitErr != nil || errors.Is(err, flow.ErrRefused) {
			return cmp.Or(ctx.Err(), err)
		}
		r.partition.LagUnknown()
		if !r.begun && r.hasRunOut() {
			return fmt.Errorf("after trying for %v: %w", r.timeout(), err)
		}
		r.close()
		r.backOff(ctx, err)
	}
}

func (r *reader) readOn(ctx context.Context) error {
	f, err := r.begin(ctx)
	if err != nil {
		return r.explain(err)
	}
	defer f.close(ctx)
	for !r.isDone() {
		if err := r.step(ctx, f); err != nil {
			return cmp.Or(r.emitErr, r.explain(err))
		}
	}
	return nil
}

func (r *reader) isDone() bool { return r.StopAtEnd && r.loaded }

func (r *reader) begin(ctx context.Context) (feed, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	if r.config.Retention == jetstream.InterestPolicy && !r.StopAtEnd && !r.AllowLoss {
		return nil, remote.Refuse(fmt.Errorf("stream %q has interest retention, so a restart would lose what it has sent and what comes meanwhile; "+
			"use a stream with limits, or set AllowLoss in nats.Config", r.config.Name))
	}
	asked := time.Now()
	state, err := r.state(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.checkIdentity(ctx, state); err != nil {
		return nil, err
	}
	f, err := r.openFeed(ctx, r.at.Passed)
	if err != nil {
		return nil, err
	}
	if !r.begun {
		r.begun, r.end = true, state.LastSeq
	}
	r.goal = streamEnd{sequence: state.LastSeq, asked: asked}
	r.behind, r.looked, r.waitingSince = false, asked, time.Time{}
	r.lastEnd, r.deleted = streamEnd{}, deletions{}
	r.gauge.follow(f)
	return f, nil
}

func (r *reader) step(ctx context.Context, f feed) error {
	wait := lookEvery
	if !r.loaded && !r.behind && r.lastEnd.asked.IsZero() {
		wait = firstLook
	}
	d, came, err := f.next(ctx, wait)
	if err != nil {
		return err
	}
	if came {
		if err := r.take(ctx, f, d); err != nil {
			return err
		}
		if r.behind || r.isDone() || time.Since(r.looked) < lookEvery {
			return nil
		}
	}
	return r.look(ctx)
}

// take emits a message. If that needs a question to the server, it first gathers those that follow.
func (r *reader) take(ctx context.Context, f feed, first delivery) error {
	r.waitingSince, r.lastEnd = time.Time{}, streamEnd{}
	batch := []delivery{first}
	if r.at == (Position{}) || r.hasGap(first.Sequence-1) {
		var err error
		if batch, err = r.gather(ctx, f, batch); err != nil {
			return err
		}
		if err := r.prepareCheck(ctx, first.Sequence-1, batch); err != nil {
			return err
		}
	}
	err := r.emit(ctx, batch)
	left := r.gauge.end()
	if err != nil {
		return err
	}
	r.progress()
	r.report(left)
	return nil
}

func (r *reader) gather(ctx context.Context, f feed, batch []delivery) ([]delivery, error) {
	deadline := time.Now().Add(max(time.Millisecond, checkEvery-time.Since(r.checked)))
	for size := batch[0].size(); size < batchBytes; {
		wait := time.Until(deadline)
		if wait <= 0 {
			break
		}
		d, came, err := f.next(ctx, wait)
		if err != nil || !came {
			return batch, err
		}
		batch = append(batch, d)
		size += d.size()
	}
	return batch, nil
}

// prepareCheck learns what checkGap needs, to pass a sequence and then a batch, which may be empty.
func (r *reader) prepareCheck(ctx context.Context, passed uint64, batch []delivery) error {
	r.checked = time.Now()
	if r.at == (Position{}) {
		first, err := r.firstPosition(ctx, passed, batch)
		if err != nil {
			return err
		}
		r.at = first
		r.partition.Skip(first)
		return nil
	}
	if len(batch) > 0 {
		passed = batch[len(batch)-1].Sequence - 1
	}
	if !r.hasGap(passed) {
		return nil
	}
	return r.learnDeletions(ctx, passed)
}

func (r *reader) emit(ctx context.Context, batch []delivery) error {
	for _, d := range batch {
		r.gauge.begin(d)
		if r.StopAtEnd && d.Sequence > r.end {
			return r.skipThrough(r.end)
		}
		next := r.at.after(d.Message)
		if err := r.check(d.Sequence-1, next); err != nil {
			return err
		}
		var born time.Time
		if r.BornAtMessageTime {
			born = d.Time
		}
		r.emitErr = r.partition.EmitAck(remote.WithTrace(ctx, d.Header.Get), d.Message, next, born, nil)
		if r.emitErr != nil {
			return r.emitErr
		}
		r.at = next
	}
	return nil
}

// check fails if something would be lost by passing over all through a sequence, to arrive at a position.
func (r *reader) check(through uint64, next Position) error {
	if r.AllowLoss {
		return nil
	}
	return cmp.Or(next.checkBacklog(), r.checkGap(through))
}

// skipThrough passes the messages of other subjects, lest their later deletion be taken for a loss.
func (r *reader) skipThrough(sequence uint64) error {
	if sequence <= r.at.Passed {
		return nil
	}
	next := r.at
	next.Passed = sequence
	if err := r.check(sequence, next); err != nil {
		return err
	}
	r.at = next
	r.partition.Skip(next)
	return nil
}

// report tells the flow how far the reader has come, given how many messages are known to be left.
func (r *reader) report(left uint64) {
	if !r.loaded && r.at.Passed >= r.end {
		r.loaded = true
		r.partition.Loaded()
	}
	if r.at.Passed >= r.goal.sequence {
		r.confirmed = r.goal.asked
	}
	r.behind = left > 0
	if r.behind || r.confirmed.IsZero() {
		r.partition.SetLag(int64(max(left, 1)))
	} else {
		r.partition.Confirm(r.confirmed)
	}
}

// look asks the stream's leader whether there is more. The feed's silence does not say:
// its consumer may be gone, or on a replica that has been cut off.
func (r *reader) look(ctx context.Context) error {
	r.looked = time.Now()
	state, err := r.state(ctx)
	if err != nil {
		return err
	}
	if state.LastSeq < r.at.Passed {
		return fmt.Errorf("stream %q ends at sequence %d, before the %d that has been read", r.config.Name, state.LastSeq, r.at.Passed)
	}
	end := streamEnd{sequence: state.LastSeq, asked: r.looked}
	var waiting *jetstream.RawStreamMsg
	if end.sequence > r.at.Passed {
		if waiting, err = r.messageFrom(ctx, r.at.Passed+1); err != nil {
			return err
		}
	}
	if waiting != nil {
		return r.await(end)
	}
	r.waitingSince = time.Time{}
	if r.config.Retention == jetstream.InterestPolicy && end.sequence > r.at.Passed {
		// Such a stream deletes a message as it sends it. One that is on its way has until the next look to arrive.
		end, r.lastEnd = r.lastEnd, end
		if end.asked.IsZero() {
			return nil
		}
	}
	if err := r.prepareCheck(ctx, end.sequence, nil); err != nil {
		return err
	}
	if err := r.skipThrough(end.sequence); err != nil {
		return err
	}
	r.goal = end
	r.gauge.clear()
	r.progress()
	r.report(0)
	return nil
}

// await follows a look that has found a message, and gives the feed some time to bring it.
func (r *reader) await(end streamEnd) error {
	if r.at.Passed >= r.goal.sequence {
		r.goal = end
	}
	r.behind = true
	if r.waitingSince.IsZero() {
		r.waitingSince = time.Now()
		r.partition.SetLag(1)
	}
	if patience := 2*lookEvery + time.Duration(r.failures+1)*r.wait; time.Since(r.waitingSince) > patience {
		return fmt.Errorf("stream %q has messages, and its consumer sends none", r.config.Name)
	}
	return nil
}
