package report

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/actord/actord/examples/traffic/internal/draw"
	"github.com/actord/actord/examples/traffic/internal/freeway"
	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/runtime"
)

// Result is all that came of one command.
type Result struct {
	Name           string // of the input
	Generated      bool
	Fixes, Skipped int
	Recorded       []gps.Fix // in time order; a live run keeps only the latest
	Workers        int
	Speedup        float64
	Map            grid.Map
	ArchiveBytes   int64
	Runs           []Run
}

// Run is how the flows fared under one policy.
type Run struct {
	Policy string
	Start  time.Time
	Report runtime.Report
}

// summary says how much was read, and of what period.
func (r Result) summary() string {
	text := draw.Count(r.Fixes, "fix", "fixes")
	if r.Generated {
		text = draw.Count(r.Fixes, "generated fix", "generated fixes")
	}
	if len(r.Recorded) > 0 && len(r.Recorded) >= r.Fixes {
		const day, clock = "2006-01-02 ", "15:04"
		from, to := r.Recorded[0].Time, r.Recorded[len(r.Recorded)-1].Time
		end := day + clock
		if from.Format(day) == to.Format(day) {
			end = clock
		}
		text += fmt.Sprintf(", %s to %s", from.Format(day+clock), to.Format(end+" MST"))
	} else if len(r.Recorded) > 0 {
		text += ", up to " + r.Recorded[len(r.Recorded)-1].Time.Format("2006-01-02 15:04 MST")
	}
	if r.Skipped > 0 {
		text += "; " + draw.Count(r.Skipped, "row", "rows") + " skipped"
	}
	return text
}

// Picture returns the map with its title and background.
func (r Result) Picture() draw.Picture {
	p := draw.Picture{Map: r.Map, Title: r.Name, Subtitle: "Latest speeds from " + r.summary(), Fixes: r.Recorded}
	if r.Generated {
		p.Landmarks = freeway.Landmarks()
	}
	return p
}

type jsonResult struct {
	Generated bool            `json:"generated"`
	Fixes     int             `json:"fixes"`
	Skipped   int             `json:"skipped"`
	Cells     []grid.Speed    `json:"cells"`
	Jams      []grid.Jam      `json:"jams"`
	Incidents []grid.Incident `json:"incidents"`
	Flows     []jsonFlow      `json:"flows"`
	Bursts    []decision      `json:"bursts"`
}

type jsonFlow struct {
	Name      string      `json:"name"`
	Policy    string      `json:"policy"`
	Emitted   int64       `json:"emitted"`
	Delivered int64       `json:"delivered"`
	Dropped   int64       `json:"dropped"`
	Failed    int64       `json:"failed"`
	OnTime    int64       `json:"on_time"`
	Mean      float64     `json:"mean_delay_ms"`
	P50       float64     `json:"p50_delay_ms"`
	P99       float64     `json:"p99_delay_ms"`
	Max       float64     `json:"max_delay_ms"`
	MeanCost  float64     `json:"mean_cost"`
	Stages    []jsonStage `json:"stages"`
}

// jsonStage is one stage on one node.
type jsonStage struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	Done int64  `json:"done"`
}

// WriteJSON writes the result as one JSON object. Its lists are never null.
func (r Result) WriteJSON(w io.Writer) error {
	out := jsonResult{r.Generated, r.Fixes, r.Skipped, []grid.Speed{}, []grid.Jam{}, append([]grid.Incident{}, r.Map.Incidents...), []jsonFlow{}, []decision{}}
	for _, cell := range r.Map.Cells {
		cell.KMH = rounded(cell.KMH)
		out.Cells = append(out.Cells, cell)
	}
	for _, jam := range r.Map.Jams {
		jam.KMH = rounded(jam.KMH)
		out.Jams = append(out.Jams, jam)
	}
	for _, run := range r.Runs {
		out.Bursts = append(out.Bursts, r.decisions(run)...)
		for _, f := range run.Report.Flows {
			out.Flows = append(out.Flows, jsonFlow{
				f.Name, run.Policy, f.Emitted, f.Delivered, f.Dropped, f.Failed, f.OnTime,
				millis(f.Mean), millis(f.P50), millis(f.P99), millis(f.Max), f.MeanCost, stagesOf(f),
			})
		}
	}
	return draw.JSON(w, out)
}

func stagesOf(f runtime.FlowReport) (stages []jsonStage) {
	for _, s := range f.Stages {
		stages = append(stages, jsonStage{s.Name, s.Node, s.Done})
	}
	return stages
}

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }

func millis(d time.Duration) float64 { return rounded(d.Seconds() * 1000) }
