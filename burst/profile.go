package burst

import (
	"cmp"
	"math"
	"slices"
)

const (
	// minedWindows is four weeks of days: enough for a steady median, and few
	// enough to follow a change of habit.
	minedWindows = 28
	// windowSlots is the length of a window. Each part of the period has its
	// own patterns, so an odd morning does not spoil that day's evening.
	windowSlots = 12
	// levelsPerDoubling sets the width of a level of rate, about 41%.
	levelsPerDoubling = 2
)

// RatePattern is the most frequent pattern in one part of the period.
type RatePattern struct {
	// Ahead is the number of slots from the latest one to Rates[0].
	Ahead int
	// Rates has a rate for each slot, or NaN where the pattern says nothing.
	Rates []float64
	// Support of the Windows that were mined follow the pattern.
	Support, Windows int
}

// part is the windows that cover the same slots of each period.
type part struct {
	miner    Miner
	added    int
	items    []int // of the pattern
	searchAt int   // the value of added at which to seek the pattern again
	pattern  RatePattern
}

// profile is the usual rate at each position in a period.
type profile struct {
	rates    []float64
	parts    []part
	newMiner func(windows int) Miner
	mined    int // the first slot that has not been mined
	known    int // how many of those before it were not gaps
}

func newProfile(period int, newMiner func(int) Miner) *profile {
	if newMiner == nil {
		newMiner = newOverlapMiner
	}
	return &profile{
		rates:    slices.Repeat([]float64{math.NaN()}, period),
		parts:    make([]part, (period+windowSlots-1)/windowSlots),
		newMiner: newMiner,
	}
}

func (p *profile) at(slot int) float64 {
	return p.rates[(slot+len(p.rates))%len(p.rates)]
}

// mine takes in the windows that history has completed since the last call.
func (p *profile) mine(history *series) {
	period := len(p.rates)
	oldest := max(history.first, history.end()-(minedWindows+1)*period)
	p.mined = max(p.mined, oldest-oldest%period)
	for {
		position := p.mined % period
		length := min(windowSlots, period-position)
		if p.mined+length > history.end() {
			return
		}
		part := &p.parts[position/windowSlots]
		if window := quantise(history, p.mined, length); len(window) > 0 {
			if part.miner == nil {
				part.miner = p.newMiner(minedWindows)
			}
			part.miner.Add(window)
			part.added++
			p.known += len(window)
		}
		if isLatest := p.mined+period+length > history.end(); isLatest && part.miner != nil {
			p.refresh(part, history, length)
		}
		p.mined += length
	}
}

// refresh sets the rates of the part that starts at p.mined. A slot in the
// most frequent pattern takes the median of its rates at the pattern's level,
// and any other slot the median of all its rates.
func (p *profile) refresh(part *part, history *series, length int) {
	if part.added >= part.searchAt {
		part.search(length)
	}
	period := len(p.rates)
	rates := make([]float64, 0, minedWindows)
	for i := range length {
		rates = history.samePosition(rates[:0], p.mined+i, period)
		usual := median(rates)
		rates = slices.DeleteFunc(rates, func(rate float64) bool { return !slices.Contains(part.items, item(i, rate)) })
		part.pattern.Rates[i] = median(rates)
		if len(rates) > 0 {
			usual = part.pattern.Rates[i]
		}
		if !math.IsNaN(usual) {
			p.rates[(p.mined+i)%period] = usual
		}
	}
}

// search finds the most frequent pattern that most windows follow. Among many
// windows one more changes little, so it is then done for every few.
func (p *part) search(length int) {
	windows := min(p.added, minedWindows)
	var best Pattern
	if patterns := p.miner.Maximal(max(2, windows/2+1)); len(patterns) > 0 {
		best = slices.MaxFunc(patterns, func(a, b Pattern) int {
			return cmp.Or(a.Support-b.Support, len(a.Sequence)-len(b.Sequence))
		})
	}
	p.items = slices.Concat(best.Sequence...)
	p.pattern = RatePattern{Rates: make([]float64, length), Support: best.Support, Windows: windows}
	p.searchAt = p.added + 1 + windows/8
}

func quantise(history *series, start, length int) Sequence {
	window := make(Sequence, 0, length)
	items := make([]int, length)
	for i := range length {
		if rate := history.at(start + i); !math.IsNaN(rate) {
			items[i] = item(i, rate)
			window = append(window, items[i:i+1])
		}
	}
	return window
}

// item encodes a slot's position in its window, and its level. Levels are
// ratios, so they need no scale and never change as the history grows.
func item(position int, rate float64) int {
	const belowAnyFloat = -1100
	level := math.Round(levelsPerDoubling * (max(math.Log2(rate), belowAnyFloat) - belowAnyFloat))
	return int(level)*windowSlots + position
}
