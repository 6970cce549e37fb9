package smbs

import (
	"time"

	"github.com/actord/actord/qos"
)

// A Problem is a set of flows and the servers that they compete for.
type Problem struct {
	Flows []Flow
	// Workers holds each server's workers, by name. A server left out has one.
	Workers map[string]int
}

// A Flow is a directed acyclic graph of stages. Its name is unique in a Problem.
type Flow struct {
	Name    string
	Cost    qos.Func
	Sources []Source
	Stages  []Stage
}

// A Source gives birth to messages.
type Source struct {
	Rate    float64 // messages a second, before Phases
	Regular bool    // evenly spaced; by default arrivals are a Poisson process
	Batch   int     // messages arrive in groups of this size, at the same rate; 0 means 1
	Phases  []Phase // follow one another, and repeat
	Next    []int   // the stages that get every message
}

// A Phase multiplies a source's rate by Factor, which may be zero, for a time.
type Phase struct {
	For    time.Duration
	Factor float64
}

// A Stage is one step of a flow.
type Stage struct {
	Server  string
	Service time.Duration // mean time that a message needs of one worker
	// Shape is the squared mean of the service time over its variance: 1 if it is
	// exponential, as 0 also means, and +Inf if it is constant.
	Shape float64
	// Replicas is how many of the stage's messages can run at once; 0 means one on each worker.
	Replicas    int
	Selectivity float64       // mean messages out for each one in; 0 means 1
	Link        time.Duration // time that a message takes to get here
	// Next lists the stages that get every message out. With none, the messages
	// are delivered, at the flow's cost unless Cost is set.
	Next []int
	Cost *qos.Func
}

// Shares holds each flow's share of each server, by server and then by flow.
// Only ratios within a server matter. A share that is left out, or 0, counts as 1.
type Shares map[string]map[string]float64

func (s Shares) of(server, flow string) float64 {
	if share := s[server][flow]; share > 0 {
		return share
	}
	return 1
}

// meanRate is the rate over a whole cycle of phases.
func (s Source) meanRate() float64 {
	if len(s.Phases) == 0 {
		return s.Rate
	}
	sum := 0.0
	for _, p := range s.Phases {
		sum += p.Factor * p.For.Seconds()
	}
	return s.Rate * sum / s.cycle()
}

// cycle is the seconds that the phases take to repeat.
func (s Source) cycle() float64 {
	sum := 0.0
	for _, p := range s.Phases {
		sum += p.For.Seconds()
	}
	return sum
}
