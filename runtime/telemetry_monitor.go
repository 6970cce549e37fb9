package runtime

import (
	"net/http"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/telemetry"
)

// Monitor shows where a node's time goes, with no provider or collector. It is
// safe for concurrent use, and works after the node has shut down.
type Monitor struct {
	observer *telemetry.Observer
	clock    message.Clock
}

// Monitor returns the node's monitor. From the first call on, the node keeps
// histograms, and follows about 1,000 messages a second from each of its sources.
func (n *Node) Monitor() *Monitor {
	observer := n.config.instruments().observer
	observer.Watch()
	return &Monitor{observer, n.engine.Clock()}
}

// Metrics returns a handler for Prometheus to scrape. It serves the metrics of
// the stages that run on this node, of Go, and of the process.
func (m *Monitor) Metrics() http.Handler { return m.observer.Handler() }

// Slowest returns, slowest first, the five slowest messages of each flow among
// those that were followed and that ended on this node in the last two minutes.
func (m *Monitor) Slowest() []Waterfall {
	waterfalls := []Waterfall{}
	for _, w := range m.observer.Slowest(m.clock.Now()) {
		steps := make([]Step, len(w.Steps))
		for i, step := range w.Steps {
			steps[i] = Step(step)
		}
		waterfalls = append(waterfalls, Waterfall{w.Flow, w.TraceID, w.Born, w.Delay, w.Cost, w.Outcome, w.Err, steps})
	}
	return waterfalls
}

// Waterfall is where one message's time went.
type Waterfall struct {
	Flow    string        `json:"flow"`
	TraceID string        `json:"trace_id,omitempty"` // if it also has spans
	Born    time.Time     `json:"born"`
	Delay   time.Duration `json:"delay_ns"`
	Cost    float64       `json:"cost"`
	Outcome string        `json:"outcome"`         // "delivered", "failed" or "dropped"
	Err     string        `json:"error,omitempty"` // the failure, or the reason for the drop
	// Steps follow each other without a gap, and add up to Delay.
	Steps []Step `json:"steps"`
}

// Step is a stage's attempt at a message, or its way between two nodes.
type Step struct {
	// Stage is, for a link, its two nodes or, if the message was lost before it
	// could leave, its two stages.
	Stage string `json:"stage"`
	// Kind is "source", "operator", "sink", "link", "away" for a wait until the stage had a node,
	// or "untraced" for the way of a message that was not followed, before it released a window's output.
	Kind string `json:"kind"`
	Node string `json:"node,omitempty"`

	// Start counts from the message's birth. Wait comes first, then Service or Link.
	Start   time.Duration `json:"start_ns"`
	Wait    time.Duration `json:"wait_ns"`
	Service time.Duration `json:"service_ns"`
	Link    time.Duration `json:"link_ns"`
}
