// Package outlook says from feedback how much time a message has left. Live stages and the simulator share it.
package outlook

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine/message"
)

// Reach is what feedback says of the way from a stage to its sinks, for one class.
type Reach struct {
	// Ahead is the least that a message has yet to take.
	Ahead time.Duration
	// Expires is the age past which it can be in time at no sink, and Hurry that at which it
	// should leave the stage to be safely in time at all. Either may be Never.
	Expires, Hurry time.Duration
	// Spacing is the time between departures while the inbox has its server to itself.
	Spacing time.Duration
}

// Slack returns how much longer a message can wait. Its caller's deadline may be Never.
func (r Reach) Slack(born, deadline, now time.Duration) time.Duration {
	slack := message.Never
	if r.Expires != message.Never {
		slack = born + r.Expires - now
	}
	if deadline != message.Never {
		slack = min(slack, deadline-r.Ahead-now-1) // an answer at the deadline itself is too late
	}
	return slack
}

// CrowdsOut reports whether so many younger messages would keep the stage busy for all of a message's slack. Under
// overload some must expire anyway. If those that were served had all waited until the last moment, any slow call would be wasted.
func (r Reach) CrowdsOut(younger int, slack time.Duration) bool {
	return slack >= 0 && time.Duration(younger)*r.Spacing > slack
}

// ReachOf is given a report that starts with the stage's own estimates.
func ReachOf(r feedback.Report, spacing time.Duration) Reach {
	reach := Reach{Ahead: message.Never, Expires: math.MinInt64, Hurry: message.Never, Spacing: spacing}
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

// AtRate returns a report in which the first stage takes a turn of its server for each message, since that is what is scarce.
func AtRate(r feedback.Report, turn time.Duration) feedback.Report {
	paths := slices.Clone(r.Paths)
	for i := range paths {
		paths[i].Stages = slices.Clone(paths[i].Stages)
		paths[i].Stages[0].Service, paths[i].Stages[0].Workers = turn, 1
	}
	return feedback.Report{Paths: paths}
}
