package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// exported is a trace between two nodes. Its legs hold ages, not readings, so
// the clocks need not agree. The last is the outlet's.
type exported struct {
	Trace trace.TraceID
	Span  trace.SpanID
	Flags trace.TraceFlags
	State string
	Legs  []leg
}

func (h *hop) Export(to []byte) []byte {
	if h.stage == nil || h.stage.Kind != graph.Outlet {
		return to // the trace had branched too often to enter the outlet
	}
	var c trace.SpanContext
	if h.HasSpans() {
		c = h.started().SpanContext()
	}
	e := exported{Trace: c.TraceID(), Span: c.SpanID(), Flags: c.TraceFlags(), State: c.TraceState().String(), Legs: h.path()}
	for i := range e.Legs {
		e.Legs[i].Ready, e.Legs[i].Begun = h.age(e.Legs[i].Ready), h.age(e.Legs[i].Begun)
	}
	encoded, _ := codec.Marshal(e) // plain data cannot fail
	return append(to, encoded...)
}

// longestOpening is more than it takes to start a stage on a node that is there.
const longestOpening = 250 * time.Millisecond

// Import implements engine.Observer.
func (o *Observer) Import(flow *graph.Graph, clock message.Clock, encoded []byte, born, now time.Duration, opened message.Opening) message.Trace {
	e, err := codec.Unmarshal[exported](encoded)
	if err != nil || len(e.Legs) == 0 {
		return nil
	}
	j := o.newJourney(flow.Name, clock, born)
	// A message's age on arrival is an estimate, which may fall short of its age
	// on leaving. The last legs then give way, so that all still add up.
	latest := min(born, now)
	reading := func(age time.Duration) time.Duration {
		latest = max(latest, min(born+min(age, j.age(now)), now))
		return latest
	}
	for i := range e.Legs {
		e.Legs[i].Ready = reading(e.Legs[i].Ready)
		e.Legs[i].Begun = reading(e.Legs[i].Begun)
	}
	outlet := e.Legs[len(e.Legs)-1]
	j.earlier = e.Legs[:len(e.Legs)-1]
	if opened.At-outlet.Ready > longestOpening { // no link is to blame for the time when there was none
		j.earlier = append(j.earlier, leg{Kind: awayLeg, Stage: valid(opened.Stage), Node: o.config.Node, Ready: outlet.Ready, Begun: opened.At})
		outlet.Ready, outlet.Begun = opened.At, max(outlet.Begun, opened.At)
	}

	link := j.newHop(nil, outlet.Ready, outlet.Begun)
	link.Kind, link.Stage = linkLeg, outlet.Node+" → "+o.config.Node
	state, _ := trace.ParseTraceState(e.State) // a bad one is to be left out
	j.origin = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: e.Trace, SpanID: e.Span, TraceFlags: e.Flags, TraceState: state, Remote: true,
	})
	if link.HasSpans() {
		link.beginTrace(trace.ContextWithSpanContext(context.Background(), j.origin))
	}
	link.Leave(now, nil)
	return link
}
