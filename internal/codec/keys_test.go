package codec

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"
)

// Nodes route by these values, so a change needs a new version of their protocol.
func TestHashIsFixed(t *testing.T) {
	type id string
	type cell struct {
		x, y int16
		At   time.Time
	}
	got := []uint64{KeysOf[int]().Hash(0), KeysOf[string]().Hash("bus"), KeysOf[cell]().Hash(cell{1, -2, time.Unix(5, 0)})}
	if want := []uint64{0xe220a8397b1dcdaf, 0x3fe038b31e797bc6, 0xf4ad77afa470371c}; !slices.Equal(got, want) {
		t.Errorf("hashes = %#x, want %#x", got, want)
	}
	if KeysOf[id]().Hash("bus") != got[1] || KeysOf[any]().Hash("bus") != got[1] {
		t.Error("a string's hash depends on its type")
	}
}

// checkKeys fails unless a and b are one key, and other another.
func checkKeys[K comparable](t *testing.T, a, b, other K) {
	t.Helper()
	keys := KeysOf[K]()
	if !keys.Same(a, b) || keys.Hash(a) != keys.Hash(b) || keys.Plain && a != b {
		t.Errorf("%v and %v are two keys", a, b)
	}
	if keys.Same(a, other) || keys.Hash(a) == keys.Hash(other) {
		t.Errorf("%v and %v are one key", a, other)
	}
}

func TestWhichKeysAreTheSame(t *testing.T) {
	type day time.Time
	type mixed struct {
		name  string
		at    time.Time
		place [2]float32
		_     int
	}
	nan, now := math.NaN(), time.Now()
	there := now.Round(0).In(time.FixedZone("", 19800))
	checkKeys(t, nan, -math.Float64frombits(0x7ff8000000000123), 0)
	checkKeys(t, 0, math.Copysign(0, -1), nan)
	checkKeys(t, complex(nan, 1), complex(nan, 1), complex(1, nan))
	checkKeys(t, now, there, now.Add(1))
	checkKeys(t, day(now), day(there), day{})
	checkKeys(t, mixed{name: "a", at: now, place: [2]float32{1, float32(nan)}}, mixed{name: "a", at: there, place: [2]float32{1, float32(nan)}}, mixed{name: "a"})
	checkKeys[any](t, mixed{at: now}, mixed{at: there}, nil)
	checkKeys[any](t, nan, nan, 1)
	checkKeys(t, [3]byte{1, 2, 3}, [3]byte{1, 2, 3}, [3]byte{1, 2, 4})
	checkKeys(t, netip.MustParseAddrPort("[::1]:80"), netip.MustParseAddrPort("[::1]:80"), netip.MustParseAddrPort("[::2]:80"))
	checkKeys(t, &now, &now, &there)
}

func TestHashingAllocatesNothing(t *testing.T) {
	type cell struct {
		Name string
		At   time.Time
	}
	keys, key := KeysOf[cell](), cell{"a", time.Now()}
	if n := testing.AllocsPerRun(10, func() { keys.Hash(key); keys.Same(key, key) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
