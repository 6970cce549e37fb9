package sim

import (
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/model/chance"
)

// full allows for a load of exactly 1 being computed as just less.
const full = 1 - 1e-9

// A Result is what one run measured.
type Result struct {
	Flows   []FlowResult   // in the model's order
	Servers []ServerResult // in the resolved model's order
	// MeanCost is the mean over all messages delivered or dropped.
	MeanCost float64
	// Elapsed is the simulated time, with the drain.
	Elapsed time.Duration
	// Decisions are those of burst control. The run starts at the Unix epoch.
	Decisions []burst.Decision
	// Parts are the flows' classes and tenants, and the stages that have costs, in the model's order.
	Parts []PartResult
}

// A PartResult holds the figures of one class, of one [Tenant] of a class, or of one stage. Its Name is the flow's.
type PartResult struct {
	FlowResult
	Class, Tenant, Stage string
}

// A FlowResult holds one flow's figures. Each sink's deliveries count, and a loss counts once for each sink that it missed.
type FlowResult struct {
	Name                        string
	Emitted, Delivered, Dropped int64
	// OnTime counts the deliveries within the cost's knee: all, if it has none.
	OnTime int64
	// Mean and Max are the exact delays; P50 and P99 are within 1%.
	Mean, P50, P99, Max time.Duration
	// MeanCost counts a dropped message at [qos.Func.DropCost].
	MeanCost float64
	// Failed counts the messages whose last attempt failed. They cost as if dropped.
	Failed int64
	// Unmet says that a [qos.SLO] was being missed at the end, even at the highest penalty.
	Unmet bool
}

// A ServerResult holds one server's figures.
type ServerResult struct {
	Name string
	// Load is the work offered as a fraction of capacity, as [Model.Loads] has
	// it, and PeakLoad is the most that phases and bursts made it.
	Load, PeakLoad float64
	// Utilization is the fraction of its workers' time that was used.
	Utilization float64
	// Overloaded says that some queue grows without bound, so that delays and
	// costs depend on the length of the run: its load or that of one of its stages is 1 or more or, under
	// [StaticSharing], a flow needs all of its share or more.
	Overloaded bool
	// Shares holds each flow's share, by name, under the sharing policies.
	Shares map[string]float64
}

// A tally adds up deliveries in constant space.
type tally struct {
	born, delivered, dropped, failed, onTime int64
	cost, delay                              float64
	longest                                  time.Duration
	delays                                   *hdrhistogram.Histogram
}

func newTally() tally { return tally{delays: hdrhistogram.New(1, int64(chance.EndOfTime), 2)} }

func (t *tally) deliver(delay time.Duration, cost float64, onTime bool) {
	if t.delivered++; onTime {
		t.onTime++
	}
	t.cost += cost
	t.delay += float64(delay)
	t.longest = max(t.longest, delay)
	_ = t.delays.RecordValue(int64(delay)) // the clock stays within its range
}

func (t *tally) lose(cost float64, failed bool) {
	if t.cost += cost; failed {
		t.failed++
	} else {
		t.dropped++
	}
}

func (t *tally) priced() int64 { return t.delivered + t.dropped + t.failed }

func (t *tally) result(name string, unmet bool) FlowResult {
	return FlowResult{
		Name: name, Emitted: t.born, Delivered: t.delivered, Dropped: t.dropped, Failed: t.failed, OnTime: t.onTime,
		Mean: chance.Duration(mean(t.delay, t.delivered)), P50: t.percentile(50), P99: t.percentile(99), Max: t.longest,
		MeanCost: mean(t.cost, t.priced()), Unmet: unmet,
	}
}

func (c *class) unmet() bool { return slices.ContainsFunc(c.pursued, (*pricing).unmet) }

func (c *class) appendParts(parts []PartResult) []PartResult {
	if c.Name != "" {
		parts = append(parts, PartResult{FlowResult: c.tallies[0][1].result(c.flow.Name, c.unmet()), Class: c.Name})
	}
	for kind, tenant := range c.Tenants {
		parts = append(parts, PartResult{FlowResult: c.tallies[kind][len(c.tallies[kind])-1].result(c.flow.Name, false), Class: c.Name, Tenant: tenant.Name})
	}
	return parts
}

func (t *tally) percentile(p float64) time.Duration {
	return min(time.Duration(t.delays.ValueAtPercentile(p)), t.longest)
}

func (s *simulation) result() Result {
	result := Result{Elapsed: s.now, Decisions: s.decisions}
	var cost float64
	var messages int64
	for _, f := range s.flows {
		result.Flows = append(result.Flows, f.tally.result(f.Name, slices.ContainsFunc(f.classes, (*class).unmet)))
		for _, c := range f.classes {
			result.Parts = c.appendParts(result.Parts)
		}
		for i, t := range f.sinks {
			if t != nil {
				unmet := slices.ContainsFunc(f.classes, func(c *class) bool { return c.stages[i].pricing.unmet() })
				result.Parts = append(result.Parts, PartResult{FlowResult: t.result(f.Name, unmet), Stage: f.Stages[i].Name})
			}
		}
		cost, messages = cost+f.tally.cost, messages+f.tally.priced()
	}
	result.MeanCost = mean(cost, messages)
	for i, load := range s.model.loads() {
		result.Servers = append(result.Servers, s.servers[i].result(load))
	}
	index := s.model.serverIndex()
	for _, stage := range s.model.stageLoads() {
		server := &result.Servers[index[stage.Server]]
		server.Overloaded = server.Overloaded || stage.Load >= full
	}
	return result
}

func (s *server) result(load float64) ServerResult {
	workers := float64(s.Workers)
	result := ServerResult{
		Name: s.Name, Load: load, PeakLoad: s.peakLoad, Overloaded: load >= full,
		Utilization: mean(s.work/workers, int64(s.sim.now)),
	}
	if fluid, _ := s.scheduler.(*fluid); isFluid(s.sim.config.Policy) {
		result.Shares = map[string]float64{}
		total := s.totalShare()
		for _, tenancy := range s.tenancies {
			result.Shares[tenancy.flow.Name] = tenancy.view.Share
			if fluid != nil && fluid.static && tenancy.work*tenancy.flow.Arrivals.rate() >= full*workers*tenancy.view.Share/total {
				result.Overloaded = true
			}
		}
	}
	return result
}

func mean(total float64, count int64) float64 { return total / float64(max(count, 1)) }
