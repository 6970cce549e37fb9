package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/wake"
)

// Topic is where a job publishes a stream on this node, and others subscribe to it. It is safe for concurrent use.
type Topic struct {
	mu          sync.Mutex
	subscribers []*subscriber // replaced, never changed
	joined      int
}

type subscriber struct {
	source *Source
	number int
	relay  any // a func(context.Context, []message.Message[T]) (int, error)
	report atomic.Pointer[feedback.Report]
}

// topic returns the one of a name. A name is kept for as long as the node runs, as are those of its flows' metrics.
func (e *Engine) topic(name string) *Topic {
	topic, _ := e.topics.LoadOrStore(name, new(Topic))
	return topic.(*Topic)
}

func (t *Topic) present() []*subscriber {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.subscribers
}

// Subscribed is the code of a source that emits what is published under its stage's Topic.
func Subscribed[T any](e *Emitter[T]) func(context.Context) error {
	topic := e.engine.topic(e.stage.Topic)
	s := &subscriber{source: e.Source, relay: e.relay}
	e.subscriber = s
	// It joins while its job is being prepared, so it misses nothing that is published after Deploy has returned.
	topic.mu.Lock()
	defer topic.mu.Unlock()
	topic.joined++
	s.number, topic.subscribers = topic.joined, append(slices.Clip(topic.subscribers), s)
	e.leave = func() {
		topic.mu.Lock()
		defer topic.mu.Unlock()
		topic.subscribers = slices.DeleteFunc(slices.Clone(topic.subscribers), func(other *subscriber) bool { return other == s })
	}
	return func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-e.closed:
		}
		return nil
	}
}

// TellPublisher is given the feedback that has reached a subscribing source.
func (s *Stage) TellPublisher(report feedback.Report) {
	if s.source.subscriber != nil {
		s.source.subscriber.report.Store(&report)
	}
}

// Subscribers returns the feedback of the jobs that now subscribe to a publishing sink.
func (s *Stage) Subscribers() (paths []feedback.Path) {
	for _, subscriber := range s.engine.topic(s.Topic).present() {
		if report := subscriber.report.Load(); report != nil {
			for _, path := range report.Paths {
				path.Sink, path.Classes = fmt.Sprintf("\x00%d %s", subscriber.number, path.Sink), nil
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Publishing returns the handler of a sink that has one replica, and a Topic. The stage is nil if it is only to be looked at.
func Publishing[T any](s *Stage) Handler[T, struct{}] {
	p := new(publisher[T])
	if s != nil {
		p.topic = s.engine.topic(s.Topic)
		s.job.callsOut.Store(true)
		whole := cmp.Or(s.job.Graph.Whole, s.job.Graph)
		p.flushesAtEnd = !s.job.durable() && slices.ContainsFunc(whole.Stages, func(s *graph.Stage) bool { return s.Resumes })
	}
	return Handler[T, struct{}]{Value: p.gather, Advance: p.publish}
}

type publisher[T any] struct {
	topic    *Topic
	messages []message.Message[T]
	// flushesAtEnd says that a log will ask, after the end, whether all has finished.
	flushesAtEnd bool
}

func (p *publisher[T]) gather(t *Train, v T, _ func(struct{})) error {
	m := message.Message[T]{Header: *t.Current, Value: v}
	// Only its trace goes on: classes are a flow's own, and no source or caller of this job waits for another.
	trace, carried := message.TraceOf(t.Current), message.LabelOf(t.Current).Carried
	if m.Ticket = nil; trace != nil || carried != nil {
		m.Ticket = message.Relabel(nil, message.Label{Carried: carried})
		m.Ticket.Trace = trace
	}
	p.messages = append(p.messages, m)
	return nil
}

func (p *publisher[T]) publish(t *Train, _ func(struct{})) error {
	progress := t.Progress
	if progress.Phase == message.Suspended { // the stream will go on in another job
		progress.Phase, progress.Watermark = message.Open, message.BeforeTime
	}
	subscribers := p.topic.present()
	for _, s := range subscribers {
		if !s.source.running.Load() && !s.awaitStart(t) {
			continue
		}
		relay, fits := s.relay.(func(context.Context, []message.Message[T]) (int, error))
		if !fits {
			s.source.stage.Fail(fmt.Errorf("the stream that it subscribes to is now of %v", reflect.TypeFor[T]()))
			continue
		}
		var err error
		for rest := p.messages; len(rest) > 0 && err == nil; {
			send := func() {
				var taken int
				taken, err = relay(t.Job, rest)
				rest = rest[taken:]
			}
			if s.source.mayWait() {
				t.Await(send)
			} else {
				send()
			}
		}
		if err == nil {
			s.source.Advance(progress)
		}
	}
	clear(p.messages)
	p.messages = p.messages[:0]
	p.flushSubscribers(t, subscribers)
	return nil
}

// lastFlushWait is how long a publisher that has ended waits for its subscribers' sinks. It is another job that holds them up.
const lastFlushWait = 5 * time.Second

// flushSubscribers has the train's flushes wait for the subscribers, so that a log's position does not
// pass what is in their queues. One that drops has chosen to lose values rather than delay anyone.
func (p *publisher[T]) flushSubscribers(t *Train, subscribers []*subscriber) {
	last := p.flushesAtEnd && t.Progress.Phase == message.Ended
	if len(t.Flushes) == 0 && !last {
		return
	}
	job := t.pool.job
	for _, s := range subscribers {
		drops := slices.ContainsFunc(s.source.stage.Outputs, func(out plan.Output) bool { return out.To.OnFull != graph.Block })
		if drops || !wake.Happened(s.source.stage.job.started) {
			continue
		}
		for _, f := range t.Flushes {
			f.Ticket.Retain()
			job.goroutines.Schedule(func() { f.Ticket.Release(s.flush(job.ctx)) })
		}
		if last {
			t.Await(func() {
				ctx, cancel := context.WithTimeout(job.ctx, lastFlushWait)
				defer cancel()
				if s.flush(ctx) != nil {
					t.LeaveUnfinished()
				}
			})
		}
	}
}

func (s *subscriber) flush(ctx context.Context) error {
	if !s.source.AwaitFlush(ctx) {
		return ErrUnfinished
	}
	return nil
}

// awaitStart reports whether a job that was being prepared has started.
func (s *subscriber) awaitStart(t *Train) bool {
	job := s.source.stage.job
	t.Await(func() { wake.Await(t.Job, job.started) })
	return t.Job.Err() == nil && !job.abandoned
}

// mayWait reports whether the next value could be held back.
func (s *Source) mayWait() bool {
	return s.stalled.Load() || s.screened && slices.ContainsFunc(s.stage.Outputs, func(out plan.Output) bool { return out.To.OnFull == graph.Block })
}
