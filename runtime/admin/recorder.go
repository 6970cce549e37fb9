package admin

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

const (
	sampleEvery   = time.Second
	recentSamples = 10  // what "recent" means
	chartedPoints = 120 // how far back the charts go
)

// A recorder keeps a node's last two minutes, so that a dashboard opened after
// the trouble still shows it.
type recorder struct {
	node *runtime.Node

	mu      sync.Mutex
	samples []sample           // oldest first, never empty
	points  map[string][]point // by flow; replaced whole, so readers need no copy
}

// A point is one second of one flow. What is unknown is left out.
type point struct {
	At       float64  `json:"at"` // Unix seconds
	Admitted float64  `json:"admitted"`
	Offered  *float64 `json:"offered,omitempty"`
	P50      float64  `json:"p50,omitempty"` // seconds
	P99      float64  `json:"p99,omitempty"`
	Forecast *float64 `json:"forecast,omitempty"`
	Limit    *float64 `json:"limit,omitempty"`

	// While what was offered is yet to be known, these are the second's ends on the node's clock.
	from, to time.Duration
}

func newRecorder(node *runtime.Node) *recorder {
	return &recorder{node: node, samples: []sample{takeSample(node)}}
}

func (r *recorder) run(ctx context.Context) {
	ticks := time.Tick(sampleEvery)
	for {
		select {
		case <-ticks:
			r.add(takeSample(r.node))
		case <-ctx.Done():
			return
		}
	}
}

func (r *recorder) add(now sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.samples[len(r.samples)-1]
	second, points := between(last, now), map[string][]point{}
	for _, f := range second.Flows {
		points[f.Name] = r.points[f.Name]
		if f.Ended {
			continue
		}
		added, seconds := now.owned[f.Name].since(last.owned[f.Name]), second.Elapsed.Seconds()
		p := point{At: unix(now.at), Admitted: ratio(float64(f.Emitted-added.shed), seconds), P50: f.P50.Seconds(), P99: f.P99.Seconds()}
		b, _ := burstStatus(now.report, f.Name)
		if b.HasForecast {
			p.Forecast = &b.Forecast
		}
		if b.Limit > 0 {
			p.Limit = &b.Limit
		}
		// What a source emits is what it was offered only while nothing holds it back, and it has no backlog.
		earlier, _ := burstStatus(last.report, f.Name)
		if added.isHeld() || max(b.Limit, earlier.Limit) > 0 && added.shed == 0 || f.Emitted > 0 && (lags(added) || lags(last.owned[f.Name])) {
			p.from, p.to = last.report.Elapsed, now.report.Elapsed
		} else {
			p.Offered = new(ratio(float64(f.Emitted), seconds))
		}
		points[f.Name] = withOffered(slices.Concat(latest(points[f.Name], chartedPoints-1), []point{p}), added)
	}
	r.samples, r.points = latest(append(r.samples, now), recentSamples+1), points
}

func lags(o outcome) bool { return o.latest.Stamped && o.latest.Emitted-o.latest.Born > sampleEvery/4 }

// withOffered fills in the seconds whose messages have since been emitted, if their sources say when they were born.
func withOffered(points []point, o outcome) []point {
	for i, p := range points {
		if p.Offered == nil && o.job != nil && !o.farAway {
			if rate, known := inspect.Arrivals(o.job).RateIn(p.from, p.to); known {
				points[i].Offered = &rate
			}
		}
	}
	return points
}

func burstStatus(report runtime.Report, flow string) (burst.Status, bool) {
	if report.Burst != nil {
		for _, status := range report.Burst.Flows {
			if status.Name == flow {
				return status, true
			}
		}
	}
	return burst.Status{}, false
}

// window returns the samples at the two ends of the recent past.
func (r *recorder) window() (from, to sample) {
	r.mu.Lock()
	from = r.samples[0]
	r.mu.Unlock()
	return from, takeSample(r.node)
}

func (r *recorder) history() map[string][]point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.points
}

func latest[T any](values []T, n int) []T { return values[max(len(values)-n, 0):] }

func unix(t time.Time) float64 { return float64(t.UnixMilli()) / 1e3 }
