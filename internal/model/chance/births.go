package chance

import (
	"iter"
	"slices"
	"time"
)

// Phase is a sim.Phase.
type Phase = struct {
	For    time.Duration
	Factor float64
}

// Burst is a sim.Burst.
type Burst = struct {
	At, For time.Duration
	Factor  float64
}

// Arrivals is a resolved sim.Arrivals, which this package is below and cannot name.
type Arrivals[P ~Phase, B ~Burst] = struct {
	Every   time.Duration
	Regular bool
	Batch   int
	Phases  []P
	Bursts  []B
}

// Births steps through the arrivals of one flow.
type Births struct {
	At     time.Duration // the next batch
	Factor float64       // on the rate, from At
	Dice   Dice          // gives each message its id

	arrivals  Arrivals[Phase, Burst]
	phaseEnds []time.Duration // within a cycle
	cycleWork float64         // the factor, integrated over a cycle
	excess    float64         // what rounding took off At
	until     time.Duration   // when the factor may change
}

// NewBirths starts at the first batch of the flow of that name.
func NewBirths[P ~Phase, B ~Burst](flow string, a Arrivals[P, B], seed uint64) *Births {
	seeder := Dice(seed)
	b := &Births{Dice: Dice(seeder.Next() ^ salt(flow)), arrivals: Arrivals[Phase, Burst]{Every: a.Every, Regular: a.Regular, Batch: a.Batch}}
	for _, burst := range a.Bursts {
		b.arrivals.Bursts = append(b.arrivals.Bursts, Burst(burst))
	}
	var end time.Duration
	for _, given := range a.Phases {
		phase := Phase(given)
		end += phase.For
		b.arrivals.Phases, b.phaseEnds = append(b.arrivals.Phases, phase), append(b.phaseEnds, end)
		b.cycleWork += float64(phase.For) * phase.Factor
	}
	if b.arrivals.Regular {
		b.skip(0)
	} else {
		b.Advance()
	}
	return b
}

// All yields the time of birth and the id of each message to come.
func (b *Births) All() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for ; b.At < EndOfTime; b.Advance() {
			for range b.arrivals.Batch {
				if !yield(b.At, b.Dice.Next()) {
					return
				}
			}
		}
	}
}

// Advance moves on to the next batch.
func (b *Births) Advance() {
	gap := float64(b.arrivals.Every) * float64(b.arrivals.Batch)
	if !b.arrivals.Regular {
		gap *= b.Dice.exponential()
	}
	b.skip(gap)
}

// skip moves on by what would be gap nanoseconds at a factor of 1.
func (b *Births) skip(gap float64) {
	for b.At < EndOfTime {
		if b.At >= b.until {
			gap -= b.skipCycles(gap)
			b.Factor, b.until = b.FactorAt(b.At)
		}
		room := (float64(b.until-b.At) - b.excess) * b.Factor
		// An arrival that rounds to the boundary belongs to what follows it.
		if gap < room-0.5*b.Factor {
			exact := gap/b.Factor + b.excess
			step := Duration(exact)
			b.At, b.excess = b.At+step, exact-float64(step)
			return
		}
		gap = max(gap-room, 0)
		b.At, b.excess = b.until, 0
	}
}

// skipCycles passes over whole cycles of phases at once, since they may be far
// shorter than a gap. It returns how much of the gap they took.
func (b *Births) skipCycles(gap float64) float64 {
	if len(b.arrivals.Phases) == 0 {
		return 0
	}
	cycle := b.phaseEnds[len(b.phaseEnds)-1]
	factor, until := b.burstAt(b.At)
	cycles := (until - b.At) / cycle
	if factor > 0 {
		cycles = time.Duration(min(float64(cycles), gap/(b.cycleWork*factor)))
	}
	b.At += cycles * cycle
	return min(gap, float64(cycles)*b.cycleWork*factor)
}

// FactorAt returns what multiplies the rate at t, and until when.
func (b *Births) FactorAt(t time.Duration) (float64, time.Duration) {
	factor, until := b.burstAt(t)
	if len(b.arrivals.Phases) > 0 {
		offset := t % b.phaseEnds[len(b.phaseEnds)-1]
		i, _ := slices.BinarySearch(b.phaseEnds, offset+1)
		factor *= b.arrivals.Phases[i].Factor
		until = min(until, t-offset+b.phaseEnds[i])
	}
	return factor, until
}

func (b *Births) burstAt(t time.Duration) (factor float64, until time.Duration) {
	factor, until = 1, EndOfTime
	for _, burst := range b.arrivals.Bursts {
		if end := burst.At + burst.For; t < burst.At {
			until = min(until, burst.At)
		} else if t < end {
			factor, until = min(factor*burst.Factor, MaxFactor), min(until, end)
		}
	}
	return factor, until
}
