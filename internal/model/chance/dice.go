// Package chance draws a modelled flow's arrivals, service times and outputs.
// The simulator and a scenario's live flows both use it, so that under one seed
// they meet the same messages.
package chance

import (
	"hash/fnv"
	"math"
	"time"
)

const (
	// EndOfTime leaves room to add to a clock without overflow.
	EndOfTime = 100 * 365 * 24 * time.Hour
	// MaxFactor is the most that a phase, or all bursts together, multiply a rate by.
	MaxFactor = 1_000_000
)

// Dice is a SplitMix64 generator. It is one word, so each message can seed its
// own, and what befalls a message does not depend on the order of service.
type Dice uint64

// Next returns a new number, which also serves as a message's id.
func (d *Dice) Next() uint64 {
	*d += 0x9e3779b97f4a7c15
	z := uint64(*d)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// uniform is never 0 or 1.
func (d *Dice) uniform() float64 { return (float64(d.Next()>>12) + 0.5) / (1 << 52) }

func (d *Dice) exponential() float64 { return -math.Log(d.uniform()) }

// salt separates the dice of flows and stages by name, so that adding one to a
// model leaves the others' messages as they were.
func salt(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// Duration rounds nanoseconds, and keeps them small enough to add to the clock.
func Duration(ns float64) time.Duration {
	if ns >= float64(EndOfTime) {
		return EndOfTime
	}
	return time.Duration(ns + 0.5)
}

// Choose draws what a message is, such as its "class", from among some that each have a part.
// It also returns where in that part the draw fell, from 0 up to 1.
func Choose[T any](id uint64, what string, among []T, part func(*T) float64) (int, float64) {
	d, total := Dice(id^salt(what)), 0.0
	for i := range among {
		total += part(&among[i])
	}
	i, left := 0, d.uniform()*total
	for ; i < len(among)-1 && left >= part(&among[i]); i++ {
		left -= part(&among[i])
	}
	return i, min(left/part(&among[i]), math.Nextafter(1, 0))
}
