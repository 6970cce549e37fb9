package main

import (
	"fmt"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/display/table"
)

// shownDecisions is how many the text has room for under each policy.
const shownDecisions = 12

// A decision is one of burst control, timed from the start of the run.
type decision struct {
	AtMS   float64      `json:"at_ms"`
	Action burst.Action `json:"action"`
	Flows  []string     `json:"flows"`
	Reason string       `json:"reason"`

	at time.Duration
}

func (o *outcome) addDecisions(decisions []burst.Decision, start time.Time) {
	for _, d := range decisions {
		at := d.At.Sub(start)
		o.Decisions = append(o.Decisions, decision{milliseconds(at), d.Action, d.Flows, d.Reason, at})
		if d.Action == burst.Limit {
			o.Reactions++
		}
	}
}

func (f trialFlags) decisionTable(outcomes []outcome) string {
	if f.Burst == burst.Off {
		return ""
	}
	t := table.New("policy", "at", "burst decision").Labels(3)
	for _, o := range outcomes {
		policy := o.Policy
		if len(o.Decisions) == 0 {
			t.Add(policy, table.None, "no burst was detected")
		}
		for _, d := range o.Decisions[:min(len(o.Decisions), shownDecisions)] {
			t.Add(policy, table.Duration(d.at), d.Reason)
			policy = ""
		}
		if more := len(o.Decisions) - shownDecisions; more > 0 {
			t.Add("", "", fmt.Sprintf("and %d more, which --json lists; reactions in all: %d", more, o.Reactions))
		}
	}
	return "\n" + t.String()
}
