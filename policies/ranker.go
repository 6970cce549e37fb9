package policies

import "time"

const (
	// rerankEvery caps the work of keeping indexes fresh: a pick may recompute
	// one index, and one more for each such interval since the last pick.
	rerankEvery = 2 * time.Microsecond
	// steadyFactor stretches the life of an index that time does not change.
	steadyFactor = 32
)

// A rule is the part of an index policy that values one queue.
type rule interface {
	// choose returns q's rank and the position of the message that earns it.
	choose(q *Queue, now time.Duration) (rank, int)
	// steady reports that q's rank changes only with its head and its Profile.
	steady(q *Queue) bool
}

// indexPolicy runs the queue that its rule ranks first.
type indexPolicy struct {
	name    string
	newRule func(Server) rule
}

func (p *indexPolicy) Name() string { return p.name }

func (p *indexPolicy) NewPicker(s Server) Picker {
	return &ranker{rule: p.newRule(s), staleness: s.Staleness}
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
// heap, and one of two lines that are in order of expiry.
type ranker struct {
	rule      rule
	staleness time.Duration

	added          int
	unranked       line
	ranked         heap[Queue]
	moving, steady line
	reranked       time.Duration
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
	if later := deepest(q); later != q {
		q, position = later, unknown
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
	budget := 1 + (now-r.reranked)/rerankEvery
	r.reranked = now
	for _, l := range [...]*line{&r.moving, &r.steady} {
		for n := budget; n > 0 && l.first != nil && l.first.queue.ranking.expires <= now; n-- {
			q := l.first.queue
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
	l, life := &r.moving, r.staleness
	if r.rule.steady(q) {
		l, life = &r.steady, steadyFactor*r.staleness
	}
	q.ranking.link.leave()
	l.join(&q.ranking.link, q)
	q.ranking.expires = now + life
	rank, _ := r.rule.choose(q, now)
	return rank
}

func (q *Queue) noteHolding(now time.Duration) {
	if q.Holding {
		q.ranking.held, q.ranking.heldAt = true, now
	}
}
