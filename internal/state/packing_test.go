package state

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRecordsActAsAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got records
		want := map[ID][]byte{}
		for step := range 300 {
			id := ID(rapid.IntRange(0, 2*pageRecords).Draw(t, "id"))
			want[id] = bytes.Repeat([]byte{byte(step)}, rapid.SampledFrom([]int{0, 0, 1, 9, maxRecord}).Draw(t, "length"))
			got.set(id, want[id])
		}
		for id, record := range want {
			if !bytes.Equal(got.get(id), record) {
				t.Fatalf("%d has %v, want %v", id, got.get(id), record)
			}
			got.set(id, nil)
		}
		if page := got.pages.Get(0); page != nil {
			t.Fatalf("an empty page keeps %d bytes", cap(page))
		}
	})
}

func packs[T any]() bool { return packingOf[T](false) != nil || packingOf[T](true) != nil }

func TestOnlyWhatNobodyCanTellFromItsCopyIsPacked(t *testing.T) {
	type plain struct {
		Name string
		At   [2]time.Time
		ID   [16]byte
	}
	if !packs[plain]() || !packs[struct{}]() {
		t.Error("a plain type is not packed")
	}
	if packs[*int]() || packs[[]int]() || packs[map[int]int]() || packs[any]() || packs[func()]() || packs[[1000]int]() ||
		packs[struct{ sync.Mutex }]() || packs[[1]atomic.Int64]() {
		t.Error("a type that may be shared, or is large, is packed")
	}
}

// heap returns the bytes that are live, and those of them that the collector scans.
func heap() (live, scanned int64) {
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
}

func TestALargeTableIsSmallAndHardlyScanned(t *testing.T) {
	type total struct {
		Count int
		Sum   float64
	}
	defer func(usual ID) { Objects = usual }(Objects)
	Objects = 1 << 8
	const keys = 100_000
	liveBefore, scannedBefore := heap()
	table := NewObjectTable[string](false, func(t *total) *total { return t })
	for i := range keys {
		_, object := table.Open(fmt.Sprint("customer-", i))
		*object = &total{i, 1.5}
	}
	live, scanned := heap()
	if live, scanned = (live-liveBefore)/keys, (scanned-scannedBefore)/keys; live > 36 || scanned > 1 {
		t.Errorf("a key takes %d bytes, of which %d are scanned", live, scanned)
	}
	if _, object := table.Find("customer-7"); **object != (total{7, 1.5}) {
		t.Errorf("got %v", **object)
	}
}

func TestTheNewestKeysOfALargeTableAreNotPacked(t *testing.T) {
	defer func(usual ID) { Objects = usual }(Objects)
	Objects = 1 << 10
	const recent = 16
	table := NewTable[int, string](false)
	for key := range 20_000 {
		table.Add(key)
		if _, isObject := table.entries.object(ID(max(key-recent, 1))); !isObject && key > 8*int(Objects) {
			t.Fatalf("the key that came %d before %d is packed", recent, key)
		}
	}
}
