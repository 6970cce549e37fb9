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
	costs  []qos.Func    // by class

	mu       sync.Mutex // its job's figures are read meanwhile
	pursuits []*pursuit
}

func newCostCalculator(s *stage) *costCalculator {
	c := &costCalculator{stage: s}
	if c.pursue(); s.Kind == graph.Sink {
		c.ledger = stats.NewLedger(c.costs...)
		s.Delivered = c.ledger.Record
		for _, p := range c.pursuits {
			c.ledger.NoteClose(p.class, p.CloseAfter())
		}
	}
	return c
}

func (c *costCalculator) receive(ctx actor.Context, message any) {
	if _, ok := message.(startRound); !ok {
		return
	}
	c.followObjectives()
	ctx.Send(c.stage.queue.pid, reportFromBelow{0, c.report()})
	if c.ledger != nil {
		c.ledger.Outcome(0, false)
	}
}

func (c *costCalculator) followObjectives() {
	if len(c.pursuits) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := c.stage.job.core.Stats(false)
	for _, p := range c.pursuits {
		if waiting := p.observe(c, rows); waiting {
			c.stage.job.core.NoteWork() // a job that is starved does none, and must still have its rounds
		}
	}
}

func (c *costCalculator) report() feedback.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.stage
	paths := []feedback.Path{{Sink: s.Name, Cost: c.costs[0], Classes: c.costs[1:]}}
	if s.Kind == graph.Outlet {
		paths = slices.Clone(s.job.part.Edges[s.Index].Below().Paths)
	}
	first := &paths[0]
	costs := c.price(append([]qos.Func{first.Cost}, first.Classes...))
	if first.Cost, first.Classes = costs[0], costs[1:]; s.Topic != "" {
		paths = append(paths, s.Subscribers()...)
	}
	return feedback.Report{Paths: paths}
}

// describe adds a sink's deliveries and objectives to its figures.
func (c *costCalculator) describe(classes []stats.Class, histograms bool) {
	for i := range classes {
		classes[i].Outcome.Add(c.ledger.Outcome(i, histograms))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pursuits {
		o := &classes[p.class].Objective
		o.Fraction, o.Within, _ = c.costs[p.class].Objective()
		o.Penalty, o.Unmet = p.Penalty()
	}
}

// losses prices what a stage has dropped or failed on, once for each sink that it missed.
type losses struct {
	mu     sync.Mutex
	sinks  map[qos.Func]int64 // found at the first loss, since all stages' together may be many
	totals []stats.Outcome    // by class
}

// price returns what a stage's losses have cost, for each class if there have been any. They are priced some ten times a second, at their mean age.
func (l *losses) price(s *engine.Stage) []stats.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := s.TakeLosses()
	if all != nil && l.sinks == nil {
		l.sinks, l.totals = map[qos.Func]int64{}, make([]stats.Outcome, len(all))
		for _, sink := range append(slices.Collect(s.Below), s.Stage.Stage) {
			if sink.Kind == graph.Sink {
				l.sinks[sink.Cost]++
			}
		}
	}
	for class, unpriced := range all {
		age := time.Duration(unpriced.Seconds / float64(max(unpriced.Count, 1)) * float64(time.Second))
		for cost, sinks := range l.sinks {
			if class > 0 {
				cost = s.Job().Graph.Classes[class-1].Cost
			}
			l.totals[class].Lost += unpriced.Count * sinks
			l.totals[class].Cost += float64(unpriced.Count*sinks) * cost.DropCost(age)
		}
	}
	return slices.Clone(l.totals)
}
