package actors

import (
	"cmp"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/stats"
)

// A report lists each stage on the way to each sink, so those of all the stages
// of a large flow would grow as its square, or its cube. These bound them.
const (
	maxPaths      = 32
	maxPathLength = 16
)

// shorten keeps a report's most urgent paths, and joins stages far down the long ones.
func shorten(r feedback.Report) feedback.Report {
	long := func(p feedback.Path) bool { return len(p.Stages) > maxPathLength }
	if len(r.Paths) <= maxPaths && !slices.ContainsFunc(r.Paths, long) {
		return r
	}
	paths := slices.Clone(r.Paths)
	if len(paths) > maxPaths {
		slices.SortStableFunc(paths, func(a, b feedback.Path) int {
			return cmp.Or(stats.CompareUrgency(a.Cost, b.Cost), len(a.Stages)-len(b.Stages))
		})
		paths = slices.Clone(paths[:maxPaths])
	}
	for i := range paths {
		for long(paths[i]) {
			paths[i].Stages = joinTwo(paths[i].Stages)
		}
	}
	return feedback.Report{Paths: paths}
}

// joinTwo makes one stage of the deepest two that share a server, or else of the last two.
func joinTwo(stages []feedback.Stage) []feedback.Stage {
	upper, lower := len(stages)-2, len(stages)-1
	for i := upper; i > 0; i-- {
		if j := slices.IndexFunc(stages[i+1:], func(s feedback.Stage) bool { return s.Server == stages[i].Server }); j >= 0 {
			upper, lower = i, i+1+j
			break
		}
	}
	load := func(s feedback.Stage) float64 { return s.Rate * float64(s.Service) / float64(max(s.Workers, 1)) }
	a, b := stages[upper], stages[lower]
	joined := feedback.Stage{Server: a.Server, Service: a.Service + b.Service, Wait: a.Wait + b.Wait, Link: a.Link + b.Link}
	joined.Rate = (load(a) + load(b)) / float64(max(joined.Service, 1))
	return slices.Concat(stages[:upper], []feedback.Stage{joined}, stages[upper+1:lower], stages[lower+1:])
}
