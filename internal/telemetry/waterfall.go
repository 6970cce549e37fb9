package telemetry

import (
	"slices"
	"time"
)

// Waterfall is where one message's time went.
type Waterfall struct {
	Flow, TraceID string
	Born          time.Time
	Delay         time.Duration
	Cost          float64
	Outcome, Err  string
	Steps         []Step
}

// Step is one part of a waterfall.
type Step struct {
	Stage, Kind, Node          string
	Start, Wait, Service, Link time.Duration
}

func (h *hop) waterfall() Waterfall {
	w := Waterfall{
		Flow: h.flow, Born: h.epoch.Add(h.born).Round(0), Delay: h.age(h.end()), Cost: h.cost(), Outcome: "delivered",
	}
	if h.HasSpans() {
		w.TraceID = h.origin.TraceID().String()
	}
	if h.failure != nil {
		w.Outcome, w.Err = "failed", h.failure.text
		if h.failure.dropped {
			w.Outcome = "dropped"
		}
	}
	legs := h.path()
	w.Steps = make([]Step, len(legs))
	end := w.Delay
	for i, l := range slices.Backward(legs) {
		begun := min(h.age(l.Begun), end)
		ready := min(h.age(l.Ready), begun)
		step := Step{Stage: l.Stage, Kind: l.Kind, Node: l.Node, Start: ready, Wait: begun - ready, Service: end - begun}
		if l.Kind == linkLeg {
			step.Link, step.Service = step.Service, 0
		}
		w.Steps[i], end = step, ready
	}
	return w
}
