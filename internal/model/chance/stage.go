package chance

import (
	"math"
	"slices"
	"time"
)

// rareChance, (1 − √(3/5)) / 2, gives the hyperexponential its variance of 4.
const rareChance = 0.1127016653792583

// The distributions of service times, in the order of package sim's.
const (
	exponential = iota
	constant
	erlang
	hyperexponential
)

// Stage is what a stage does to the messages that reach it.
type Stage struct {
	salt         uint64
	mean         float64 // nanoseconds of service
	distribution int
	selectivity  float64
	times, below []float64 // if measured: each time, and the part of all that are it or come before it
}

// NewStage takes the fields of a resolved sim.Stage.
func NewStage(name string, service time.Duration, distribution int, selectivity float64) Stage {
	return Stage{salt: salt(name), mean: float64(service), distribution: distribution, selectivity: selectivity}
}

// Measurement is a sim.Measurement.
type Measurement = struct {
	Service time.Duration
	Count   int64
}

// Measured returns a stage that draws from these times, scaled to its mean, if there are any.
func Measured[M ~Measurement](s Stage, measured []M) Stage {
	var count, work float64
	for _, given := range measured {
		m := Measurement(given)
		count, work = count+float64(m.Count), work+float64(m.Count)*float64(m.Service)
		s.times, s.below = append(s.times, float64(m.Service)), append(s.below, count)
	}
	for i := range s.times {
		s.times[i], s.below[i] = s.times[i]*s.mean*count/work, s.below[i]/count
	}
	return s
}

// Takes draws whether a stage that gets a part of the messages gets this one.
func (s *Stage) Takes(id uint64, part float64) bool {
	d := Dice(id ^ s.salt ^ 0x5bd1e995)
	return part >= 1 || d.uniform() < part
}

// Key draws a message's key, given the part that have the hot one, which is 0.
func Key(id uint64, hot float64) uint64 {
	const keys = 1 << 16
	if d := Dice(id ^ salt("key")); d.uniform() >= hot {
		return d.Next() % keys
	}
	return 0
}

// Service returns how long the message of this id takes, and the dice for its outputs.
func (s *Stage) Service(id uint64) (time.Duration, Dice) {
	d := Dice(id ^ s.salt)
	service := Duration(s.nanoseconds(&d))
	return service, d
}

func (s *Stage) nanoseconds(d *Dice) float64 {
	if s.times != nil {
		i, _ := slices.BinarySearch(s.below, d.uniform())
		return s.times[i]
	}
	mean := s.mean
	switch s.distribution {
	case constant:
		return mean
	case erlang:
		return -mean / 4 * math.Log(d.uniform()*d.uniform()*d.uniform()*d.uniform())
	case hyperexponential:
		if d.uniform() < rareChance {
			return mean / (2 * rareChance) * d.exponential()
		}
		return mean / (2 * (1 - rareChance)) * d.exponential()
	}
	return mean * d.exponential()
}

// Outputs draws how many messages leave: the selectivity, rounded up or down.
// Their ids are the next numbers of d.
func (s *Stage) Outputs(d *Dice) int {
	whole := int(s.selectivity)
	if part := s.selectivity - float64(whole); part > 0 && d.uniform() < part {
		whole++
	}
	return whole
}

// Fails draws whether an attempt, counted from 0, fails. The dice are those that Service gave.
func Fails(d Dice, attempt int, chance float64) bool {
	d ^= Dice(salt("attempt") + uint64(attempt))
	return chance > 0 && d.uniform() < chance
}

// Backoff draws the pause after an attempt, as a live stage does. With no limit it does not grow.
func Backoff(d Dice, attempt int, first, limit time.Duration) time.Duration {
	if d ^= Dice(salt("backoff") + uint64(attempt)); limit == 0 {
		return first
	}
	return Duration(min(float64(first)*math.Exp2(float64(attempt)), float64(limit)) * (1 + d.uniform()) / 2)
}
