package actors

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// This file turns feedback into what a stage needs to know of each class.

// ofClass returns a report as it is for the messages of one class.
func ofClass(r feedback.Report, class int) feedback.Report {
	if class == 0 {
		return r
	}
	paths := slices.Clone(r.Paths)
	for i := range paths {
		p := &paths[i]
		if class <= len(p.Classes) {
			p.Cost = p.Classes[class-1]
		}
		p.Stages = slices.Clone(p.Stages)
		for j := range p.Stages {
			p.Stages[j].Wait = 0 // it is measured over all classes, and mostly the least urgent's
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

// reachOf is given a report that starts with the stage's own estimates.
func reachOf(r feedback.Report, spacing time.Duration) engine.Reach {
	reach := engine.Reach{Ahead: message.Never, Expires: math.MinInt64, Hurry: message.Never, Spacing: spacing}
	if len(r.Paths) >= maxPaths { // the most patient may have been left out
		reach.Expires = message.Never
	}
	for _, p := range r.Paths {
		// Waits are left out of the least. They are no certainty, and dropping by them would keep them from being measured.
		least := feedback.Service.Delay(p.Stages...)
		for _, s := range p.Stages[1:] {
			least += s.Link
		}
		reach.Ahead = min(reach.Ahead, least)
		knee, hasKnee := p.Cost.Knee()
		if !hasKnee {
			reach.Expires = message.Never
			continue
		}
		reach.Expires = max(reach.Expires, knee-least)
		below := 2 * feedback.Queueing.Delay(p.Stages[1:]...)
		if p.Stages[len(p.Stages)-1].Rate == 0 { // nothing has been measured yet
			below = knee / 2
		}
		reach.Hurry = min(reach.Hurry, knee-knee/10-below)
	}
	return reach
}

// atRate returns a report in which the first stage takes a turn of its server for each message, since that is what is scarce.
func atRate(r feedback.Report, turn time.Duration) feedback.Report {
	paths := slices.Clone(r.Paths)
	for i := range paths {
		paths[i].Stages = slices.Clone(paths[i].Stages)
		paths[i].Stages[0].Service, paths[i].Stages[0].Workers = turn, 1
	}
	return feedback.Report{Paths: paths}
}
