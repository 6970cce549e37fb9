package state

import (
	"math/bits"
	"slices"
)

// An index finds IDs by hash, in five bytes a slot and with no pointers. The top
// of a hash picks a segment, as in extendible hashing, so that growing never
// rehashes more than one. Within it, a byte of the hash is matched against
// eight slots at once, as in a Swiss table.
type index struct {
	segments []*segment // one with less depth than the index is listed several times
	depth    uint
	read     uint64 // keeps the compiler from dropping reads
}

type segment struct {
	groups []group
	depth  uint // how many top bits its hashes share
	live   int
	room   int // empty slots that may yet be filled
}

type group struct {
	tags uint64 // a byte a slot: empty, vacated, or taken plus 7 bits of the hash
	ids  [8]ID
}

const (
	empty, vacated, taken = 0x00, 0x02, 0x80

	lowBits, highBits = 0x0101010101010101, 0x8080808080808080

	// A segment of halfGroups grows by half before it splits, which keeps slots 58 to 87% full.
	halfGroups, maxGroups = 64, 96
	deepWhenLarge         = 7
)

// matches marks the slots that have a hash's tag, and now and then another that is taken.
func (g *group) matches(hash uint64) uint64 {
	x := g.tags ^ lowBits*(hash&0x7f|taken)
	return (x - lowBits) &^ x & highBits
}

func (g *group) hasEmpty() bool { return ^(g.tags|g.tags<<6)&highBits != 0 }

func slotOf(marks uint64) int { return bits.TrailingZeros64(marks) >> 3 & 7 }

func (g *group) setTag(slot int, tag uint64) { g.tags = g.tags&^(0xff<<(8*slot)) | tag<<(8*slot) }

// home returns the segment of a hash, and the first group to look in. The index must have a segment.
func (x *index) home(hash uint64) (*segment, int) {
	s := x.segments[hash>>32>>(32-x.depth)]
	return s, s.start(hash)
}

func (s *segment) start(hash uint64) int {
	return int(hash >> 7 & 0xffff * uint64(len(s.groups)) >> 16)
}

func (s *segment) after(group int) int {
	if group++; group == len(s.groups) {
		return 0
	}
	return group
}

// match returns an ID that may have a hash, after skipping so many others, or 0 if there are no more.
func (x *index) match(hash uint64, skip int) ID {
	if x.segments == nil {
		return 0
	}
	for s, i := x.home(hash); ; i = s.after(i) {
		g := &s.groups[i]
		for marks := g.matches(hash); marks != 0; marks &= marks - 1 {
			if skip--; skip < 0 {
				return g.ids[slotOf(marks)]
			}
		}
		if g.hasEmpty() {
			return 0
		}
	}
}

func newSegment(groups int, depth uint) *segment {
	s := &segment{groups: make([]group, groups), depth: depth}
	s.room = s.capacity()
	return s
}

// capacity leaves a small index more room, since its searches then seldom pass a group.
func (s *segment) capacity() int {
	if s.depth < deepWhenLarge {
		return 5 * len(s.groups)
	}
	return 7 * len(s.groups)
}

func (s *segment) put(hash uint64, id ID) {
	i := s.start(hash)
	for ^s.groups[i].tags&highBits == 0 {
		i = s.after(i)
	}
	g := &s.groups[i]
	slot := slotOf(^g.tags & highBits)
	if byte(g.tags>>(8*slot)) == empty {
		s.room--
	}
	g.setTag(slot, hash&0x7f|taken)
	g.ids[slot] = id
	s.live++
}

// add lists an ID. It may ask for the hashes of others.
func (x *index) add(hash uint64, id ID, hashOf func(ID) uint64) {
	if x.segments == nil {
		x.segments = []*segment{newSegment(1, 0)}
	}
	s, _ := x.home(hash)
	for ; s.room <= 0; s, _ = x.home(hash) {
		x.rebuild(s, hash, hashOf)
	}
	s.put(hash, id)
}

// reserve gives an empty index room for n IDs.
func (x *index) reserve(n int) {
	if n < 5*halfGroups {
		return
	}
	for 4*maxGroups<<x.depth < n && (x.depth < deepWhenLarge || 6*maxGroups<<x.depth < n) {
		x.depth++
	}
	x.segments = make([]*segment, 1<<x.depth)
	for i := range x.segments {
		x.segments[i] = newSegment(maxGroups, x.depth)
	}
}

// addAll lists a run of IDs. It first reads where they go, so that the waits for memory overlap.
func (x *index) addAll(hashes []uint64, first ID, hashOf func(ID) uint64) {
	for i := 0; i < len(hashes) && x.segments != nil; i++ {
		s, home := x.home(hashes[i])
		x.read += s.groups[home].tags
	}
	for i, hash := range hashes {
		x.add(hash, first+ID(i), hashOf)
	}
}

// rebuild replaces the full segment of a hash with one that has room, or with two.
func (x *index) rebuild(old *segment, hash uint64, hashOf func(ID) uint64) {
	groups, depth := len(old.groups), old.depth
	switch {
	case old.live <= old.capacity()*5/7: // vacated slots have filled it
	case groups < maxGroups:
		groups = min(2*groups, maxGroups)
	case depth < 32:
		groups, depth = halfGroups, depth+1
	default:
		panic("too many keys have one hash")
	}
	if depth > x.depth {
		doubled := make([]*segment, 2*len(x.segments))
		for i := range doubled {
			doubled[i] = x.segments[i/2]
		}
		x.segments, x.depth = doubled, depth
	}
	span := 1 << (x.depth - old.depth)
	first := int(hash>>32>>(32-x.depth)) &^ (span - 1)
	for i := range span {
		if i%(1<<(x.depth-depth)) == 0 {
			x.segments[first+i] = newSegment(groups, depth)
		} else {
			x.segments[first+i] = x.segments[first+i-1]
		}
	}
	// The hashes are fetched in a loop of their own, so that the waits for memory overlap.
	var hashes [8 * maxGroups]uint64
	ids := slices.AppendSeq(make([]ID, 0, len(hashes)), old.all)
	for i, id := range ids {
		hashes[i] = hashOf(id)
	}
	for i, id := range ids {
		x.add(hashes[i], id, hashOf)
	}
}

func (x *index) remove(hash uint64, id ID) {
	for s, i := x.home(hash); ; i = s.after(i) {
		g := &s.groups[i]
		for marks := g.matches(hash); marks != 0; marks &= marks - 1 {
			if slot := slotOf(marks); g.ids[slot] == id {
				s.live--
				if g.setTag(slot, vacated); g.hasEmpty() { // no search has had to pass this group
					g.setTag(slot, empty)
					s.room++
				}
				return
			}
		}
	}
}

func (s *segment) all(yield func(ID) bool) {
	for i := range s.groups {
		g := &s.groups[i]
		for marks := g.tags & highBits; marks != 0; marks &= marks - 1 {
			if !yield(g.ids[slotOf(marks)]) {
				return
			}
		}
	}
}

func (x *index) distinct() []*segment { return slices.Compact(slices.Clone(x.segments)) }

// clear removes every ID, and keeps the memory.
func (x *index) clear() {
	for _, s := range x.segments {
		if s.room < s.capacity() {
			clear(s.groups)
			s.live, s.room = 0, s.capacity()
		}
	}
}
