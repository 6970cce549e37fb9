package smbs

import (
	"math"
	"slices"
)

// An agenda holds a time for each of a fixed number of slots, as a knockout
// tournament: the soonest is known at once, however many there are.
type agenda struct {
	times   []float64
	winners []int // of each match; the final is at 1, and the slots are the second half
}

func newAgenda(slots int) agenda {
	a := agenda{times: slices.Repeat([]float64{math.Inf(1)}, slots), winners: make([]int, 2*slots)}
	for slot := range slots {
		a.winners[slots+slot] = slot
	}
	for match := slots - 1; match > 0; match-- {
		a.winners[match] = a.winners[2*match]
	}
	return a
}

func (a *agenda) soonest() (slot int, at float64) { return a.winners[1], a.times[a.winners[1]] }

func (a *agenda) set(slot int, at float64) {
	a.times[slot] = at
	for match := (len(a.times) + slot) / 2; match > 0; match /= 2 {
		winner, other := a.winners[2*match], a.winners[2*match+1]
		if a.times[other] < a.times[winner] {
			winner = other
		}
		a.winners[match] = winner
	}
}
