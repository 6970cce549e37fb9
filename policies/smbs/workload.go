package smbs

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// rareVisits is how many visits a trial tries to give its rarest flow.
	rareVisits = 100
	// A lump's messages span at most this part of the way to their cost's knee.
	lumpSpan = 0.1
)

// A workload is one random sample of a network's arrivals. Every candidate in a
// trial meets the same one, so that their differences stand out from its luck.
//
// Beside a flow of a million messages a second, a sample would be over before
// a flow of ten a second had sent any. So the busiest flows may be lumped: one
// sampled message stands for several in a row, with the sum of their work.
type workload struct {
	seed     uint64
	arrivals []arrival // by time
	lump     []float64 // by flow: the messages that one stands for
}

type arrival struct {
	at            float64
	source, count int32
}

func newWorkload(n *network, t Trial) *workload {
	w := &workload{seed: t.Seed}
	var span float64
	span, w.lump = n.plan(float64(max(t.Visits, 1)))
	if math.IsInf(span, 1) {
		return w // nothing ever arrives
	}
	// Phases are sampled in whole cycles, sped up if even one is too long.
	cycle, speed := 0.0, 1.0
	for _, s := range n.sources {
		cycle = max(cycle, s.cycle())
	}
	if cycle > span {
		speed = cycle / span
	} else if cycle > 0 {
		span = cycle * math.Round(span/cycle)
	}
	for i, s := range n.sources {
		w.emit(i, s, span, speed, max(t.Visits, 1))
	}
	slices.SortFunc(w.arrivals, func(a, b arrival) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.source, b.source)
	})
	return w
}

// plan picks the seconds that a sample of so many visits spans, and each flow's lump.
func (n *network) plan(visits float64) (span float64, lump []float64) {
	rates := make([]float64, len(n.flows)) // visits a second
	largest := slices.Repeat([]float64{math.Inf(1)}, len(n.flows))
	born := make([]float64, len(n.flows))
	for _, s := range n.sources {
		born[s.flow] += s.meanRate()
	}
	for _, s := range n.stages {
		rates[s.flow] += s.rate
		if knee, ok := s.cost.Knee(); ok && len(s.next) == 0 {
			largest[s.flow] = min(largest[s.flow], max(1, math.Floor(lumpSpan*knee.Seconds()*born[s.flow])))
		}
	}
	rarest := math.Inf(1)
	for _, rate := range rates {
		if rate > 0 {
			rarest = min(rarest, rate)
		}
	}
	lump = slices.Repeat([]float64{1}, len(n.flows))
	for ceiling := slices.Max(rates); ; ceiling /= 2 {
		sampled := 0.0
		for i, rate := range rates {
			if rate > ceiling {
				lump[i] = min(math.Ceil(rate/ceiling), largest[i])
			}
			sampled += rate / lump[i]
		}
		if span = visits / sampled; span*rarest >= rareVisits || ceiling < 8*rarest {
			return span, lump
		}
	}
}

func (w *workload) emit(index int, s source, span, speed float64, visits int) {
	random := newRandom(w.seed, uint64(index)<<1)
	lump := w.lump[s.flow]
	// A lump takes in whole batches, or a batch splits into whole lumps. No batch may swamp the sample.
	count := min(max(1, math.Round(float64(s.Batch)/lump)), max(1, float64(visits/8)))
	rate, shape := s.Rate/(lump*count), max(1, lump/float64(s.Batch))
	if s.Regular {
		shape = math.Inf(1)
	}
	// due is the time until the next arrival, in mean gaps. The sample starts at a random point
	// of a gap, and more likely of a long one; any other start would bias a sparse source's rate.
	due := random.Float64() * gamma(random, shape+1) * (1 + 1/shape)
	pass := func(from, to, rate float64) {
		for rate > 0 && from+due/rate < to {
			from += due / rate
			w.arrivals = append(w.arrivals, arrival{from, int32(index), int32(count)})
			due = gamma(random, shape)
		}
		due = max(0, due-(to-from)*rate)
	}
	// Phases that change far faster than messages come amount to their mean.
	if len(s.Phases) == 0 || span*speed/s.cycle()*float64(len(s.Phases)) > 16*float64(visits) {
		pass(0, span, s.meanRate()/(lump*count))
		return
	}
	for from, i := 0.0, 0; from < span; i = (i + 1) % len(s.Phases) {
		to := min(span, from+s.Phases[i].For.Seconds()/speed)
		pass(from, to, rate*s.Phases[i].Factor)
		from = to
	}
}

func newRandom(seed, stream uint64) *rand.Rand {
	const odd = 0x9e3779b97f4a7c15 // spreads neighbouring seeds apart
	return rand.New(rand.NewPCG((seed+1)*odd, (stream+1)*odd))
}

// gamma draws from the gamma distribution of mean 1.
func gamma(random *rand.Rand, shape float64) float64 {
	switch {
	case shape == 1:
		return random.ExpFloat64()
	case shape > 1e6:
		return 1
	}
	return distuv.Gamma{Alpha: shape, Beta: shape, Src: random}.Rand()
}
