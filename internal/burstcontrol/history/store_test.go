package history

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/actord/actord/internal/burstcontrol"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func records(flow string, from, to int64) []burstcontrol.Record {
	var out []burstcontrol.Record
	for slot := from; slot < to; slot++ {
		out = append(out, burstcontrol.Record{Flow: flow, Slot: slot, Messages: float64(slot % 1000)})
	}
	return out
}

func ignore(burstcontrol.Record) {}

// load returns what dir holds, by flow and then slot.
func load(dir string, slot time.Duration) ([]burstcontrol.Record, error) {
	var got []burstcontrol.Record
	s, err := Open(dir, slot, func(r burstcontrol.Record) { got = append(got, r) })
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(got, func(a, b burstcontrol.Record) int { return strings.Compare(a.Flow, b.Flow) })
	return got, s.Close()
}

func expectRecords(t *testing.T, dir string, slot time.Duration, want []burstcontrol.Record) {
	t.Helper()
	got, err := load(dir, slot)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func save(t *testing.T, dir string, slot time.Duration, batches ...[]burstcontrol.Record) {
	t.Helper()
	s, err := Open(dir, slot, ignore)
	must(t, err)
	s.maxJournal = 100
	for _, batch := range batches {
		must(t, s.Save(batch))
	}
	must(t, s.Close())
}

func contents(t *testing.T, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, FileName))
	must(t, err)
	return data
}

func expectRefusal(t *testing.T, dir, want string) {
	t.Helper()
	before := contents(t, dir)
	if _, err := load(dir, time.Second); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v, want %q and the path", err, want)
	}
	if !bytes.Equal(before, contents(t, dir)) {
		t.Error("the file was changed")
	}
}

func TestRecordsComeBackForTheirSlotLength(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet", "made")
	save(t, dir, time.Second, records("a", 250, 300), records("a", 310, 600), records("b", 5, 9))
	save(t, dir, time.Minute, records("a", 1, 3))
	expectRecords(t, dir, time.Second, slices.Concat(records("a", 250, 300), records("a", 310, 600), records("b", 5, 9)))
	expectRecords(t, dir, time.Minute, records("a", 1, 3))

	save(t, dir, time.Second, records("b", 9, 200)) // which empties the journal
	expectRecords(t, dir, time.Second, slices.Concat(records("a", 250, 300), records("a", 310, 600), records("b", 5, 200)))
	expectRecords(t, dir, time.Minute, records("a", 1, 3))
}

func TestASaveWritesFewPagesHoweverManyFlowsThereAre(t *testing.T) {
	s, err := Open(t.TempDir(), time.Second, ignore)
	must(t, err)
	const saves = 20
	for slot := range int64(saves) {
		var batch []burstcontrol.Record
		for flow := range 100 {
			batch = append(batch, records(strconv.Itoa(flow), slot, slot+1)...)
		}
		must(t, s.Save(batch))
	}
	if stats := s.db.Stats(); stats.TxStats.GetPageCount() > 6*saves {
		t.Errorf("%d saves wrote %d pages", saves, stats.TxStats.GetPageCount())
	}
	must(t, s.Close())
}

func TestHistoryIsBounded(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, time.Second, ignore)
	must(t, err)
	s.maxChunks, s.maxFlows, s.maxJournal = 2, 2, 100
	must(t, s.Save(records("stale", 0, 10)))
	must(t, s.Save(records("a", 0, 9*chunkSlots)))
	must(t, s.Save(slices.Concat(records("a", 9*chunkSlots, 10*chunkSlots), records("b", 300, 310))))
	must(t, s.Close())
	expectRecords(t, dir, time.Second, slices.Concat(records("a", 8*chunkSlots, 10*chunkSlots), records("b", 300, 310)))
}

// keysAndValues returns all that the file holds.
func keysAndValues(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dir, FileName), 0o600, &bolt.Options{ReadOnly: true})
	must(t, err)
	all := map[string][]byte{}
	must(t, db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				all[string(name)+"/"+string(key)] = bytes.Clone(value)
				return nil
			})
		})
	}))
	must(t, db.Close())
	return all
}

// The fixture has chunks and a journal. It is never made again: a change of
// format needs a new version, with a fixture of its own.
func TestVersion1IsReadAndWrittenAsInTheFixture(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the fixture is from a little-endian machine")
	}
	fixture, fresh := t.TempDir(), t.TempDir()
	batches := [][]burstcontrol.Record{records("alerts", 1_700_000_000, 1_700_000_600), records("ördérs", 1_700_000_100, 1_700_000_110)}
	must(t, os.CopyFS(fixture, os.DirFS("testdata/version1")))
	expectRecords(t, fixture, time.Second, slices.Concat(batches...))
	save(t, fresh, time.Second, batches...)
	if diff := cmp.Diff(keysAndValues(t, fixture), keysAndValues(t, fresh)); diff != "" {
		t.Errorf("the format has changed, but not its version:\n%s", diff)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, time.Second, ignore)
	must(t, err)
	must(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte{0, 0, 0, 2}) }))
	must(t, s.Close())
	expectRefusal(t, dir, "version 2, newer than the version 1")
}

func TestSecondNodeIsRefused(t *testing.T) {
	dir := t.TempDir()
	first, err := Open(dir, time.Second, ignore)
	must(t, err)
	expectRefusal(t, dir, "another node is using it")
	must(t, first.Save(records("a", 0, 3)))
	must(t, first.Close())
	expectRecords(t, dir, time.Second, records("a", 0, 3))
}

func TestDamagedFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, time.Second, records("a", 0, 5000), records("journaled", 0, 1))
	good := contents(t, dir)
	for name, data := range map[string][]byte{
		"empty":       {},
		"text":        []byte("timestamp,value\n"),
		"zeros":       make([]byte, len(good)),
		"cut short":   good[:5*os.Getpagesize()],
		"zeroed tail": append(slices.Clone(good[:2*os.Getpagesize()]), make([]byte, len(good))...),
		"one bit":     bytes.ReplaceAll(good, []byte{0x44, 0x79, 0xc0, 0}, []byte{0x45, 0x79, 0xc0, 0}), // in counts of 999
		"journal":     bytes.ReplaceAll(good, []byte("journaled"), []byte("Journaled")),
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.WriteFile(filepath.Join(dir, FileName), data, 0o600))
			expectRefusal(t, dir, "the file is damaged")
		})
	}
}

// Damage to a page's header and elements either does no harm or is refused.
func TestDamagedPagesNeverGiveWrongRates(t *testing.T) {
	dir := t.TempDir()
	want := records("a", 0, 5000)
	save(t, dir, time.Second, want[:4950], want[4950:4990], want[4990:])
	good := contents(t, dir)
	random := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for range 300 {
		data := slices.Clone(good)
		data[((2+random.IntN(12))*os.Getpagesize()+random.IntN(96))%len(data)] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(filepath.Join(dir, FileName), data, 0o600))
		if got, err := load(dir, time.Second); err != nil {
			refused++
		} else if !slices.Equal(got, want) {
			t.Fatalf("%d records were read, of %d", len(got), len(want))
		}
		if !bytes.Equal(data, contents(t, dir)) {
			t.Fatal("the file was changed")
		}
	}
	if refused == 0 {
		t.Error("no damage was found")
	}
}
