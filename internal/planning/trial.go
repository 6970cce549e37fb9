package planning

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/runtime/sim"
)

// A run has enough messages for the slowest flow's p99 to stand on fifty, within these bounds.
const fewestMessages, mostMessages, messagesOfEach = 100_000, 1_000_000, 5000

// A Resource is a server, or the replicas of a stage.
type Resource struct {
	Server string `json:"server"`
	Flow   string `json:"flow,omitempty"`
	Stage  string `json:"stage,omitempty"`
	// Load is the work that is offered to it, as a part of what it can do.
	Load float64 `json:"load"`
}

// A Trial is a model's outcome.
type Trial struct {
	Loads    []Resource // the most loaded first
	Outcomes []Outcome  // by goal
}

// KeepsUp reports whether nothing is offered as much as it can do.
func (t Trial) KeepsUp() bool { return t.Loads[0].Load < 1-1e-9 }

// scaled returns a copy that shares no server or stage with m.
func scaled(m sim.Model, scale float64) sim.Model {
	m.Servers, m.Flows = slices.Clone(m.Servers), slices.Clone(m.Flows)
	var all, slowest float64
	for i := range m.Flows {
		f := &m.Flows[i]
		f.Stages, f.Arrivals.Every = slices.Clone(f.Stages), time.Duration(min(max(math.Round(float64(f.Arrivals.Every)/scale), 1), 1<<60))
		if rate := 1 / f.Arrivals.Every.Seconds(); f.Subscribes == "" {
			all, slowest = all+rate, min(cmp.Or(slowest, rate), rate)
		}
	}
	if m.For == 0 {
		m.Messages = int64(min(max(float64(m.Messages)*scale, fewestMessages, messagesOfEach*all/slowest), mostMessages))
	}
	return m
}

func resourcesOf(m sim.Model) (resources []Resource, err error) {
	loads, err := m.Loads()
	if err != nil {
		return nil, err
	}
	for _, s := range m.Servers {
		resources = append(resources, Resource{Server: s.Name, Load: loads[s.Name]})
	}
	stages, err := m.StageLoads()
	for _, s := range stages {
		if s.Load > loads[s.Server]*(1+1e-9) {
			resources = append(resources, Resource{s.Server, s.Flow, s.Stage, s.Load})
		}
	}
	slices.SortStableFunc(resources, func(a, b Resource) int { return cmp.Compare(b.Load, a.Load) })
	return resources, err
}

// Forecast tries the model at Scale, with the workers that it has.
func (q Question) Forecast(ctx context.Context) (Trial, error) { return q.planner().at(ctx, q.Scale) }

func (p *planner) try(ctx context.Context, m sim.Model) (t Trial, err error) {
	if t.Loads, err = resourcesOf(m); err != nil {
		return t, err
	}
	select {
	case p.cores <- struct{}{}:
		defer func() { <-p.cores }()
	case <-ctx.Done():
		return t, ctx.Err()
	}
	result, err := sim.Run(ctx, m, p.Config)
	for i := 0; i < len(p.goals) && err == nil; i++ {
		o := p.goals[i].outcomeIn(result)
		o.Met = o.Met && !outgrows(m, p.goals[i])
		t.Outcomes = append(t.Outcomes, o)
	}
	return t, err
}

// outgrows reports whether a flow would be overloaded even with the servers to itself, which a short run may not show.
func outgrows(m sim.Model, g Goal) bool {
	f := m.Flows[slices.IndexFunc(m.Flows, func(f sim.Flow) bool { return f.Name == g.Flow })]
	if m.Flows = []sim.Flow{f}; g.Class != "" || g.Stage != "" || f.DropExpired || f.Patience > 0 || f.Subscribes != "" {
		return false
	}
	resources, err := resourcesOf(m)
	return err == nil && !Trial{Loads: resources}.KeepsUp()
}
