//go:build unix

package main

import (
	"fmt"
	"sync"

	"github.com/actord/actord/runtime"
)

// maxBreaches keeps a fault in every message from flooding the output.
const maxBreaches = 10

// totals say what a node has been through.
type totals struct {
	Arrived, Failed, Dropped int64 // messages, by what their done functions were told
	Repeated                 int64 // arrivals after a message's first
	Calls                    int64 // that a service answered
	Jobs                     int64 // that have ended
	Limits                   int64 // that burst control has set
}

func (t *totals) add(other totals) {
	t.Arrived += other.Arrived
	t.Failed += other.Failed
	t.Dropped += other.Dropped
	t.Repeated += other.Repeated
	t.Calls += other.Calls
	t.Jobs += other.Jobs
	t.Limits += other.Limits
}

// An audit gathers a node's totals and breaches. It is safe for concurrent use.
type audit struct {
	mu       sync.Mutex
	totals   totals
	breaches []string
}

func (a *audit) breach(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.breaches) < maxBreaches {
		a.breaches = append(a.breaches, fmt.Sprintf(format, args...))
	}
}

func (a *audit) count(update func(*totals)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	update(&a.totals)
}

// collect returns the totals, and the breaches since it was last called.
func (a *audit) collect() (totals, []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	breaches := a.breaches
	a.breaches = nil
	return a.totals, breaches
}

func (a *audit) checkStages(f runtime.FlowReport) {
	for _, s := range f.Stages {
		switch {
		case s.In != s.Done+s.Failed+s.Dropped+s.Waiting || min(s.Done, s.Failed, s.Dropped, s.Waiting) < 0:
			a.breach("flow %q: stage %q does not balance: in %d, done %d, failed %d, dropped %d, waiting %d",
				f.Name, s.Name, s.In, s.Done, s.Failed, s.Dropped, s.Waiting)
		case f.Ended && s.Waiting != 0:
			a.breach("flow %q has ended, but %d messages wait at stage %q", f.Name, s.Waiting, s.Name)
		}
	}
}
