package sim

import (
	"hash/fnv"
	"iter"
	"math"
	"time"
)

// dice is a SplitMix64 generator. It is one word, so each message can seed its
// own, and what befalls a message does not depend on the order of service.
type dice uint64

func (d *dice) next() uint64 {
	*d += 0x9e3779b97f4a7c15
	z := uint64(*d)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// uniform is never 0 or 1.
func (d *dice) uniform() float64 { return (float64(d.next()>>12) + 0.5) / (1 << 52) }

func (d *dice) exponential() float64 { return -math.Log(d.uniform()) }

// salt separates the dice of flows and stages by name, so that adding one to a
// model leaves the others' messages as they were.
func salt(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// rareChance, (1 − √(3/5)) / 2, gives the hyperexponential its variance of 4.
const rareChance = 0.1127016653792583

// service draws a service time, in nanoseconds.
func (s *Stage) service(d *dice) float64 {
	mean := float64(s.Service)
	switch s.Distribution {
	case Constant:
		return mean
	case Erlang:
		return -mean / 4 * math.Log(d.uniform()*d.uniform()*d.uniform()*d.uniform())
	case Hyperexponential:
		if d.uniform() < rareChance {
			return mean / (2 * rareChance) * d.exponential()
		}
		return mean / (2 * (1 - rareChance)) * d.exponential()
	}
	return mean * d.exponential()
}

// outputs draws how many messages leave: the selectivity, rounded up or down.
func (s *Stage) outputs(d *dice) int {
	whole := int(s.Selectivity)
	if part := s.Selectivity - float64(whole); part > 0 && d.uniform() < part {
		whole++
	}
	return whole
}

// Serve returns what the simulator would do with the message of this id: how
// long it takes, and the ids of the messages that come of it. With
// [Flow.Births], it lets a real system be put to the very same load. The stage
// must come from a resolved model.
func (s Stage) Serve(id uint64) (service time.Duration, outputs iter.Seq[uint64]) {
	d := dice(id ^ salt(s.Name))
	service = duration(s.service(&d))
	return service, func(yield func(uint64) bool) {
		d := d
		for range s.outputs(&d) {
			if !yield(d.next()) {
				return
			}
		}
	}
}

// duration rounds nanoseconds, and keeps them small enough to add to the clock.
func duration(ns float64) time.Duration {
	if ns >= float64(endOfTime) {
		return endOfTime
	}
	return time.Duration(ns + 0.5)
}
