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
	"github.com/actord/actord/internal/burstcontrol/history"
	"github.com/actord/actord/internal/burstcontrol/ratelimit"
)

// keptDecisions is how many of the latest decisions a node reports.
const keptDecisions = 100

// Predictor is a node's burst predictor: an actor that measures the node at
// the end of each slot, and applies what a burstcontrol.Controller makes of it.
type Predictor struct {
	config     burst.Config
	controller *burstcontrol.Controller
	engine     *Engine
	slots      slotClock
	pid        *actor.PID
	archive    *archive // nil without a data directory

	stepping sync.Mutex // held for a step, so that Stop can wait for it
	stopped  bool
	timer    *time.Timer
	measured time.Duration // when the last slot ended
	active   time.Duration // about when the engine had last had work by then
	watched  map[*Job]*watch
	horizon  horizon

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

// slotClock numbers the slots from the Unix epoch. It runs on the engine's
// clock, so setting the system's disturbs no slot.
type slotClock struct {
	start  int64 // of the engine, in Unix nanoseconds
	length time.Duration
}

func (c slotClock) of(reading time.Duration) int64 {
	return (c.start + int64(reading)) / int64(c.length)
}

func (c slotClock) startOf(slot int64) time.Duration {
	return time.Duration(slot*int64(c.length) - c.start)
}

type slotEnded struct{}

// AddPredictor puts a limiter before the sources of each job.
func (c *Config) AddPredictor(config burst.Config) (*Predictor, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	p := &Predictor{config: config}
	p.state.Counts = map[burst.Action]int{burst.RideOut: 0, burst.Limit: 0, burst.Lift: 0}
	c.newGate = func(j *Job) gate {
		return &limiter{
			clock: j.engine.clock, slots: p.slots, sheds: j.graph.Sheddable, draining: j.sourceCtx.Done(),
			bucket: ratelimit.New(config.Slot, tightestCost(j.graph)),
		}
	}
	p.controller, err = burstcontrol.NewController(config)
	return p, err
}

// Start reads the history in dataDir, unless that is empty, and starts the
// actor. It must be called before any job is prepared.
func (p *Predictor) Start(e *Engine, dataDir string) error {
	p.engine, p.slots = e, slotClock{e.clock.Time(0).UnixNano(), p.config.Slot}
	if dataDir != "" {
		store, err := history.Open(dataDir, p.config.Slot, p.controller.Restore)
		if err != nil {
			return err
		}
		p.archive = startArchive(e, store)
	}
	p.pid = e.spawn("burst-predictor", func() actor.Actor { return predictorActor{p} })
	p.stepping.Lock()
	defer p.stepping.Unlock()
	p.measured = e.clock.Now()
	p.timer = time.AfterFunc(p.untilSlotEnds(), func() { e.system.Root.Send(p.pid, slotEnded{}) })
	return nil
}

func (p *Predictor) untilSlotEnds() time.Duration {
	return p.slots.startOf(p.slots.of(p.measured)+1) - p.engine.clock.Now()
}

type predictorActor struct{ *Predictor }

func (p predictorActor) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(slotEnded); !ok {
		return
	}
	p.stepping.Lock()
	defer p.stepping.Unlock()
	if !p.stopped {
		defer func() { p.timer.Reset(p.untilSlotEnds()) }() // even if a user's cost or miner panics
		p.step()
	}
}

func (p *Predictor) step() {
	m, limiters := p.measure()
	portions := p.widen(&m, limiters)
	out, err := p.controller.Step(m)
	if err != nil {
		p.engine.config.Logger.Error("burst control skipped a slot", "error", err)
		return
	}
	for _, f := range out.Flows {
		for _, l := range limiters[f.Name] {
			l.setLimit(f.Limit * cmp.Or(portions[f.Name], 1) / float64(len(limiters[f.Name])))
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
	p.stepping.Lock()
	defer p.stepping.Unlock()
	p.stopped = true
	p.timer.Stop()
	if p.archive == nil {
		return nil
	}
	return p.archive.close()
}
