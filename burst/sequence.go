package burst

import "slices"

func (s Sequence) items() int {
	n := 0
	for _, set := range s {
		n += len(set)
	}
	return n
}

// contains reports whether sub is a subsequence of s.
func (s Sequence) contains(sub Sequence) bool {
	for _, set := range s {
		if len(sub) > 0 && common(sub[0], set).size() == len(sub[0]) {
			sub = sub[1:]
		}
	}
	return len(sub) == 0
}

// pick returns the selected subsequence of s.
func (s Sequence) pick(picked selection) Sequence {
	sub := make(Sequence, 0, picked.size())
	items := make([]int, 0, picked.size())
	for _, set := range s {
		start := len(items)
		for _, item := range set {
			if picked&1 != 0 {
				items = append(items, item)
			}
			picked >>= 1
		}
		if len(items) > start {
			sub = append(sub, slices.Clip(items[start:]))
		}
	}
	return sub
}

// truncate copies as much of s as a selection can cover.
func truncate(s Sequence) Sequence {
	return s.pick(1<<min(s.items(), maxWindowItems) - 1)
}

// common selects the items of set that are in other.
func common(set, other []int) selection {
	var shared selection
	for i, item := range set {
		if slices.Contains(other, item) {
			shared |= 1 << i
		}
	}
	return shared
}

// alignment matches part of one sequence to the sets of another before next.
type alignment struct {
	shared selection
	next   int
}

// align returns the longest selections of s that are subsequences of other.
// It reuses the memory of ways.
func align(s, other Sequence, ways []alignment) []alignment {
	ways = append(ways[:0], alignment{})
	offset := 0
	for _, set := range s {
		before := len(ways)
		for j, candidate := range other {
			shared := common(set, candidate) << offset
			if shared == 0 {
				continue
			}
			// Later ways are mostly longer, and make the earlier ones needless.
			for _, way := range slices.Backward(ways[:before]) {
				longer := alignment{way.shared | shared, j + 1}
				if way.next <= j && len(ways) < maxAlignments && !slices.ContainsFunc(ways[before:], longer.noBetterThan) {
					ways = append(ways, longer)
				}
			}
		}
		offset += len(set)
	}
	// Drop the ways that a later one covers.
	kept := len(ways)
	for _, way := range slices.Backward(ways) {
		way.next = 0
		if way.shared != 0 && !slices.ContainsFunc(ways[kept:], way.noBetterThan) {
			kept--
			ways[kept] = way
		}
	}
	return ways[:copy(ways, ways[kept:])]
}

func (a alignment) noBetterThan(b alignment) bool {
	return a.shared.within(b.shared) && a.next >= b.next
}
