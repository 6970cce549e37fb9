package admin

import (
	"math"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// A view is all that the dashboard draws. It is private to the page, and may change with it.
type view struct {
	Status   Status        `json:"status"`
	Flows    []flowView    `json:"flows"` // as in the status
	Pictures []pictureView `json:"pictures"`
}

type pictureView struct {
	Title string `json:"title"`
	Path  string `json:"path"`
}

type flowView struct {
	History  []point      `json:"history"`
	Forecast [][2]float64 `json:"forecast"` // Unix seconds, and the rate expected then
	Cost     string       `json:"cost,omitempty"`
	Knee     float64      `json:"knee,omitempty"` // seconds
	Curve    []bin        `json:"curve"`
}

// A bin is a step along the cost curve, with the recent deliveries around it.
type bin struct {
	Delay float64 `json:"delay"` // seconds
	Cost  float64 `json:"cost"`
	Count int64   `json:"count"`
}

func (h *handler) view() view {
	from, to := h.recorder.window()
	v := view{Status: h.status(from, to), Flows: []flowView{}, Pictures: []pictureView{}}
	history := h.recorder.history()
	costs := map[string]qos.Func{}
	for _, job := range h.node.Jobs() {
		g := graph.Of(job.Flow())
		costs[g.Name] = g.Cost
	}
	for _, f := range to.report.Flows {
		drawn := flowView{History: history[f.Name], Forecast: forecastOf(f.Name, to)}
		if cost, ok := costs[f.Name]; ok {
			knee, _ := cost.Knee()
			drawn.Cost, drawn.Knee = cost.String(), knee.Seconds()
			drawn.Curve = curve(cost, to.owned[f.Name].since(from.owned[f.Name]).delays)
		}
		v.Flows = append(v.Flows, drawn)
	}
	for i, p := range h.pictures {
		v.Pictures = append(v.Pictures, pictureView{p.title, picturePath(i)})
	}
	return v
}

// forecastOf stops where the forecast would take up a third of the chart, but has at least one slot.
func forecastOf(flow string, now sample) (forecast [][2]float64) {
	status, _ := burstStatus(now.report, flow)
	for i, rate := range status.Ahead {
		ahead := time.Duration(i+1) * now.report.Burst.Slot
		if i > 0 && ahead > chartedPoints*sampleEvery/2 {
			break
		}
		forecast = append(forecast, [2]float64{unix(now.at.Add(min(ahead, chartedPoints*sampleEvery/2))), rate})
	}
	return forecast
}

// curve bins delays evenly on a logarithmic scale. The scale holds them all and
// the knee, and moves only by whole decades, so that the chart stays still.
func curve(cost qos.Func, delays stats.Histogram) []bin {
	const steps = 60
	low, high := time.Millisecond, time.Millisecond
	knee, hasKnee := cost.Knee()
	if delays.Quantile(1) > 0 {
		low, high = delays.Quantile(0.001), delays.Quantile(1)
	}
	if hasKnee {
		low, high = min(low, knee/2), max(high, knee+min(knee/2, time.Hour))
	}
	first := math.Floor(math.Log10(float64(max(low, time.Microsecond))))
	last := max(math.Ceil(math.Log10(float64(high))), first+2)
	width := (last - first) / steps

	bins := make([]bin, steps)
	for i := range bins {
		delay := time.Duration(min(math.Pow(10, first+(float64(i)+0.5)*width), 1<<62))
		bins[i] = bin{Delay: delay.Seconds(), Cost: min(cost.Cost(delay), math.MaxFloat64)}
	}
	for delay, count := range delays.All {
		step := (math.Log10(float64(max(delay, 1))) - first) / width
		bins[min(max(int(step), 0), steps-1)].Count += count
	}
	return bins
}
