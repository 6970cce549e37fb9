package policies

import "time"

// DQC (dynamic queue control) runs the message whose cost is rising fastest for
// each second of service it needs. It values an ordered queue as [DQCNR] does.
//
// It sees only the present slope, and so is blind to hard deadlines.
func DQC() Policy {
	return costPolicy("dqc", func(e *effort, q *Queue, now time.Duration) (float64, int) {
		if !q.Unordered {
			return e.queueSlope(q, now)
		}
		p := q.profile()
		return e.bestMessage(q.Messages, now, p.Slope, p.steepest)
	})
}

// DQCNR is [DQC] with no reordering. It runs only heads of queues, and values
// each by its own slope and by what its leaving does for the messages behind it.
func DQCNR() Policy { return costPolicy("dqc-nr", (*effort).queueSlope) }

// queueSlope is the fall in the queue's total slope if its head leaves and the
// others each move up one place. The head counts twice in that, at the start and
// at the end of its service, so half of it compares with one message's slope.
func (e *effort) queueSlope(q *Queue, now time.Duration) (float64, int) {
	p := q.profile()
	head := q.Messages.At(0).Age(now)
	total := p.Slope(head) + p.Slope(head+p.spacing)

	behind := q.Messages.Len() - 1
	strata := behind
	if behind >= e.scanned {
		strata = e.samples
	}
	for k := range strata {
		from, to := 1+k*behind/strata, 1+(k+1)*behind/strata
		i := (from + to - 1) / 2
		start := q.Messages.At(i).Age(now) + time.Duration(i)*p.spacing
		total += float64(to-from) * (p.Slope(start+p.spacing) - p.Slope(start))
	}
	return total / 2, 0
}
