package burstcontrol

import (
	"cmp"
	"fmt"
	"slices"
)

// verdict says whether the deadlines hold over the horizon, and why.
type verdict struct {
	holds  bool
	reason string
}

// workload is the work that a flow's messages wait behind on one server.
type workload struct {
	server   *serverModel
	load     []float64 // workers needed, in each slot of the horizon
	capacity []float64 // workers to be had
	wait     []float64 // at the end of each slot
}

// workloadKey is the same for flows that wait behind the same work.
type workloadKey struct {
	server   *serverModel
	deadline float64
	flow     *flowModel
	stage    *stageModel
}

type checker struct {
	slot      float64
	slots     int
	workloads map[workloadKey]*workload
}

// check is the paper's Algorithm 1, on the projected rates.
func (g *group) check() verdict {
	unknown := g.names(func(f *flowModel) bool { return !f.sure && !f.held && f.counts() })
	if len(unknown) > 0 {
		return verdict{false, "too little history of " + list(unknown)}
	}
	c := checker{g.config.Slot.Seconds(), horizonSlots(g.config), map[workloadKey]*workload{}}
	if g.config.Literal {
		return c.literal(g.flows)
	}
	return c.withBacklog(g.flows)
}

func (c *checker) withBacklog(flows []*flowModel) verdict {
	var worst *workload
	var tightest *flowModel
	for _, f := range flows {
		if f.deadline == 0 {
			continue
		}
		delays, workloads := c.longestPath(f, func(s *stageModel, shared *workload, k int, again bool) float64 {
			wait := shared.wait[k]
			if s.narrow() {
				wait = max(wait, c.ownLane(s).wait[k])
			}
			if again { // a server's backlog includes its later stages
				wait -= shared.wait[k]
			}
			return s.service + wait
		})
		for _, l := range workloads {
			if worst == nil || slices.Max(l.wait)/f.deadline > slices.Max(worst.wait)/tightest.deadline {
				worst, tightest = l, f
			}
		}
		if k := slices.IndexFunc(delays, func(delay float64) bool { return delay > f.deadline }); k >= 0 {
			where := "delay"
			if len(workloads) > 0 {
				if l := slices.MaxFunc(workloads, func(a, b *workload) int { return cmp.Compare(a.wait[k], b.wait[k]) }); l.wait[k] > 0 {
					where = "backlog on " + plain(l.server.name)
				}
			}
			return verdict{false, fmt.Sprintf("%s would break the %s deadline of %s within %s",
				where, seconds(f.deadline), plain(f.name), seconds(float64(k+1)*c.slot))}
		}
	}
	if worst == nil {
		return verdict{true, "no deadline is at stake"}
	}
	return verdict{true, c.describe(worst, tightest.deadline)}
}

func (c *checker) describe(l *workload, deadline float64) string {
	peak := slices.Max(l.wait)
	if peak == 0 {
		load := "load"
		if l.server.order == byDeadline {
			load = "urgent load"
		}
		return fmt.Sprintf("%s on %s peaks at %.0f%% and builds no backlog",
			load, plain(l.server.name), 100*slices.Max(l.load)/l.server.capacity)
	}
	end := "is within it for the next " + seconds(float64(c.slots)*c.slot)
	top := slices.Index(l.wait, peak)
	if k := slices.Index(l.wait[top:], 0); k >= 0 {
		end = "clears in " + seconds(float64(top+k+1)*c.slot)
	}
	return fmt.Sprintf("backlog on %s peaks at %s of a %s deadline and %s",
		plain(l.server.name), seconds(peak), seconds(deadline), end)
}

