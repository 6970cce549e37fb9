package stats

import (
	"math"
	"math/bits"
	"time"
)

// A histogram's buckets are 64 ns wide at first, and double in width after each
// 128 of them, which keeps a delay to 1%.
const unitBits, precisionBits = 6, 7

// Histogram counts delays. It keeps only the buckets from its least to its
// greatest, since a flow may have thousands of sinks. The zero Histogram is empty.
type Histogram struct {
	First  int
	Counts []int64
}

func bucketOf(delay time.Duration) int {
	units := uint64(delay) >> unitBits
	shift := max(bits.Len64(units)-precisionBits-1, 0)
	return shift<<precisionBits + int(units>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(2*(bucket-shift<<precisionBits)+1) << (shift + unitBits - 1)
}

// spanning returns a copy that has buckets from first to last too.
func (h Histogram) spanning(first, last int) Histogram {
	if len(h.Counts) == 0 {
		return Histogram{first, make([]int64, last+1-first)}
	}
	first, last = min(first, h.First), max(last, h.First+len(h.Counts)-1)
	wider := Histogram{first, make([]int64, last+1-first)}
	copy(wider.Counts[h.First-first:], h.Counts)
	return wider
}

func (h *Histogram) record(delay time.Duration, count int64) { h.count(bucketOf(delay), count) }

func (h *Histogram) count(bucket int, count int64) {
	if bucket < h.First || bucket >= h.First+len(h.Counts) {
		const margin = 32 // so that it is seldom copied
		*h = h.spanning(max(bucket-margin, 0), bucket+margin)
	}
	h.Counts[bucket-h.First] += count
}

// Plus returns h with other added so many times. It changes neither.
func (h Histogram) Plus(other Histogram, times int64) Histogram {
	if len(other.Counts) == 0 {
		return h
	}
	h = h.spanning(other.First, other.First+len(other.Counts)-1)
	for i, count := range other.Counts {
		h.Counts[other.First-h.First+i] += times * count
	}
	return h
}

// All yields the middle of each bucket that has any delays, in order, and their count.
func (h Histogram) All(yield func(time.Duration, int64) bool) {
	for i, count := range h.Counts {
		if count > 0 && !yield(middleOf(h.First+i), count) {
			return
		}
	}
}

// Quantile returns the delay within which that fraction lies, or 0 if there are none.
func (h Histogram) Quantile(fraction float64) time.Duration {
	var total float64
	for _, count := range h.All {
		total += float64(count)
	}
	left := int64(math.Ceil(fraction*total - 1e-9))
	for delay, count := range h.All {
		if left -= count; left <= 0 {
			return delay
		}
	}
	return 0
}

// coarseBits leave eight buckets to a doubling, which keeps a time to 6%.
const coarseBits = precisionBits - 3

// Coarse is a histogram that is small enough for every stage to have one.
type Coarse struct{ Buckets Histogram }

// Record counts a time so often.
func (c *Coarse) Record(d time.Duration, count int) {
	c.Buckets.count(bucketOf(max(d, 0))>>coarseBits, int64(count))
}

// Plus is that of [Histogram].
func (c Coarse) Plus(other Coarse, times int64) Coarse {
	return Coarse{c.Buckets.Plus(other.Buckets, times)}
}

// All is that of [Histogram].
func (c Coarse) All(yield func(time.Duration, int64) bool) {
	for i, count := range c.Buckets.Counts {
		if count > 0 && !yield(middleOf((c.Buckets.First+i)<<coarseBits+1<<(coarseBits-1)), count) {
			return
		}
	}
}
