package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/runtime"
)

// longWithoutDeadline is how long a call or a wait may be before it is trouble, where no deadline says so sooner.
const longWithoutDeadline = 10 * time.Second

// Health is how a flow has lately been doing. The dashboard and the status command both show it.
type Health struct {
	Flow string `json:"flow"`
	// State is the worst that is true of it, such as "failed", "stuck", "losing", "late", "held back" or "running".
	State   string `json:"state"`
	Trouble bool   `json:"trouble"`
	Why     string `json:"why,omitempty"`
	// OnTime is the part of its messages that were delivered in time, of those that ended or were lost, for the sink and class
	// that fare worst. It is nil if there were none, or it has no deadline. Classes has the same for each class, in the order of its report.
	OnTime  *float64   `json:"on_time"`
	Classes []*float64 `json:"classes_on_time,omitempty"`
}

// healthOf takes a flow's recent figures.
func healthOf(f runtime.FlowReport, o outcome, node string) Health {
	h := Health{Flow: f.Name, OnTime: o.onTime(func(target) bool { return true })}
	for _, c := range f.Classes {
		h.Classes = append(h.Classes, o.onTime(func(t target) bool { return t.class == c.Name }))
	}
	if h.State, h.Why = troubleOf(f, o); h.State != "" {
		h.Trouble = true
		return h
	}
	switch {
	case f.Ended:
		h.State = "ended"
	case f.Checkpoint != nil && f.Checkpoint.Restoring:
		h.State = "restoring"
	case f.Owner != "" && f.Owner != node:
		h.State = "owned by " + f.Owner
	case o.isHeld():
		h.State = "held back"
	default:
		h.State = "running"
	}
	return h
}

func troubleOf(f runtime.FlowReport, o outcome) (state, why string) {
	var calling, waiting runtime.StageReport
	for _, s := range f.Stages {
		if s.LongestCall > calling.LongestCall {
			calling = s
		}
		if s.LongestWait > waiting.LongestWait {
			waiting = s
		}
	}
	checkpoint, deadline := cmp.Or(f.Checkpoint, new(runtime.CheckpointReport)), cmp.Or(o.deadlines.longest, longWithoutDeadline)
	switch lost := f.Dropped + f.Failed; {
	case f.Err != "":
		return "failed", f.Err
	case f.Ended:
		return "", ""
	case f.Stalled != "":
		return "stalled", f.Stalled
	case calling.LongestCall > max(deadline, time.Second):
		return "stuck", fmt.Sprintf("%s has been in one call for %s", calling.Name, table.Duration(calling.LongestCall))
	case checkpoint.Err != "":
		return "not committing", checkpoint.Err
	case len(f.Losses) > 0:
		return "lost a node", f.Losses[len(f.Losses)-1]
	case checkpoint.WaitingFor != "":
		return "checkpoint held up", "the next checkpoint is held up by stage " + checkpoint.WaitingFor
	case lost > 0:
		worst := slices.MaxFunc(f.Stages, func(a, b runtime.StageReport) int { return cmp.Compare(a.Dropped+a.Failed, b.Dropped+b.Failed) })
		return "losing", fmt.Sprintf("%s dropped and %s failed, most at %s", table.Count(f.Dropped), table.Count(f.Failed), worst.Name)
	case len(f.Troubles) > 0:
		return "in trouble", strings.Join(f.Troubles, "; ")
	case waiting.LongestWait > deadline:
		return "behind", fmt.Sprintf("a message has waited %s for %s", table.Duration(waiting.LongestWait), waiting.Name)
	}
	if i := slices.IndexFunc(o.targets, target.isMissed); i >= 0 {
		t := o.targets[i]
		why = fmt.Sprintf("%s of %s came late", table.Count(t.missed), table.Count(t.missed+t.inTime))
		if t.class != "" {
			why += " in class " + t.class
		}
		if slices.ContainsFunc(o.targets, func(other target) bool { return other.sink != t.sink }) {
			why += " to " + t.sink
		}
		return "late", why
	}
	return "", ""
}
