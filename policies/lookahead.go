package policies

import "time"

// Lookahead is the default policy. It is [DQC] on the slope that a message's
// cost is expected to have by the time it is delivered, so it sees a deadline
// coming, and gives up on a message that can no longer be saved.
//
// An ordered queue is worth the best average over a prefix of its messages,
// since late ones hold up those behind them.
func Lookahead() Policy { return lookahead }

var lookahead = costPolicy("lookahead", func(e *effort, q *Queue, now time.Duration) (float64, int) {
	p := q.profile()
	o := p.outlook.Load()
	if o == nil {
		o = newOutlook(p.sinks, nil)
		p.outlook.Store(o)
	}
	if q.Unordered {
		return e.bestMessage(q.Messages, now, o.slope, o.peaks)
	}
	return e.bestPrefix(q.Messages, now, o), 0
})

// An outlook is the expected slope at delivery, over all of a queue's sinks.
type outlook struct {
	views []view
	peaks []time.Duration // the ages at which each sink's slope is highest
	// risesUntil is an age below which an older message is never worth less.
	risesUntil time.Duration
}

// A view is one sink's table, and the link delay that is added to ages.
type view struct {
	*table
	links time.Duration
}

// newOutlook takes from previous, which may be nil, the tables that still fit.
func newOutlook(sinks []sink, previous *outlook) *outlook {
	o := &outlook{views: make([]view, len(sinks)), risesUntil: longest}
	for i, s := range sinks {
		var t *table
		if means := delayMeans(s); previous != nil && i < len(previous.views) && previous.views[i].fits(s.cost, means) {
			t = previous.views[i].table
		} else if i > 0 && o.views[i-1].fits(s.cost, means) {
			t = o.views[i-1].table
		} else {
			t = newTable(s.cost, means)
		}
		o.views[i] = view{t, s.links}
		o.peaks = append(o.peaks, t.peak-s.links)
		o.risesUntil = min(o.risesUntil, t.risesUntil-s.links)
	}
	return o
}

// delayMeans models the time a message has yet to take as one exponential delay
// for each server that it visits, and returns their means in nanoseconds.
func delayMeans(s sink) []float64 {
	const (
		caution     = 1.5 // on the mean stay in an M/M/1 queue of the flow alone
		highestLoad = 0.9
		// Together the delays span at least this part of the knee. Otherwise
		// a quick flow would be ignored until one slow message could make it late.
		partOfKnee = 0.25
	)
	knee, _ := s.cost.Knee()
	least := max(partOfKnee*float64(knee)/float64(s.flowVisits), float64(time.Microsecond))
	means := make([]float64, len(s.visits))
	for i, v := range s.visits {
		means[i] = max(caution*float64(v.service)/(1-min(v.load, highestLoad)), least)
	}
	return means
}

func (o *outlook) slope(age time.Duration) float64 {
	total := 0.0
	for _, v := range o.views {
		total += v.slope(age + v.links)
	}
	return total
}

func (o *outlook) meanSlope(from, to time.Duration) float64 {
	total := 0.0
	for _, v := range o.views {
		total += v.meanSlope(from+v.links, to+v.links)
	}
	return total
}

// bestPrefix returns the highest average slope over a prefix of the messages.
//
// It takes the first few one by one, and the rest in blocks that grow
// geometrically. Ages within a block are taken as evenly spread, which misses no
// narrow peak as sampling would. It stops where younger means worth less.
func (e *effort) bestPrefix(messages Messages, now time.Duration, o *outlook) float64 {
	age := messages.At(0).Age(now)
	total := o.slope(age)
	best, last := total, total
	for taken, n := 1, messages.Len(); taken < n && (age > o.risesUntil || last > best); {
		block := min(max(4*taken/e.samples, 1), n-taken)
		taken += block
		previous := age
		age = messages.At(taken - 1).Age(now)
		if block == 1 {
			last = o.slope(age)
		} else {
			last = o.meanSlope(age, previous-(previous-age)/time.Duration(block))
		}
		total += last * float64(block)
		best = max(best, total/float64(taken))
	}
	return best
}
