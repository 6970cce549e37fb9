package admin

import (
	"context"
	"sync"
	"time"

	"github.com/actord/actord/burst"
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
	Rate     float64  `json:"rate"`
	P50      float64  `json:"p50,omitempty"` // seconds
	P99      float64  `json:"p99,omitempty"`
	Forecast *float64 `json:"forecast,omitempty"`
	Limit    *float64 `json:"limit,omitempty"`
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
		p := point{At: unix(now.at), Rate: ratio(float64(f.Emitted), second.Elapsed.Seconds()), P50: f.P50.Seconds(), P99: f.P99.Seconds()}
		if b, ok := burstStatus(now.report, f.Name); ok {
			p.Rate = b.Rate // that of the slot which the forecast was for
			if b.HasForecast {
				p.Forecast = &b.Forecast
			}
			if b.Limit > 0 {
				p.Limit = &b.Limit
			}
		}
		points[f.Name] = latest(append(points[f.Name], p), chartedPoints)
	}
	r.samples, r.points = latest(append(r.samples, now), recentSamples+1), points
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
