package policies

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

// Profile is what a policy knows of a queue: what its messages cost, and what
// lies between them and their sinks. It is immutable and safe for concurrent use.
//
// A message is valued as if it will reach every sink below it. The zero Profile
// costs nothing.
type Profile struct {
	sinks   []sink
	service time.Duration // still to come on this server
	spacing time.Duration // between departures while the queue is being served

	knee, laxity time.Duration
	hasKnee      bool
	linear       bool            // every sink's cost is a straight line,
	linearSlope  float64         // and these are their slopes together
	steepest     []time.Duration // the ages at which Slope may peak

	// outlook is built by NewProfile for Lookahead. A policy that wraps
	// Lookahead is not recognised there, so its picker builds the first.
	outlook atomic.Pointer[outlook]
}

// A sink is one path of a report, as far as the feedback mode shows it.
type sink struct {
	cost       qos.Func
	downstream time.Duration // expected delay, but for the service on this server
	links      time.Duration
	visits     []visit
	flowVisits int // visits that the whole flow makes, those above included
}

// A visit is a run of consecutive stages on one server, which count as one.
type visit struct {
	service time.Duration
	load    float64 // the part of its workers' time that the flow asks for
}

// NewProfile digests r, whose paths start with the queue's own stage, for use
// under p. Consecutive stages on one server count as one, in r and in
// stagesInFlow, which counts from the source.
//
// For [Lookahead] it builds tables, which takes some tens of microseconds,
// unless those of previous still fit. Previous may be nil.
func NewProfile(p Policy, mode feedback.Mode, r feedback.Report, stagesInFlow int, previous *Profile) *Profile {
	profile := &Profile{linear: true, service: serviceHere(r), sinks: make([]sink, 0, len(r.Paths))}
	for _, path := range r.Paths {
		profile.addSink(path, mode, stagesInFlow)
	}
	var known *outlook
	if previous != nil {
		known = previous.outlook.Load()
	}
	if !profile.linear && (p == lookahead || known != nil) {
		profile.outlook.Store(newOutlook(profile.sinks, known))
	}
	return profile
}

// Service returns the mean service that a message still needs on this server,
// at this stage and later ones. It is at least a nanosecond.
func (p *Profile) Service() time.Duration { return max(p.service, 1) }

// Knee returns the earliest knee among the costs of the sinks, if any has one.
func (p *Profile) Knee() (time.Duration, bool) { return p.knee, p.hasKnee }

// Cost returns what a message would cost at all its sinks if it were delivered
// at this age.
func (p *Profile) Cost(age time.Duration) float64 {
	total := 0.0
	for i := range p.sinks {
		total += p.sinks[i].cost.Cost(age)
	}
	return total
}

// Slope returns the cost a second of holding up a message of this age, taken
// at the age it is expected to have once it has passed the servers downstream.
func (p *Profile) Slope(age time.Duration) float64 {
	total := 0.0
	for i := range p.sinks {
		total += p.sinks[i].cost.Slope(age + p.sinks[i].downstream)
	}
	return total
}

var noProfile Profile

func (q *Queue) profile() *Profile {
	if q.Profile == nil {
		return &noProfile
	}
	return q.Profile
}

func (p *Profile) addSink(path feedback.Path, mode feedback.Mode, stagesInFlow int) {
	s := sink{cost: path.Cost}
	var service time.Duration
	for i, stage := range path.Stages {
		here := stage.Server == path.Stages[0].Server
		if !here && mode == feedback.None {
			continue
		}
		service += stage.Service
		workers := max(stage.Workers, 1)
		if i == 0 {
			p.spacing = p.service / time.Duration(workers)
			stage.Link = 0 // already behind the message
		}
		if len(s.visits) == 0 || stage.Server != path.Stages[i-1].Server {
			s.visits = append(s.visits, visit{})
		}
		v := &s.visits[len(s.visits)-1]
		v.service += stage.Service
		if stage.Rate > 0 {
			v.load += stage.Rate * stage.Service.Seconds() / float64(workers)
		}
		if mode == feedback.Queueing {
			s.links += stage.Link
		}
		if here {
			stage.Service = 0
		}
		if len(s.visits) == 1 {
			stage.Wait = 0 // later stages run first
		}
		s.downstream += mode.Delay(stage)
	}
	if len(s.visits) == 0 {
		s.visits = []visit{{}}
	}
	s.flowVisits = max(stagesInFlow, len(s.visits))
	p.sinks = append(p.sinks, s)

	slope, straight := straightLine(s.cost)
	p.linear = p.linear && straight
	p.linearSlope += slope
	if knee, ok := s.cost.Knee(); ok {
		if !p.hasKnee {
			p.knee, p.laxity, p.hasKnee = knee, knee-service, true
		}
		p.knee, p.laxity = min(p.knee, knee), min(p.laxity, knee-service)
		p.steepest = append(p.steepest, knee-s.downstream)
	}
}

// serviceHere adds up the service of the stages on the first stage's server.
// Stages above a split appear in several paths, and count once.
func serviceHere(r feedback.Report) time.Duration {
	var total time.Duration
	for i, path := range r.Paths {
		shared := 0
		for _, earlier := range r.Paths[:i] {
			shared = max(shared, sharedStages(path.Stages, earlier.Stages))
		}
		for _, stage := range path.Stages[shared:] {
			if stage.Server == path.Stages[0].Server {
				total += stage.Service
			}
		}
	}
	return total
}

// sharedStages counts the stages that two paths start with. Their sinks differ,
// even if their estimates are the same.
func sharedStages(a, b []feedback.Stage) int {
	n := 0
	for n < min(len(a), len(b))-1 && a[n] == b[n] {
		n++
	}
	return n
}

// straightLine returns the slope of cost, if that is the same at every delay.
func straightLine(cost qos.Func) (float64, bool) {
	if _, hasKnee := cost.Knee(); hasKnee {
		return 0, false
	}
	slope := cost.Slope(time.Second)
	bends := func(delay time.Duration) bool { return math.Abs(cost.Slope(delay)-slope) > 1e-6*slope }
	delays := []time.Duration{0, time.Millisecond, 30 * time.Millisecond, 30 * time.Second, time.Hour, 1000 * time.Hour}
	// A curve that has levelled off before the first of them shows only in its rise.
	flatAfterAll := slope == 0 && cost.Cost(longest) > cost.Cost(0)
	return slope, !flatAfterAll && !slices.ContainsFunc(delays, bends)
}
