package telemetry

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// How often a trace may branch on one node, so that a stage that emits a million
// values does not make a million spans. A branch once begun is followed to its end.
const (
	maxBranches          = 1000
	maxWaterfallBranches = 32
)

// A journey is what the hops of one message share on one node.
type journey struct {
	observer *Observer
	flow     string
	clock    message.Clock
	born     time.Duration
	epoch    time.Time // the wall time at which the clock read 0
	earlier  []leg     // the way to the first hop
	// origin is the span of the first hop or, if that has none, its parent.
	origin   trace.SpanContext
	branches atomic.Int64
}

func (o *Observer) newJourney(flow string, clock message.Clock, born time.Duration) *journey {
	// The wall clock may have been set since the node started.
	wall := time.Now()
	return &journey{observer: o, flow: valid(flow), clock: clock, born: born, epoch: wall.Add(-clock.At(wall))}
}

func (j *journey) age(at time.Duration) time.Duration { return max(at-j.born, 0) }

// A leg is one part of a message's way. It ends when the next is ready.
type leg struct {
	Kind        string
	Stage, Node string
	// Ready is when the message began to wait, and Begun when that ended.
	Ready, Begun time.Duration
}

// The kinds of leg that are not kinds of stage.
const (
	linkLeg     = "link"
	untracedLeg = "untraced"
	awayLeg     = "away"
)

// A hop is one attempt of a stage at a message, and its message.Trace.
type hop struct {
	*journey
	leg
	parent  *hop
	stage   *graph.Stage // nil on a link
	retries int

	ended    atomic.Int64 // message.Never until then
	failure  *failure     // set before ended, if it failed or was dropped
	children atomic.Int64

	ending   sync.Mutex
	handedOn time.Duration // the latest time at which a hop below was ready

	starting sync.Once
	span     trace.Span // see [hop.started]
	borrowed bool       // span is that of a hop above
}

func (j *journey) newHop(stage *graph.Stage, ready, begun time.Duration) *hop {
	h := &hop{journey: j, stage: stage, leg: leg{Node: j.observer.config.Node, Ready: ready, Begun: begun}, handedOn: ready}
	if stage != nil {
		h.Kind, h.Stage = stage.Kind.String(), valid(stage.Name)
		if stage.Kind == graph.Outlet { // seen only if the message is lost there
			h.Kind = linkLeg
		}
	}
	h.ended.Store(int64(message.Never))
	return h
}

func (h *hop) end() time.Duration { return time.Duration(h.ended.Load()) }

// next returns a hop below h, or nil if there are too many. The message has
// waited since h ended, or since it was queued if h went on after emitting it.
func (h *hop) next(stage *graph.Stage, queued, now time.Duration) *hop {
	limit := int64(maxWaterfallBranches)
	if h.HasSpans() {
		limit = maxBranches
	}
	if h.children.Add(1) > 1 && h.branches.Add(1) > limit {
		return nil
	}
	retries := 0
	if stage == h.stage {
		queued, retries = now, h.retries+1
	}
	next := h.newHop(stage, h.handOn(min(max(queued, h.Begun), now)), now)
	next.parent, next.retries = h, retries
	return next
}

// handOn returns when a message that h queued was ready for the hop below.
func (h *hop) handOn(queued time.Duration) (ready time.Duration) {
	h.ending.Lock()
	defer h.ending.Unlock()
	ready = min(h.end(), queued)
	h.handedOn = max(h.handedOn, ready)
	return ready
}

func (h *hop) HasSpans() bool { return h.origin.IsSampled() }

func (h *hop) Enter(ctx context.Context, stage *graph.Stage, header message.Header, now time.Duration) (context.Context, message.Trace) {
	next := h.next(stage, header.Queued, now)
	if next == nil {
		return ctx, nil
	}
	if h.HasSpans() {
		ctx = &spanContext{ctx, next}
	}
	return ctx, next
}

func (h *hop) Leave(now time.Duration, err error) {
	if err != nil {
		h.failure = newFailure(err, h.retries < h.stage.Retries)
	}
	// A worker may be descheduled after it has read the clock, while its output goes on.
	h.ending.Lock()
	h.ended.Store(int64(max(now, h.handedOn)))
	h.ending.Unlock()
	// A tracer that has fallen far behind holds the flow back, and loses nothing.
	if !h.HasSpans() || !h.observer.reporter.add(h) {
		h.report()
	}
}

func (h *hop) Dropped(stage *graph.Stage, reason message.DropReason, now time.Duration) {
	if last := h.next(stage, now, now); last != nil {
		last.retries, last.failure = 0, newFailure(reason, false)
		last.ended.Store(int64(now))
		h.observer.reporter.add(last) // if that is full, the drop is only counted
	}
}

// report ends the span of a hop that has ended, and offers the waterfall of a
// message that went no further.
func (h *hop) report() {
	if h.HasSpans() {
		h.endSpan()
	}
	if h.lost() || (h.failure == nil && h.stage != nil && h.stage.Kind == graph.Sink) {
		h.observer.slowest.offer(h)
	}
}

func (h *hop) lost() bool { return h.failure != nil && !h.failure.retried }

// cost returns what the message would cost if it were delivered when the hop
// ended or, if it was lost there, what that cost.
func (h *hop) cost() float64 {
	if h.lost() {
		return h.stage.Cost.DropCost(h.age(h.end()))
	}
	return h.stage.Cost.Cost(h.age(h.end()))
}

func (h *hop) Combine(inputs []message.Trace, stage *graph.Stage, header message.Header, now time.Duration) message.Trace {
	current, _ := message.TraceOf(&header).(*hop)
	if current != nil && current.stage == stage && current.end() == message.Never &&
		(current.HasSpans() || !h.HasSpans()) {
		for _, link := range linksTo(inputs, current) {
			current.started().AddLink(link)
		}
		return nil
	}

	// A timer or an untraced message released the output, so its trace begins here.
	j := h.observer.newJourney(h.flow, h.clock, header.Born)
	first := j.newHop(stage, min(max(header.Born, header.Queued), now), now)
	if first.Ready > j.born {
		j.earlier = []leg{{Kind: untracedLeg, Ready: j.born, Begun: first.Ready}}
	}
	if h.HasSpans() {
		first.beginTrace(context.Background(), trace.WithLinks(linksTo(inputs, nil)...))
	}
	return first
}

func linksTo(inputs []message.Trace, except *hop) (links []trace.Link) {
	for _, input := range inputs {
		if h, ok := input.(*hop); ok && h != except && h.HasSpans() {
			links = append(links, trace.Link{SpanContext: h.started().SpanContext()})
		}
	}
	return links
}

// path returns the legs from the message's birth to h.
func (h *hop) path() []leg {
	var legs []leg
	for at := h; at != nil; at = at.parent {
		legs = append(legs, at.leg)
	}
	slices.Reverse(legs)
	return slices.Concat(h.earlier, legs)
}