// literal tests each slot by itself, by the paper's equations 2 to 4.
func (c *checker) literal(flows []*flowModel) verdict {
	for _, f := range flows {
		if f.deadline == 0 {
			continue
		}
		delays, workloads := c.longestPath(f, func(s *stageModel, shared *workload, k int, _ bool) float64 {
			need := s.work * f.rates[k]
			if need == 0 {
				return 0
			}
			// A stage has what the others leave, or its part of a server that is full.
			share := max(shared.capacity[k]-(shared.load[k]-need), shared.capacity[k]*need/shared.load[k])
			if s.narrow() {
				share = min(share, float64(s.Replicas))
			}
			return need * c.slot / share
		})
		for k, delay := range delays {
			within := seconds(float64(k+1) * c.slot)
			for _, l := range workloads {
				if l.load[k] > l.capacity[k] {
					return verdict{false, fmt.Sprintf("load on %s would be %.0f%% within %s",
						plain(l.server.name), 100*l.load[k]/l.capacity[k], within)}
				}
			}
			if delay > f.deadline {
				return verdict{false, fmt.Sprintf("a slot's work would take %s %s of its %s deadline within %s",
					plain(f.name), seconds(delay), seconds(f.deadline), within)}
			}
		}
	}
	return verdict{true, "every slot fits its servers and deadlines"}
}

// longestPath returns f's delay in each slot, and the workloads that it meets.
// stageTime is told whether a message comes from a stage on the same server.
func (c *checker) longestPath(f *flowModel, stageTime func(s *stageModel, shared *workload, k int, again bool) float64) ([]float64, []*workload) {
	var workloads []*workload
	done := make([]float64, len(f.stages)*c.slots) // by stage, then slot
	longest := make([]float64, c.slots)
	for i := range f.stages {
		s := &f.stages[i]
		var shared *workload
		if s.use != nil {
			shared = c.sharedLane(s.use)
			workloads = append(workloads, shared)
		}
		if s.narrow() {
			workloads = append(workloads, c.ownLane(s))
		}
		for _, j := range s.Inputs {
			for k := range c.slots {
				delay := done[j*c.slots+k] + s.Delay.Seconds()
				if shared != nil {
					delay += stageTime(s, shared, k, f.stages[j].use == s.use)
				}
				done[i*c.slots+k] = max(done[i*c.slots+k], delay)
				longest[k] = max(longest[k], delay)
			}
		}
	}
	return longest, workloads
}

// sharedLane counts only the work that the policy would run ahead of u's.
func (c *checker) sharedLane(u *use) *workload {
	server := u.server
	key := workloadKey{server: server}
	switch server.order {
	case byDeadline:
		key.deadline = u.flow.deadline
	case byShare:
		key.flow = u.flow
	}
	if l := c.workloads[key]; l != nil {
		return l
	}
	l := c.newLane(key, server.capacity)
	backlog, shares := 0.0, 0.0
	for _, other := range server.uses {
		shares += other.flow.share
	}
	for _, other := range server.uses {
		switch f := other.flow; {
		case server.order == byDeadline && (f.deadline == 0 || f.deadline > u.flow.deadline):
		case server.order == byShare && other != u:
			for k, rate := range f.rates {
				l.capacity[k] = max(l.capacity[k]-rate*other.work, server.capacity*u.flow.share/shares)
			}
		default:
			backlog += other.backlog
			for k, rate := range f.rates {
				l.load[k] += rate * other.work
			}
		}
	}
	l.carry(backlog, c.slot)
	return l
}

// ownLane is a stage's own queue, served by its replicas alone.
func (c *checker) ownLane(s *stageModel) *workload {
	key := workloadKey{server: s.use.server, stage: s}
	if l := c.workloads[key]; l != nil {
		return l
	}
	l := c.newLane(key, float64(s.Replicas))
	for k, rate := range s.use.flow.rates {
		l.load[k] = rate * s.work
	}
	l.carry(float64(s.Waiting)*s.service, c.slot)
	return l
}

func (c *checker) newLane(key workloadKey, workers float64) *workload {
	l := &workload{key.server, make([]float64, c.slots), slices.Repeat([]float64{workers}, c.slots), make([]float64, c.slots)}
	c.workloads[key] = l
	return l
}

// carry takes each slot's excess of work on to the next.
func (l *workload) carry(backlog, slot float64) {
	for k := range l.wait {
		backlog = max(0, backlog+(l.load[k]-l.capacity[k])*slot)
		l.wait[k] = backlog / l.capacity[k]
	}
}
