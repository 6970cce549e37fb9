package sim

import (
	"iter"
	"slices"
	"time"
)

// Births returns the time of birth and the id of each of the flow's messages
// under a seed, without end. The flow must come from a resolved model.
func (f Flow) Births(seed uint64) iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for b := newBirths(&f, seed); b.at < endOfTime; b.advance() {
			for range b.Batch {
				if !yield(b.at, b.dice.next()) {
					return
				}
			}
		}
	}
}

// births steps through the arrivals of one flow.
type births struct {
	Arrivals
	dice      dice
	phaseEnds []time.Duration // within a cycle
	cycleWork float64         // the factor, integrated over a cycle

	at     time.Duration // the next batch
	excess float64       // what rounding took off at
	factor float64       // on the rate, from at
	until  time.Duration // when the factor may change
}

func newBirths(flow *Flow, seed uint64) *births {
	seeder := dice(seed)
	b := &births{Arrivals: flow.Arrivals, dice: dice(seeder.next() ^ salt(flow.Name))}
	var end time.Duration
	for _, phase := range b.Phases {
		end += phase.For
		b.phaseEnds = append(b.phaseEnds, end)
		b.cycleWork += float64(phase.For) * phase.Factor
	}
	if b.Regular {
		b.skip(0)
	} else {
		b.advance()
	}
	return b
}

func (b *births) advance() {
	gap := float64(b.Every) * float64(b.Batch)
	if !b.Regular {
		gap *= b.dice.exponential()
	}
	b.skip(gap)
}

// skip moves on by what would be gap nanoseconds at a factor of 1.
func (b *births) skip(gap float64) {
	for b.at < endOfTime {
		if b.at >= b.until {
			gap -= b.skipCycles(gap)
			b.factor, b.until = b.factorAt(b.at)
		}
		room := (float64(b.until-b.at) - b.excess) * b.factor
		// An arrival that rounds to the boundary belongs to what follows it.
		if gap < room-0.5*b.factor {
			exact := gap/b.factor + b.excess
			step := duration(exact)
			b.at, b.excess = b.at+step, exact-float64(step)
			return
		}
		gap = max(gap-room, 0)
		b.at, b.excess = b.until, 0
	}
}

// skipCycles passes over whole cycles of phases at once, since they may be far
// shorter than a gap. It returns how much of the gap they took.
func (b *births) skipCycles(gap float64) float64 {
	if len(b.Phases) == 0 {
		return 0
	}
	cycle := b.phaseEnds[len(b.phaseEnds)-1]
	factor, until := b.burstAt(b.at)
	cycles := (until - b.at) / cycle
	if factor > 0 {
		cycles = time.Duration(min(float64(cycles), gap/(b.cycleWork*factor)))
	}
	b.at += cycles * cycle
	return min(gap, float64(cycles)*b.cycleWork*factor)
}

// factorAt returns what multiplies the rate at t, and until when.
func (b *births) factorAt(t time.Duration) (float64, time.Duration) {
	factor, until := b.burstAt(t)
	if len(b.Phases) > 0 {
		offset := t % b.phaseEnds[len(b.phaseEnds)-1]
		i, _ := slices.BinarySearch(b.phaseEnds, offset+1)
		factor *= b.Phases[i].Factor
		until = min(until, t-offset+b.phaseEnds[i])
	}
	return factor, until
}

func (b *births) burstAt(t time.Duration) (factor float64, until time.Duration) {
	factor, until = 1, endOfTime
	for _, burst := range b.Bursts {
		if end := burst.At + burst.For; t < burst.At {
			until = min(until, burst.At)
		} else if t < end {
			factor, until = min(factor*burst.Factor, maxFactor), min(until, end)
		}
	}
	return factor, until
}
