package policies

import (
	"math"
	"time"
)

// FIFO runs the message that has been queued longest on the server.
func FIFO() Policy { return &indexPolicy{"fifo", func(Server) rule { return fifoRule{} }} }

// EDF (earliest deadline first) runs the message whose birth plus its cost's
// knee comes first. Flows with no knee come last, oldest message first.
func EDF() Policy {
	return &indexPolicy{"edf", func(s Server) rule { return dueRule{effort: effortFor(s)} }}
}

// LLS (least laxity scheduling) is [EDF] with each deadline brought forward by
// the service that the message still needs, here and downstream.
func LLS() Policy {
	return &indexPolicy{"lls", func(s Server) rule { return dueRule{effort: effortFor(s), lessService: true} }}
}

// ByIndex makes a policy that runs the head of the queue with the highest
// index. NaN counts as the lowest.
//
// The function runs while the server is locked, and on several servers at once:
// it must be quick, safe for concurrent use, and must not panic. Its results are
// kept for the server's Staleness, and it is not called when only one queue
// can run.
func ByIndex(name string, index func(q *Queue, now time.Duration) float64) Policy {
	return &indexPolicy{name, func(Server) rule { return funcRule(index) }}
}

type fifoRule struct{}

func (fifoRule) steady(*Queue) bool { return true }

func (fifoRule) choose(q *Queue, _ time.Duration) (rank, int) {
	return rank{since: q.headArrived()}, 0
}

type dueRule struct {
	effort
	lessService bool
}

func (dueRule) steady(q *Queue) bool { return !q.Unordered && len(q.profile().sinks) > 0 }

func (r dueRule) choose(q *Queue, _ time.Duration) (rank, int) {
	oldest, position := q.Messages.At(0), 0
	if q.Unordered {
		for i := range min(q.Messages.Len(), r.scanned) {
			if m := q.Messages.At(i); m.Born < oldest.Born {
				oldest, position = m, i
			}
		}
	}
	p := q.profile()
	if !p.hasKnee {
		return rank{math.Inf(-1), oldest.Born}, position
	}
	allowed := p.knee
	if r.lessService {
		allowed = p.laxity
	}
	return rank{-float64(oldest.Born) - float64(allowed), oldest.Arrived}, position
}

type funcRule func(*Queue, time.Duration) float64

func (funcRule) steady(*Queue) bool { return false }

func (f funcRule) choose(q *Queue, now time.Duration) (rank, int) {
	q.Profile = q.profile() // the function need not check for nil
	index := f(q, now)
	if math.IsNaN(index) {
		index = math.Inf(-1)
	}
	return rank{index, q.headArrived()}, 0
}
