package actors

import (
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// startRound tells a cost calculator to send feedback upstream.
type startRound struct{}

// costCalculator is the actor of a last stage. It turns a sink's delays into
// costs, and starts the feedback that goes up from there.
type costCalculator struct {
	pid    *actor.PID
	stage  *stage
	ledger *stats.Ledger // nil at an outlet
}

func (c *costCalculator) receive(ctx actor.Context, message any) {
	if _, ok := message.(startRound); !ok {
		return
	}
	ctx.Send(c.stage.queue.pid, reportFromBelow{0, c.report()})
	if c.ledger != nil {
		c.ledger.Outcome(false)
	}
}

func (c *costCalculator) report() feedback.Report {
	s := c.stage
	if s.Kind == graph.Outlet {
		return s.job.part.Edges[s.Index].Below()
	}
	return feedback.AtSink(s.Name, s.Cost)
}

// losses prices what a stage has dropped or failed on, once for each sink that it missed.
type losses struct {
	mu    sync.Mutex
	sinks map[qos.Func]int64 // found at the first loss, since all stages' together may be many
	total stats.Outcome
}

// price returns what a stage's losses have cost. They are priced some ten times a second, at their mean age.
func (l *losses) price(s *engine.Stage) stats.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	unpriced := s.TakeLosses()
	if unpriced.Count == 0 {
		return l.total
	}
	if l.sinks == nil {
		l.sinks = map[qos.Func]int64{}
		for _, sink := range append(slices.Collect(s.Below), s.Stage.Stage) {
			if sink.Kind == graph.Sink {
				l.sinks[sink.Cost]++
			}
		}
	}
	age := time.Duration(unpriced.Seconds / float64(unpriced.Count) * float64(time.Second))
	for cost, sinks := range l.sinks {
		l.total.Lost += unpriced.Count * sinks
		l.total.Cost += float64(unpriced.Count*sinks) * cost.DropCost(age)
	}
	return l.total
}
