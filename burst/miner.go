package burst

import (
	"cmp"
	"math/bits"
	"slices"
)

// Sequence is a list of sets of items, each set sorted. In a window of rates,
// a set is one slot and has one item, which encodes both the slot's position
// and its level of rate.
type Sequence [][]int

// Pattern is a sequence, and the number of windows that it is a subsequence of.
type Pattern struct {
	Sequence Sequence
	Support  int
}

// Miner finds the patterns in the latest windows of a history.
type Miner interface {
	// Add takes a window, and forgets the oldest if there are then too many.
	Add(window Sequence)
	// Maximal returns the patterns that have at least the given support, and
	// are not subsequences of another that has.
	Maximal(support int) []Pattern
}

// The search is exact within these bounds. Past them it returns patterns that
// are frequent, but perhaps not all of them or not the longest.
const (
	maxWindowItems = 64   // the width of a selection
	maxAlignments  = 128  // ways of matching two windows
	maxSearchSteps = 1024 // for each window
	maxPatterns    = 64   // for each window
)

// selection is a subsequence of a window, as one bit for each of its items.
type selection uint64

func (s selection) within(t selection) bool { return s&^t == 0 }
func (s selection) size() int               { return bits.OnesCount64(uint64(s)) }

// overlap is a longest part of a window that an earlier window has too.
type overlap struct {
	earlier int // its serial number
	shared  selection
}

type minedWindow struct {
	sets     Sequence
	serial   int
	overlaps []overlap // by serial number
}

// overlapMiner compares each window with the earlier ones once, on arrival.
// A pattern is a selection from the newest window that supports it, so the
// search needs only bit operations on those overlaps. Growing prefixes instead
// would visit all 2ⁿ subsequences of n slots that repeat exactly.
type overlapMiner struct {
	capacity int
	added    int
	windows  []minedWindow
}

func newOverlapMiner(windows int) Miner { return &overlapMiner{capacity: windows} }

func (m *overlapMiner) Add(window Sequence) {
	if len(m.windows) == m.capacity {
		m.windows = slices.Delete(m.windows, 0, 1)
	}
	w := minedWindow{sets: truncate(window), serial: m.added, overlaps: make([]overlap, 0, len(m.windows))}
	var scratch []alignment
	for _, earlier := range m.windows {
		scratch = align(w.sets, earlier.sets, scratch)
		for _, a := range scratch {
			w.overlaps = append(w.overlaps, overlap{earlier.serial, a.shared})
		}
	}
	m.added++
	m.windows = append(m.windows, w)
}

func (m *overlapMiner) Maximal(support int) []Pattern {
	var found []Pattern
	for i := max(support-1, 0); i < len(m.windows); i++ {
		w := m.windows[i]
		expired, _ := slices.BinarySearchFunc(w.overlaps, m.windows[0].serial,
			func(o overlap, oldest int) int { return cmp.Compare(o.earlier, oldest) })
		s := search{overlaps: w.overlaps[expired:], needed: support}
		s.extend(0, 1<<w.sets.items()-1)
		for _, picked := range s.found {
			found = append(found, Pattern{w.sets.pick(picked), s.support(picked)})
		}
	}
	// A pattern found twice has its true support where that is greater.
	slices.SortStableFunc(found, func(a, b Pattern) int {
		return cmp.Or(b.Sequence.items()-a.Sequence.items(), b.Support-a.Support)
	})
	var maximal []Pattern
	for _, p := range found {
		if !slices.ContainsFunc(maximal, func(q Pattern) bool { return q.Sequence.contains(p.Sequence) }) {
			maximal = append(maximal, p)
		}
	}
	return maximal
}

// search finds the maximal frequent selections of one window.
type search struct {
	overlaps []overlap
	needed   int
	steps    int
	found    []selection
}

func (s *search) support(picked selection) int {
	count, last := 1, -1
	for _, o := range s.overlaps {
		if o.earlier != last && picked.within(o.shared) {
			count, last = count+1, o.earlier
		}
	}
	return count
}

// extend tries the frequent selection picked with each subset of candidates.
func (s *search) extend(picked, candidates selection) {
	for rest := candidates; rest != 0; rest &= rest - 1 {
		if item := rest & -rest; s.support(picked|item) < s.needed {
			candidates &^= item
		}
	}
	for ; s.steps < maxSearchSteps && len(s.found) < maxPatterns; candidates &= candidates - 1 {
		s.steps++
		all := picked | candidates
		if all == 0 || slices.ContainsFunc(s.found, all.within) {
			return
		}
		if s.support(all) >= s.needed {
			s.found = append(s.found, all)
			return
		}
		item := candidates & -candidates
		s.extend(picked|item, candidates&^item)
	}
}
