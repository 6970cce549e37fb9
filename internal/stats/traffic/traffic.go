// Package traffic turns a node's counters into a problem for the share optimizer, and says when they have drifted.
package traffic

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/stats"
)

const (
	// windowReadings is how many readings back rates are measured from.
	windowReadings = 4
	// drift is the change in a rate or a service time, beyond chance, that calls for new shares.
	drift = 0.15
	// fewestMessages is how many messages give a usable rate or mean service time.
	fewestMessages = 20
)

// Readings holds each job's latest readings, oldest first, by job ID.
type Readings map[string][]datedReading

type datedReading struct {
	stats.JobSurvey
	at time.Duration
}

// Traffic is what the jobs that have had messages did in their windows.
type Traffic []jobTraffic

type jobTraffic struct {
	stats.JobSurvey // the latest
	seconds         float64
	recent          []stats.Counts // by stage
}

// Add records a reading, forgets the jobs that have gone, and returns the recent traffic.
func (h *Readings) Add(now time.Duration, jobs []stats.JobSurvey) (recent Traffic) {
	kept := Readings{}
	for _, job := range jobs {
		past := (*h)[job.ID]
		if len(past) > 0 && !continues(past[len(past)-1].Rows, job.Rows) {
			past = nil
		}
		if len(past) > windowReadings {
			// The window of a sparse flow stretches back until it holds enough messages.
			drop := 0
			if arrivals(job.Rows)-arrivals(past[1].Rows) < fewestMessages {
				drop = 1
			}
			past = slices.Delete(past, drop, drop+1)
		}
		kept[job.ID] = append(past, datedReading{job, now})
		if len(past) == 0 {
			continue
		}
		t := jobTraffic{JobSurvey: job, seconds: (now - past[0].at).Seconds()}
		for i, s := range job.Rows {
			was := past[0].Rows[i]
			t.recent = append(t.recent, stats.Counts{
				In: s.In - was.In, Out: s.Out - was.Out, HeldBack: s.HeldBack - was.HeldBack,
				Served: s.Served - was.Served, Service: s.Service - was.Service,
			})
		}
		if arrivals(job.Rows) > arrivals(past[0].Rows) {
			recent = append(recent, t)
		}
	}
	*h = kept
	return recent
}

func arrivals(stages []stats.Row) (n int64) {
	for _, s := range stages {
		if s.Kind.First() {
			n += s.In
		}
	}
	return n
}

// continues reports whether counters went on from earlier ones, as they do unless a stage has moved.
func continues(before, after []stats.Row) bool {
	return slices.EqualFunc(before, after, func(b, a stats.Row) bool {
		return b.Name == a.Name && b.Node == a.Node && b.In <= a.In && b.Out <= a.Out && b.Served <= a.Served && b.Service <= a.Service
	})
}

// service is a stage's mean service time: lately if it has served enough, else ever.
func (t jobTraffic) service(stage int) time.Duration {
	c := t.recent[stage]
	if c.Served < fewestMessages {
		c = t.Rows[stage].Counts
	}
	return c.Service / time.Duration(max(c.Served, 1))
}

// SameJobs reports whether two traffics are of the same jobs, in the same places.
func (t Traffic) SameJobs(other Traffic) bool {
	return slices.EqualFunc(t, other, func(a, b jobTraffic) bool { return a.ID == b.ID && continues(b.Rows, a.Rows) })
}

// DriftedFrom compares the traffic with an earlier one of the same jobs.
func (t Traffic) DriftedFrom(basis Traffic) bool {
	// A mean of n Poisson or exponential samples strays by about 1/√n of itself.
	differ := func(a, b float64, na, nb int64) bool {
		chance := 3 * math.Sqrt(1/float64(max(na, 1))+1/float64(max(nb, 1)))
		return math.Abs(math.Log(a/b)) > drift+chance
	}
	for j, job := range t {
		old := basis[j]
		for i, now := range job.recent {
			was := old.recent[i]
			// The rates' noise goes by the larger count, so that a stage that starts or stops is noticed.
			most := max(now.In, was.In)
			if most > 0 && differ(float64(now.In+1)/job.seconds, float64(was.In+1)/old.seconds, most, most) {
				return true
			}
			if differ(float64(job.service(i)+time.Microsecond), float64(old.service(i)+time.Microsecond), now.Served, was.Served) {
				return true
			}
		}
	}
	return false
}
