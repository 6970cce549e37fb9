package actors

import (
	"fmt"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// This file turns feedback into what a stage needs to know of each class.

// ofClass returns a report as it is for the messages of one class, which are a part of all.
func ofClass(r feedback.Report, class int, part float64) feedback.Report {
	if class == 0 && part == 1 {
		return r
	}
	paths := slices.Clone(r.Paths)
	for i := range paths {
		p := &paths[i]
		if class > 0 && class <= len(p.Classes) {
			p.Cost = p.Classes[class-1]
		}
		p.Stages = slices.Clone(p.Stages)
		for j := range p.Stages {
			p.Stages[j].Wait = 0 // it is measured over all classes, and mostly the least urgent's
			p.Stages[j].Rate *= part
		}
	}
	return feedback.Report{Paths: paths}
}

// beforeClasses returns a report as it is above Classes, where any message may turn out to be of the most urgent.
func beforeClasses(r feedback.Report) feedback.Report {
	paths := make([]feedback.Path, 0, 2*len(r.Paths))
	for _, p := range r.Paths {
		classes := p.Classes
		p.Classes = nil
		if paths = append(paths, p); len(classes) == 0 {
			continue
		}
		// The most patient is there too, so that nothing expires that it would still want.
		for i, cost := range []qos.Func{slices.MinFunc(classes, stats.CompareUrgency), slices.MaxFunc(classes, stats.CompareUrgency)} {
			paths = append(paths, feedback.Path{Sink: fmt.Sprintf("%s\x00%d", p.Sink, i), Cost: cost, Stages: p.Stages})
		}
	}
	return feedback.Report{Paths: paths}
}
