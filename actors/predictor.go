package actors

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/gate"
	"github.com/actord/actord/internal/burstcontrol/history"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// keptDecisions is how many of the latest decisions a node reports.
const keptDecisions = 100

// Predictor is a node's burst predictor: an actor that measures the node at
// the end of each slot, and applies what a burstcontrol.Controller makes of it.
type Predictor struct {
	config     burst.Config
	controller *burstcontrol.Controller
	engine     *Engine
	slots      gate.Slots
	pid        *actor.PID
	archive    *archive // nil without a data directory

	timer    *time.Timer // nil once it has been stopped
	meter    stats.Meter
	measured time.Duration // when the last slot ended
	activity int64         // the engine's then
	still    *stats.Load   // the last slot's, if it stands until something happens

	mu    sync.Mutex
	state PredictorState
}

// PredictorState is what a predictor has seen and decided.
type PredictorState struct {
	Slot      time.Duration
	Flows     []burst.Status
	Decisions []burst.Decision
	Counts    map[burst.Action]int
	SaveErr   error // why the history is not being saved
}

type (
	slotEnded  struct{}
	startSlots struct{}
	stopSlots  struct{}
)

// AddPredictor puts a gate before the sources of each job.
func (c *Config) AddPredictor(config burst.Config) (*Predictor, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	p := &Predictor{config: config}
	p.state.Counts = map[burst.Action]int{burst.RideOut: 0, burst.Limit: 0, burst.Lift: 0}
	c.predictor = p
	p.controller, err = burstcontrol.NewController(config)
	return p, err
}

// Start reads the history in dataDir, unless that is empty, and starts the
// actor. It must be called before any job is prepared.
func (p *Predictor) Start(e *Engine, dataDir string) error {
	p.engine, p.slots = e, gate.Slots{Clock: e.clock, Length: p.config.Slot}
	if dataDir != "" {
		store, err := history.Open(dataDir, p.config.Slot, p.controller.Restore)
		if err != nil {
			return err
		}
		p.archive = startArchive(e, store)
	}
	p.pid = e.Spawn("burst-predictor", incarnation{(*predictorActor)(p)})
	e.ask(p.pid, startSlots{})
	return nil
}

func (p *Predictor) untilSlotEnds() time.Duration {
	return p.slots.StartOf(p.slots.Of(p.measured)+1) - p.engine.clock.Now()
}

type predictorActor Predictor

func (a *predictorActor) receive(_ actor.Context, message any) {
	p, e := (*Predictor)(a), a.engine
	switch message.(type) {
	case startSlots:
		p.measured = e.clock.Now()
		p.timer = time.AfterFunc(p.untilSlotEnds(), func() { e.system.Root.Send(p.pid, slotEnded{}) })
	case slotEnded:
		if p.timer != nil {
			defer func() { p.timer.Reset(p.untilSlotEnds()) }() // even if a user's cost or miner panics
			p.step()
		}
	case stopSlots, *actor.Stopping:
		if p.timer != nil {
			p.timer.Stop()
			p.timer = nil
		}
	}
}

// measure returns what has happened in the slot that has just ended, and each
// flow's gates: one for each of its parts that has sources.
func (p *Predictor) measure() (burstcontrol.Measurement, stats.Load, map[string][]*gate.Gate) {
	e, now := p.engine, p.engine.clock.Now()
	next := p.slots.Of(now)
	m := burstcontrol.Measurement{End: time.Unix(0, next*int64(p.config.Slot)), Length: now - p.measured}
	activity, gates, births := e.activity(), map[string][]*gate.Gate{}, map[string]gate.Births{}
	idle := activity == p.activity
	p.measured, p.activity = now, activity
	for _, job := range e.running() {
		if name := job.core.Graph.Name; slices.ContainsFunc(job.stages, func(s *stage) bool { return s.Kind == graph.Source }) {
			seen := job.gate.Take()
			seen.Held = seen.Held || births[name].Held
			gates[name], births[name], idle = append(gates[name], job.gate), seen, idle && seen.None()
		}
	}
	// On an idle node a slot of nothing stands, and the counters need not be read.
	others := e.others()
	if idle && p.still != nil && p.meter.HasSeen(others) {
		m.Servers, m.Flows = p.still.Servers, p.still.Flows
		return m, *p.still, gates
	}
	load := p.meter.Measure(stats.Combine(e.survey(), others), e.config.Node, now, m.Length)
	for i := range load.Flows {
		f := &load.Flows[i]
		if f.Held = f.Held || births[f.Name].Held; len(gates[f.Name]) == 1 && load.Portions[f.Name] == 0 { // it saw them all
			births[f.Name].Date(f, next-1)
		}
	}
	if p.still = nil; idle && load.Still() {
		p.still = &load
	}
	m.Servers, m.Flows = load.Servers, load.Flows
	return m, load, gates
}

func (p *Predictor) step() {
	m, load, gates := p.measure()
	out, err := p.controller.Step(m)
	if err != nil {
		p.engine.config.Logger.Error("burst control skipped a slot", "error", err)
		return
	}
	for _, f := range out.Flows {
		for _, g := range gates[f.Name] {
			g.SetLimit(f.Limit * cmp.Or(load.Portions[f.Name], 1) / float64(len(gates[f.Name])))
		}
	}
	p.mu.Lock()
	p.state.Flows = out.Flows
	p.state.Decisions = append(p.state.Decisions, out.Decisions...)
	p.state.Decisions = slices.Delete(p.state.Decisions, 0, max(0, len(p.state.Decisions)-keptDecisions))
	for _, d := range out.Decisions {
		p.state.Counts[d.Action]++
	}
	p.mu.Unlock()
	for _, d := range out.Decisions {
		level := slog.LevelInfo
		if d.Action == burst.Limit {
			level = slog.LevelWarn
		}
		p.engine.config.Logger.Log(context.Background(), level, "burst decision", "action", d.Action, "flows", d.Flows, "reason", d.Reason)
	}
	if p.archive != nil {
		p.archive.add(out.Records, p.measured)
	}
}

// State returns a copy of the predictor's state. It works after Stop too.
func (p *Predictor) State() PredictorState {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := PredictorState{Slot: p.config.Slot, Counts: maps.Clone(p.state.Counts)}
	for _, f := range p.state.Flows {
		f.Ahead = slices.Clone(f.Ahead)
		state.Flows = append(state.Flows, f)
	}
	for _, d := range p.state.Decisions {
		d.Flows = slices.Clone(d.Flows)
		state.Decisions = append(state.Decisions, d)
	}
	if p.archive != nil {
		state.SaveErr = p.archive.failure()
	}
	return state
}

// Stop ends the slots, and saves and closes the history.
func (p *Predictor) Stop() error {
	p.engine.ask(p.pid, stopSlots{})
	if p.archive == nil {
		return nil
	}
	return p.archive.close()
}
