package policies

import "time"

// The index is the expected slope of cost at age + X, over the service still to come.
// X is the time that the message has yet to take: a sum of exponential delays, one for this server and
// one for each that follows. With S the flow's service there and ρ the load that the flow alone puts on it,
// each has the mean
//
//	max( 1.5 · S / (1 − min(ρ, 0.9)),  knee / (4 · servers in the flow) )
//
// The first term is a cautious queueing delay. The second makes a very quick flow urgent well before its
// knee, since one slow message of another flow could otherwise make it late. For a deadline the index
// rises as the deadline nears and is zero after it. For a linear cost it is dqc's.
//
// An ordered queue can only give up its head. It is worth the best average index over any prefix of its
// messages, so a late head is served when enough can be saved behind it.
//
// The expectation is a table for each queue and sink, built off the hot path from differences of cost, and
// rebuilt when a mean drifts by 10%. Its cells widen with age, so a look-up takes constant time at any
// scale. Past the knee the means grow with age, so that a second deadline in a Sum is seen in time too.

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
