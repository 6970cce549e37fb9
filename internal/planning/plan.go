package planning

import (
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/runtime/sim"
)

// Loads are tried in steps of 2%, and no further than this many times past the first bottleneck, or short of it.
const step, reach = 1.02, 16

// A Question is what to plan for.
type Question struct {
	Model sim.Model // resolved
	sim.Config
	// Scale multiplies every rate.
	Scale float64
	// OnTime is the part of the messages that must meet a deadline which is no objective.
	OnTime float64
	// Curve asks for scales that are evenly spread, besides those that the search tries.
	Curve bool
}

// A Plan is the answer. Its scales are multiples of the model's rates.
type Plan struct {
	Scale float64 `json:"scale"`
	// Bottleneck is what fills first, with its load at Scale. It is full from the scale FullAt on.
	Bottleneck Resource `json:"bottleneck"`
	FullAt     float64  `json:"full_at"`
	Overloaded bool     `json:"overloaded"`
	// Loads has the servers, and the stages that are fuller than theirs, the fullest first.
	Loads []Resource `json:"loads"`
	Goals []Verdict  `json:"goals"`
	// Changes has every server, and each stage whose replicas are to change. With them, the model keeps up at Scale, if KeepsUp.
	Changes []Change `json:"changes"`
	KeepsUp bool     `json:"keeps_up"`

	// Planned is the model at Scale, with the changes.
	Planned sim.Model `json:"-"`
	// Curve has the outcomes, by goal, at some scales up to and around those above.
	Curve []Point `json:"-"`
}

// A Verdict is what becomes of a goal.
type Verdict struct {
	Goal
	// BreaksAt is the least scale at which it is missed, to 2%. It is 0 if it is missed at any, and nil if at none that was tried.
	BreaksAt *float64 `json:"breaks_at"`
	Now      Outcome  `json:"now"`
	Scaled   Outcome  `json:"scaled"`
	Planned  Outcome  `json:"planned"`
}

// A Point is the outcomes at one scale.
type Point struct {
	Scale    float64
	Outcomes []Outcome
}

type planner struct {
	Question
	goals []Goal
	cores chan struct{}

	mu     sync.Mutex
	trials map[float64]func() (Trial, error) // by scale
}

func (q Question) planner() *planner {
	return &planner{Question: q, goals: goalsOf(q.Model, q.OnTime), cores: make(chan struct{}, runtime.GOMAXPROCS(0)), trials: map[float64]func() (Trial, error){}}
}

// at tries each scale once.
func (p *planner) at(ctx context.Context, scale float64) (Trial, error) {
	p.mu.Lock()
	if p.trials[scale] == nil {
		p.trials[scale] = sync.OnceValues(func() (Trial, error) { return p.try(ctx, scaled(p.Model, scale)) })
	}
	once := p.trials[scale]
	p.mu.Unlock()
	return once()
}

// Answer makes a plan, on all cores.
func (q Question) Answer(ctx context.Context) (Plan, error) {
	p := q.planner()
	then, err := p.at(ctx, q.Scale)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Scale: q.Scale, Bottleneck: then.Loads[0], Loads: then.Loads, FullAt: q.Scale / then.Loads[0].Load, Overloaded: !then.KeepsUp(), Goals: make([]Verdict, len(p.goals))}
	var now, planned Trial
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() (err error) {
		now, err = p.at(ctx, 1)
		return err
	})
	tasks.Go(func() (err error) {
		plan.Planned, planned, err = p.size(ctx)
		return err
	})
	for tenth := 1; q.Curve && tenth <= 10; tenth++ {
		tasks.Go(func() error {
			_, err := p.at(ctx, max(q.Scale, plan.FullAt)*float64(tenth)/10)
			return err
		})
	}
	for i := range p.goals {
		tasks.Go(func() (err error) {
			plan.Goals[i].BreaksAt, err = p.breakingPoint(ctx, i, plan.FullAt)
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return Plan{}, err
	}
	for i, goal := range p.goals {
		plan.Goals[i] = Verdict{goal, plan.Goals[i].BreaksAt, now.Outcomes[i], then.Outcomes[i], planned.Outcomes[i]}
	}
	plan.Changes, plan.KeepsUp = changes(q.Model, plan.Planned), planned.KeepsUp()
	for _, scale := range slices.Sorted(maps.Keys(p.trials)) {
		t, _ := p.trials[scale]() // any error has been returned
		plan.Curve = append(plan.Curve, Point{scale, t.Outcomes})
	}
	return plan, nil
}

// breakingPoint searches on one ladder of scales for all goals, so that they share their trials.
func (p *planner) breakingPoint(ctx context.Context, goal int, fullAt float64) (scale *float64, err error) {
	scaleOf := func(rung int) float64 { return fullAt * math.Pow(step, float64(rung)) }
	isMet := func(rung int) bool {
		t, failure := p.at(ctx, scaleOf(rung))
		if failure != nil {
			err = failure
		}
		return failure == nil && t.Outcomes[goal].Met
	}
	stride := int(math.Round(math.Log(2) / math.Log(step)))
	last := int(math.Log2(reach)) * stride
	met, missed := 0, 0
	for ; isMet(missed); missed += stride {
		if met = missed; missed == last {
			return nil, err
		}
	}
	for ; !isMet(met); met -= stride {
		if missed = met; met == -2*last || err != nil {
			return new(0.0), err
		}
	}
	return new(scaleOf(met + leastWith(missed-met, func(up int) bool { return !isMet(met + up) }))), err
}

// leastWith returns the least of 1 to most that has a property, given that most has, and all above any that has.
func leastWith(most int, has func(int) bool) int {
	lacking := 0
	for most-lacking > 1 {
		if middle := (lacking + most) / 2; has(middle) {
			most = middle
		} else {
			lacking = middle
		}
	}
	return most
}
