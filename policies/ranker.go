package policies

import (
	"math"
	"time"
)

// On a live node:
//   - Noise. lookahead, dqc and dqc-nr count a service below 1 µs as 1 µs. So that equal flows share a server
//     although their measured services differ, a linear cost's index gains 4.4% each time that its queue's part
//     of a worker halves, up to 48%. A flow that is 2% quicker then gets 1.4 times the turns, not all of them.
//     For an exact split, use sharing.
//   - Cached indexes. A queue is ranked when it becomes able to run, and again each 1 ms that it waits.
//     Refreshing is paced: with more than 500 short or 100 long queues waiting, or 33 whose ranks hardly change
//     with time, indexes grow older in proportion and decisions do not grow slower.
//   - Long queues. A queue of more than 8 messages is sampled (in the simulator, more than 128). In an
//     unordered one, lookahead and dqc search for the best age, which is exact when births are in order,
//     and edf and lls compare only that many messages.

// Ranked queues wait in one of three lines for their indexes to be recomputed,
// so that thousands of long or steady queues do not delay a short, urgent one.
const (
	shortLine = iota
	longLine
	steadyLine

	longQueue = 8 // messages
)

// gaps gives each line's least time between two recomputations, which keeps its
// work to a tenth of a core or less, however many queues it has.
var gaps = [...]time.Duration{
	shortLine:  2 * time.Microsecond,
	longLine:   10 * time.Microsecond,
	steadyLine: 30 * time.Microsecond,
}

// A rule is the part of an index policy that values one queue.
type rule interface {
	// choose returns q's rank and the position of the message that earns it.
	choose(q *Queue, now time.Duration) (rank, int)
	// steady reports that q's rank hardly changes with time.
	steady(q *Queue) bool
}

// indexPolicy runs the queue that its rule ranks first.
type indexPolicy struct {
	name    string
	newRule func(Server) rule
}

func (p *indexPolicy) Name() string { return p.name }

func (p *indexPolicy) NewPicker(s Server) Picker {
	r := &ranker{rule: p.newRule(s), staleness: s.Staleness}
	for i := range r.busyUntil {
		r.busyUntil[i] = math.MinInt64 // times may be negative
	}
	return r
}

// rankState is what a ranker and its rule keep in each queue.
type rankState struct {
	link    link
	expires time.Duration
	held    bool // Holding has been seen, most recently at heldAt
	heldAt  time.Duration
}

// A ranker is the picker of every index policy. An added queue stays unranked
// until a pick has to compare it. Where indexes may be stale it then enters the
// heap, and one of the lines, which are in order of expiry.
type ranker struct {
	rule      rule
	staleness time.Duration

	added     int
	unranked  line
	ranked    heap[Queue]
	expiring  [len(gaps)]line
	busyUntil [len(gaps)]time.Duration
}

func (r *ranker) Add(q *Queue, now time.Duration) {
	q.added = true
	q.noteHolding(now)
	r.added++
	r.unranked.join(&q.ranking.link, q)
}

func (r *ranker) Remove(q *Queue) {
	if !q.added {
		return
	}
	q.added = false
	r.added--
	if q.ranking.link.line != &r.unranked {
		r.ranked.remove(q.slot)
	}
	q.ranking.link.leave()
}

func (r *ranker) Charge(*Queue, time.Duration, time.Duration) {}

func (r *ranker) Pick(now time.Duration) (*Queue, int) {
	const unknown = -1
	var q *Queue
	position := unknown
	switch {
	case r.added == 1 && r.unranked.first != nil:
		q = r.unranked.first.queue
	case r.added == 1:
		q = r.ranked[0].item
	case r.staleness <= 0:
		q, position = r.scan(now)
	default:
		r.refresh(now)
		q = r.ranked[0].item
	}
	if r.added > 1 {
		if later := deepest(q); later != q {
			q, position = later, unknown
		}
	}
	r.Remove(q)
	q.noteHolding(now)
	if !q.Unordered {
		return q, 0
	}
	if position == unknown {
		_, position = r.rule.choose(q, now)
	}
	return q, position
}

func (r *ranker) scan(now time.Duration) (best *Queue, position int) {
	var first rank
	for k := r.unranked.first; k != nil; k = k.next {
		if rank, i := r.rule.choose(k.queue, now); best == nil || rank.before(first) {
			best, position, first = k.queue, i, rank
		}
	}
	return best, position
}

// refresh recomputes expired indexes, oldest first, and ranks the new queues.
func (r *ranker) refresh(now time.Duration) {
	for i := range r.expiring {
		for l := &r.expiring[i]; l.first != nil; {
			q := l.first.queue
			due := max(q.ranking.expires, r.busyUntil[i])
			if due > now {
				break
			}
			r.busyUntil[i] = due + gaps[i]
			r.ranked.rerank(q.slot, r.evaluate(q, now))
		}
	}
	for r.unranked.first != nil {
		q := r.unranked.first.queue
		r.ranked.push(q, &q.slot, r.evaluate(q, now))
	}
}

// evaluate returns q's rank, and moves q to the back of the line it expires in.
func (r *ranker) evaluate(q *Queue, now time.Duration) rank {
	i := shortLine
	if r.rule.steady(q) {
		i = steadyLine
	} else if q.Messages.Len() > longQueue {
		i = longLine
	}
	q.ranking.link.leave()
	r.expiring[i].join(&q.ranking.link, q)
	q.ranking.expires = now + r.staleness
	rank, _ := r.rule.choose(q, now)
	return rank
}

func (q *Queue) noteHolding(now time.Duration) {
	if q.Holding {
		q.ranking.held, q.ranking.heldAt = true, now
	}
}
