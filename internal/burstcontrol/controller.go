package burstcontrol

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/burst"
)

const (
	// lightLoad is a load at which there is always time to mine. A node that is
	// never so idle mines whenever its load is no more than usual.
	lightLoad  = 0.75
	loadMemory = 64 // slots
	// maxAbsent is how many flows are remembered that are not running.
	maxAbsent = 256
	// lastMoments is how long before an earlier run ended its flows may have drained.
	lastMoments = 10 * time.Second
)

// Controller decides what to do about bursts, one slot at a time. It is not
// safe for concurrent use.
type Controller struct {
	config     burst.Config
	trackers   map[string]*tracker
	efficiency map[string]float64 // by server
	steps      int
	usualLoad  float64
	lastRun    int64 // the latest slot that was restored
}

// NewController returns a controller with no history.
func NewController(config burst.Config) (*Controller, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	return &Controller{config: config, trackers: map[string]*tracker{}}, nil
}

func horizonSlots(config burst.Config) int { return int(config.Horizon / config.Slot) }

func (c *Controller) tracker(name string) *tracker {
	t := c.trackers[name]
	if t == nil {
		forecaster, _ := burst.NewForecaster(c.config) // NewController checked the config
		t = &tracker{name: name, forecaster: forecaster, horizon: horizonSlots(c.config)}
		c.trackers[name] = t
	}
	return t
}

// Restore takes a record of an earlier run with the same slot. Call it before
// the first step, with each flow's records in order.
func (c *Controller) Restore(r Record) {
	t := c.tracker(r.Flow)
	t.moveTo(r.Slot)
	t.forecaster.Observe(r.Messages)
	t.slot, t.next, t.restored = r.Slot, r.Slot+1, true
	c.lastRun = max(c.lastRun, r.Slot)
}

// Step takes the measurement of a slot, and returns the limits for the next.
// In a quiet slot it also mines the history, which can take a tenth of a
// second, so keep it off a path that messages wait for. It fails, and changes
// nothing, only if m is malformed.
func (c *Controller) Step(m Measurement) (Outcome, error) {
	servers, err := serversOf(m)
	if err != nil || c.config.Mode == burst.Off {
		return Outcome{}, err
	}
	out := Outcome{Flows: make([]burst.Status, 0, len(m.Flows)), Records: make([]Record, 0, len(m.Flows))}
	slot := int64(m.End.Add(c.config.Slot/2).Sub(time.Unix(0, 0))/c.config.Slot) - 1
	length := float64(cmp.Or(m.Length, c.config.Slot)) / float64(c.config.Slot)
	flows := make([]*flowModel, len(m.Flows))
	for i := range m.Flows {
		t := c.tracker(m.Flows[i].Name)
		if t.restored {
			t.restored = false
			t.forecaster.Mine() // this very slot may be a burst
		}
		out.Records = t.measure(&m.Flows[i], slot, length, out.Records)
		flows[i] = newFlowModel(t, &m.Flows[i], servers)
	}
	c.steps++
	c.efficiency = measureCapacity(servers, c.efficiency, cmp.Or(m.Length, c.config.Slot))
	for _, g := range groupsOf(c.config, flows) {
		for _, d := range g.decide() {
			d.At = m.End
			out.Decisions = append(out.Decisions, d)
		}
	}
	for _, f := range flows {
		out.Flows = append(out.Flows, f.status(c.config.Slot))
	}
	if c.isQuiet(flows, servers) {
		mineAll(flows)
	}
	c.forgetAbsent(slot, len(flows))
	return out, nil
}

func serversOf(m Measurement) (map[string]*serverModel, error) {
	if m.Length < 0 {
		return nil, fmt.Errorf("burst: the measurement's length is %v", m.Length)
	}
	servers := make(map[string]*serverModel, len(m.Servers))
	for _, s := range m.Servers {
		if servers[s.Name] != nil || s.Workers < 1 {
			return nil, fmt.Errorf("burst: server %q is repeated or has no workers", s.Name)
		}
		servers[s.Name] = &serverModel{name: s.Name, workers: float64(s.Workers), capacity: float64(s.Workers), order: orderOf(s.Policy)}
	}
	seen := make(map[string]bool, len(m.Flows))
	for _, f := range m.Flows {
		if seen[f.Name] || f.Offered < 0 {
			return nil, fmt.Errorf("burst: flow %q is repeated or has a negative count", f.Name)
		}
		seen[f.Name] = true
		for i, s := range f.Stages {
			switch {
			case s.Server != "" && servers[s.Server] == nil:
				return nil, fmt.Errorf("burst: flow %q: stage %d is on server %q, which was not measured", f.Name, i, s.Server)
			case slices.ContainsFunc(s.Inputs, func(j int) bool { return j < 0 || j >= i }):
				return nil, fmt.Errorf("burst: flow %q: stage %d does not come after its inputs %v", f.Name, i, s.Inputs)
			case min(s.In, s.Out, s.Waiting) < 0 || s.Busy < 0:
				return nil, fmt.Errorf("burst: flow %q: stage %d has a negative count", f.Name, i)
			}
		}
	}
	return servers, nil
}

// isQuiet reports whether there is no burst, and the busiest server is lightly loaded.
func (c *Controller) isQuiet(flows []*flowModel, servers map[string]*serverModel) bool {
	load := 0.0
	for _, s := range servers {
		work := 0.0
		for _, u := range s.uses {
			if u.counts() {
				work += u.work * u.flow.present
			}
		}
		load = math.Max(load, work/c.config.Slot.Seconds()/s.workers)
	}
	c.usualLoad += (load - c.usualLoad) / float64(min(c.steps, loadMemory))
	return load <= max(lightLoad, 1.01*c.usualLoad) &&
		!slices.ContainsFunc(flows, func(f *flowModel) bool { return f.bursting() && !f.settled() })
}

// mineAll seeks one flow's period at most, so that many do not stall a step.
func mineAll(flows []*flowModel) {
	searched := false
	for _, f := range flows {
		if due := f.forecaster.SeeksPeriod(); !due || !searched {
			f.forecaster.Mine()
			searched = searched || due
		}
	}
}

// forgetAbsent keeps the history of flows that have stopped, in case they
// return, but not their limits. Those that ran until the last run ended are
// expected back, so are kept however many they are.
func (c *Controller) forgetAbsent(slot int64, running int) {
	if len(c.trackers) == running {
		return
	}
	absent := slices.DeleteFunc(slices.Collect(maps.Values(c.trackers)), func(t *tracker) bool { return t.slot == slot })
	slices.SortFunc(absent, func(a, b *tracker) int { return cmp.Or(cmp.Compare(b.slot, a.slot), cmp.Compare(a.name, b.name)) })
	room, ending := maxAbsent, c.lastRun-int64(lastMoments/c.config.Slot)
	for _, t := range absent {
		t.limit, t.surging, t.decided = 0, false, false
		if t.restored && t.slot >= ending {
			continue
		}
		if room--; room < 0 {
			delete(c.trackers, t.name)
		}
	}
}
