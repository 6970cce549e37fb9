package smbs

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/actord/actord/internal/model/waterfill"
)

// A replay runs a workload through the network under fixed shares, with fluid
// sharing, until every queue is empty. It does nothing else, since a search
// needs a thousand of them.
type replay struct {
	*network
	weights []float64
	deliver func(stage int, delay, count float64)
	now     float64

	queues []queue // by stage
	usable []int   // by tenant: the workers its messages could use
	pools  []pool  // by server
	linked []int   // the stages that have a link delay
	// due holds when each server next finishes a message, then when each link next hands one over.
	due agenda

	divisions, runners int // the times that a server was shared out, and among how many messages in all
}

type message struct {
	born float64
	left float64 // seconds of service; on a link, the time at which it comes off
}

type queue struct {
	waiting, onLink      fifo
	slot                 int // of its link, in due
	random               *rand.Rand
	lump, service, shape float64
}

type pool struct {
	updated float64
	active  []int // tenants with work
	claims  []waterfill.Claim
	running []runner
	first   int // which runner finishes first
}

type runner struct {
	stage, place int
	speed        float64
}

// replay calls deliver with each delay at a sink, and the number of messages that had it.
func (n *network) replay(ctx context.Context, w *workload, weights []float64, deliver func(stage int, delay, count float64)) error {
	return n.newReplay(w, weights, deliver).run(ctx, w.arrivals)
}

// crowd is how many messages run side by side on a server, on average, under
// equal shares. Each step of a replay takes time in proportion.
func (n *network) crowd(ctx context.Context, t Trial) (float64, error) {
	w := newWorkload(n, t)
	r := n.newReplay(w, n.weights(nil), func(int, float64, float64) {})
	err := r.run(ctx, w.arrivals)
	return float64(r.runners) / float64(max(r.divisions, 1)), err
}

func (n *network) newReplay(w *workload, weights []float64, deliver func(stage int, delay, count float64)) *replay {
	r := &replay{
		network: n, weights: weights, deliver: deliver,
		usable: make([]int, len(n.tenants)), pools: make([]pool, len(n.servers)), queues: make([]queue, 0, len(n.stages)),
	}
	for i, s := range n.stages {
		lump := w.lump[s.flow]
		q := queue{random: newRandom(w.seed, uint64(i)<<1|1), lump: lump, service: s.service * lump, shape: s.shape * lump}
		if s.link > 0 {
			q.slot, r.linked = len(n.servers)+len(r.linked), append(r.linked, i)
		}
		r.queues = append(r.queues, q)
	}
	r.due = newAgenda(len(n.servers) + len(r.linked))
	return r
}

func (r *replay) run(ctx context.Context, arrivals []arrival) error {
	for step := 0; ; step++ {
		if step%2048 == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			runtime.Gosched() // on a live node, a worker would otherwise wait 10 ms for this core
		}
		slot, at := r.due.soonest()
		switch r.now = at; {
		case len(arrivals) > 0 && arrivals[0].at <= r.now:
			r.now = arrivals[0].at
			for range arrivals[0].count {
				r.send(r.sources[arrivals[0].source].Next, r.now)
			}
			arrivals = arrivals[1:]
		case math.IsInf(r.now, 1):
			return nil
		case slot < len(r.pools):
			r.finish(slot)
		default:
			r.handOver(r.linked[slot-len(r.pools)])
		}
	}
}

func (r *replay) send(stages []int, born float64) {
	for _, i := range stages {
		if link := r.stages[i].link; link > 0 {
			q := &r.queues[i]
			q.onLink.push(message{born, r.now + link})
			r.due.set(q.slot, q.onLink.at(0).left)
		} else {
			r.enqueue(i, born)
		}
	}
}

func (r *replay) handOver(stage int) {
	q := &r.queues[stage]
	r.enqueue(stage, q.onLink.remove(0).born)
	next := math.Inf(1)
	if q.onLink.len() > 0 {
		next = q.onLink.at(0).left
	}
	r.due.set(q.slot, next)
}

func (r *replay) enqueue(stage int, born float64) {
	s, q := &r.stages[stage], &r.queues[stage]
	q.waiting.push(message{born, q.service * gamma(q.random, q.shape)})
	if q.waiting.len() > s.replicas {
		return // it cannot run yet, so nothing changes
	}
	server := r.tenants[s.tenant].server
	p := &r.pools[server]
	r.advance(p)
	if r.usable[s.tenant]++; r.usable[s.tenant] == 1 {
		p.active = append(p.active, s.tenant)
	}
	r.divide(server)
}

func (r *replay) finish(server int) {
	p := &r.pools[server]
	r.advance(p)
	done := p.running[p.first]
	s, q := &r.stages[done.stage], &r.queues[done.stage]
	born := q.waiting.remove(done.place).born
	if q.waiting.len() < s.replicas {
		if r.usable[s.tenant]--; r.usable[s.tenant] == 0 {
			last := len(p.active) - 1
			p.active[slices.Index(p.active, s.tenant)] = p.active[last]
			p.active = p.active[:last]
		}
	}
	r.divide(server)

	if len(s.next) == 0 {
		r.deliver(done.stage, r.now-born, q.lump*s.selectivity)
		return
	}
	out := int(s.selectivity)
	if part := s.selectivity - float64(out); part > 0 && q.random.Float64() < part {
		out++
	}
	for range out {
		r.send(s.next, born)
	}
}

// advance credits the running messages with their service up to now.
func (r *replay) advance(p *pool) {
	for _, run := range p.running {
		r.queues[run.stage].waiting.at(run.place).left -= (r.now - p.updated) * run.speed
	}
	p.updated = r.now
}

// divide shares a server out afresh. Within a flow, later stages and then older messages come first.
func (r *replay) divide(server int) {
	p := &r.pools[server]
	p.claims, p.running = p.claims[:0], p.running[:0]
	shares := 0.0
	for _, t := range p.active {
		shares += r.weights[t]
	}
	workers := r.servers[server].workers
	if workers > 1 { // on one worker no flow can be given more than it can use
		for _, t := range p.active {
			p.claims = append(p.claims, waterfill.Claim{Share: r.weights[t], Limit: float64(r.usable[t])})
		}
		waterfill.Divide(float64(workers), p.claims)
	}
	soonest := math.Inf(1)
	for at, t := range p.active {
		got := r.weights[t] / shares
		if workers > 1 {
			got = p.claims[at].Got
		}
		for _, stage := range r.tenants[t].stages {
			waiting := &r.queues[stage].waiting
			for place := 0; got > 0 && place < waiting.len() && place < r.stages[stage].replicas; place++ {
				speed := got
				if speed > 1 {
					speed = 1
				}
				got -= speed
				if needs := waiting.at(place).left / speed; needs < soonest {
					soonest, p.first = needs, len(p.running)
				}
				p.running = append(p.running, runner{stage, place, speed})
			}
		}
	}
	r.due.set(server, r.now+max(soonest, 0))
	r.divisions++
	r.runners += len(p.running)
}
