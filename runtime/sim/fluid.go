package sim

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/model/waterfill"
)

// A fluid server works for all its flows at once. They divide the workers by
// their shares, and no message gets more than one worker. Within a flow, later
// stages come first, and then older messages.
type fluid struct {
	*server
	static    bool
	allShares float64 // of idle flows too, if static
	active    []*tenancy
	running   []portion
	since     time.Duration // up to when running has been served
	timer     timer

	// These are kept only to spare allocations.
	finished []departure
	claims   []waterfill.Claim // by active tenancy
}

// A portion is the part of a worker that one message has.
type portion struct {
	stage    *stage
	position int
	speed    float64
}

type departure struct {
	stage   *stage
	message message
}

func newFluid(s *server) *fluid {
	f := &fluid{server: s, static: s.sim.config.Policy == StaticSharing()}
	f.timer.fire = f.complete
	return f
}

func (f *fluid) enqueued(st *stage) {
	tenancy := st.tenancy
	if tenancy.messages++; tenancy.messages == 1 {
		f.active = append(f.active, tenancy)
	}
	// A message that joins a long enough queue changes nobody's speed.
	if st.queue.size <= f.Workers {
		f.wake()
	}
}

// serve credits the running messages with the time since they were last credited.
func (f *fluid) serve() {
	elapsed := float64(f.sim.now - f.since)
	f.since = f.sim.now
	for _, p := range f.running {
		p.stage.queue.at(p.position).remaining -= p.speed * elapsed
	}
}

func (f *fluid) complete() {
	const roundoff = 1e-3 // nanoseconds
	f.serve()
	finished := f.finished[:0]
	for _, p := range slices.Backward(f.running) { // so that positions hold
		if m := p.stage.queue.at(p.position); m.remaining <= roundoff {
			finished = append(finished, departure{p.stage, *m})
			p.stage.queue.remove(p.position)
			if p.stage.tenancy.messages--; p.stage.tenancy.messages == 0 {
				i := slices.Index(f.active, p.stage.tenancy)
				f.active = slices.Delete(f.active, i, i+1)
			}
		}
	}
	f.running, f.finished = f.running[:0], finished
	for i := range slices.Backward(finished) {
		finished[i].stage.finish(&finished[i].message)
	}
	f.wake()
}

func (f *fluid) decide() {
	f.serve()
	f.running = f.running[:0]
	if len(f.active) == 0 {
		return
	}
	soonest := math.Inf(1)
	for i, claim := range f.divide() {
		left := claim.Got
		for _, st := range slices.Backward(f.active[i].stages) {
			for position := 0; position < st.queue.size && left > 0; position++ {
				speed := min(left, 1)
				left -= speed
				f.running = append(f.running, portion{st, position, speed})
				soonest = min(soonest, st.queue.at(position).remaining/speed)
			}
		}
	}
	f.sim.calendar.set(&f.timer, f.sim.now+chance.Duration(max(math.Ceil(soonest), 0)))
}

// divide works out how many workers each active tenancy gets.
func (f *fluid) divide() []waterfill.Claim {
	f.claims = f.claims[:0]
	var total float64
	for _, tenancy := range f.active {
		f.claims = append(f.claims, waterfill.Claim{Share: tenancy.view.Share, Limit: float64(tenancy.messages)})
		total += tenancy.view.Share
	}
	switch {
	case f.static:
		if f.allShares == 0 {
			f.allShares = f.totalShare()
		}
		total = f.allShares
	case f.Workers > 1:
		waterfill.Divide(float64(f.Workers), f.claims)
		return f.claims
	}
	for i := range f.claims {
		f.claims[i].Got = float64(f.Workers) * f.claims[i].Share / total
	}
	return f.claims
}
