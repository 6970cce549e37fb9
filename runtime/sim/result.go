package sim

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/qos"
)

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
}

// A FlowResult holds one flow's figures. Each sink's deliveries count.
type FlowResult struct {
	Name                        string
	Emitted, Delivered, Dropped int64
	// OnTime counts the deliveries within the cost's knee: all, if it has none.
	OnTime int64
	// Mean and Max are the exact delays; P50 and P99 are within 1%.
	Mean, P50, P99, Max time.Duration
	// MeanCost counts a dropped message at [qos.Func.DropCost].
	MeanCost float64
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
	// costs depend on the length of the run: the load is 1 or more or, under
	// [StaticSharing], a flow needs all of its share or more.
	Overloaded bool
	// Shares holds each flow's share, by name, under the sharing policies.
	Shares map[string]float64
}

// A tally adds up one flow's deliveries in constant space.
type tally struct {
	curve qos.Func
	knee  time.Duration

	born, delivered, dropped, onTime int64
	cost, delay                      float64
	longest                          time.Duration
	delays                           *hdrhistogram.Histogram
}

func newTally(curve qos.Func) tally {
	knee, ok := curve.Knee()
	if !ok {
		knee = chance.EndOfTime
	}
	return tally{curve: curve, knee: knee, delays: hdrhistogram.New(1, int64(chance.EndOfTime), 2)}
}

func (t *tally) deliver(delay time.Duration) {
	t.delivered++
	if delay <= t.knee {
		t.onTime++
	}
	t.cost += t.curve.Cost(delay)
	t.delay += float64(delay)
	t.longest = max(t.longest, delay)
	_ = t.delays.RecordValue(int64(delay)) // the clock stays within its range
}

func (t *tally) percentile(p float64) time.Duration {
	return min(time.Duration(t.delays.ValueAtPercentile(p)), t.longest)
}

func (s *simulation) result() Result {
	result := Result{Elapsed: s.now, Decisions: s.decisions}
	var cost float64
	var messages int64
	for _, f := range s.flows {
		t := &f.tally
		result.Flows = append(result.Flows, FlowResult{
			Name: f.Name, Emitted: t.born, Delivered: t.delivered, Dropped: t.dropped, OnTime: t.onTime,
			Mean: chance.Duration(mean(t.delay, t.delivered)), P50: t.percentile(50), P99: t.percentile(99), Max: t.longest,
			MeanCost: mean(t.cost, t.delivered+t.dropped),
		})
		cost += t.cost
		messages += t.delivered + t.dropped
	}
	result.MeanCost = mean(cost, messages)
	for i, load := range s.model.loads() {
		result.Servers = append(result.Servers, s.servers[i].result(load))
	}
	return result
}

func (s *server) result(load float64) ServerResult {
	const full = 1 - 1e-9 // a load of exactly 1 may be computed as just less
	workers := float64(s.Workers)
	result := ServerResult{
		Name: s.Name, Load: load, PeakLoad: s.peakLoad, Overloaded: load >= full,
		Utilization: mean(s.work/workers, int64(s.sim.now)),
	}
	if fluid, ok := s.scheduler.(*fluid); ok {
		result.Shares = map[string]float64{}
		total := s.totalShare()
		for _, tenancy := range s.tenancies {
			result.Shares[tenancy.flow.Name] = tenancy.view.Share
			if fluid.static && tenancy.work*tenancy.flow.Arrivals.rate() >= full*workers*tenancy.view.Share/total {
				result.Overloaded = true
			}
		}
	}
	return result
}

func mean(total float64, count int64) float64 { return total / float64(max(count, 1)) }
