package checkpoint

import (
	"hash/maphash"
	"math/bits"
)

// identities is a set of records' identities. It keeps 95 bits of a hash of each, so
// among a billion the chance that two are taken for one is 10⁻¹¹.
type identities struct {
	seeds [2]maphash.Seed
	slots []fingerprint // zero if free
	used  int
	read  uint32 // keeps the compiler from dropping reads
}

type fingerprint [3]uint32

func newIdentities(expected int64) *identities {
	return &identities{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]fingerprint, expected*3/2+16)}
}

func (s *identities) fingerprint(table uint32, identity []byte) fingerprint {
	first := maphash.Bytes(s.seeds[0], identity) + uint64(table)*0x9e3779b97f4a7c15
	return fingerprint{uint32(first >> 32), uint32(first), uint32(maphash.Bytes(s.seeds[1], identity)) | 1}
}

// fetch reads where some would be, so that the waits for memory overlap.
func (s *identities) fetch(prints []fingerprint) {
	for _, f := range prints {
		s.read += s.slots[s.home(f)][2]
	}
}

// has reports whether one was in the set, and may add it.
func (s *identities) has(f fingerprint, add bool) bool {
	if add && 5*s.used >= 4*len(s.slots) {
		s.grow()
	}
	slot := s.find(f)
	found := *slot == f
	if add && !found {
		*slot, s.used = f, s.used+1
	}
	return found
}

// home goes by the top of the hash, so that growing reads and writes in order.
func (s *identities) home(f fingerprint) int {
	i, _ := bits.Mul64(uint64(f[0])<<32|uint64(f[1]), uint64(len(s.slots)))
	return int(i)
}

func (s *identities) find(f fingerprint) *fingerprint {
	for i := s.home(f); ; i++ {
		if i == len(s.slots) {
			i = 0
		}
		if slot := &s.slots[i]; slot[2] == 0 || slot[2] == f[2] && *slot == f {
			return slot
		}
	}
}

func (s *identities) grow() {
	old := s.slots
	s.slots = make([]fingerprint, 2*len(old))
	for _, f := range old {
		if f[2] != 0 {
			*s.find(f) = f
		}
	}
}
