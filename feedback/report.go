package feedback

import (
	"time"

	"github.com/actord/actord/qos"
)

// Stage holds the current estimates for one stage.
type Stage struct {
	Server  string        // where it runs; unique across nodes
	Service time.Duration // mean work on a message
	Wait    time.Duration // mean time in its queue
	Link    time.Duration // mean delay on the way to its queue
	Rate    float64       // arrivals a second
	Workers int           // how many can serve it at once; 0 counts as 1
}

// Path is the way from a stage down to one sink.
type Path struct {
	Sink   string
	Cost   qos.Func // the sink's cost function
	Stages []Stage  // the highest first, the sink last
	// Classes are the costs that stand in for Cost for messages of the flow's classes, if those reach the sink.
	Classes []qos.Func
}

// Report describes what lies below a point in a flow, with one path for each
// sink. Reports share memory and pass between goroutines: never modify one.
type Report struct{ Paths []Path }

// AtSink returns the report from just below a sink. Its path is empty until
// [Report.Through] adds the sink's own stage.
func AtSink(name string, cost qos.Func) Report {
	return Report{Paths: []Path{{Sink: name, Cost: cost}}}
}

// Through returns the report as seen from s, one stage higher.
func (r Report) Through(s Stage) Report {
	paths := make([]Path, len(r.Paths))
	for i, path := range r.Paths {
		stages := make([]Stage, 1, 1+len(path.Stages))
		stages[0] = s
		path.Stages = append(stages, path.Stages...)
		paths[i] = path
	}
	return Report{Paths: paths}
}

// Join merges the reports of the branches of a split. Of several paths to one
// sink it keeps the slowest, so diamonds do not multiply paths.
func Join(reports ...Report) Report {
	if len(reports) == 1 {
		return reports[0]
	}
	var paths []Path
	positions := map[string]int{}
	for _, r := range reports {
		for _, path := range r.Paths {
			switch i, seen := positions[path.Sink]; {
			case !seen:
				positions[path.Sink] = len(paths)
				paths = append(paths, path)
			case Queueing.Delay(path.Stages...) > Queueing.Delay(paths[i].Stages...):
				paths[i] = path
			}
		}
	}
	return Report{Paths: paths}
}
