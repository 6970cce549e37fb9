package history

import (
	"bytes"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
)

const (
	// maxChunks bounds one flow, at about 2 MB of rates. The oldest go first.
	maxChunks = burst.HistorySlots / chunkSlots
	// maxFlows bounds the file. The flow that has been silent longest goes first.
	maxFlows = 1024
	// maxJournal is how many records the journal holds before they move to chunks.
	maxJournal = 1 << 14
)

// Store is an open history. It is not safe for concurrent use.
type Store struct {
	db    *bolt.DB
	path  string
	slot  time.Duration
	index index
	// The journal has this many entries, with this many records in all.
	entries, journaled int

	maxChunks, maxFlows, maxJournal int
}

// Save adds records, all or none, and returns when they are on the disk.
func (s *Store) Save(records []burstcontrol.Record) error {
	records = slices.DeleteFunc(slices.Clone(records), func(r burstcontrol.Record) bool {
		return r.Slot < 0 // a clock that has not been set
	})
	if len(records) == 0 {
		return nil
	}
	latest, next := entry{s.slot, records}, *s
	err := guarded(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			rates := tx.Bucket(ratesBucket)
			rates.FillPercent = 1 // keys are added in order
			if s.journaled+len(records) <= s.maxJournal {
				next.entries, next.journaled = s.entries+1, s.journaled+len(records)
				key := entryKey(s.entries)
				return rates.Put(key, latest.value(key))
			}
			next.entries, next.journaled, next.index = 0, 0, maps.Clone(s.index)
			return s.emptyJournal(rates, latest, next.index)
		})
	})
	if err != nil {
		return s.explain(err)
	}
	*s = next
	return nil
}

// emptyJournal moves the journal's records, and then the latest, to their chunks.
func (s *Store) emptyJournal(rates *bolt.Bucket, latest entry, updated index) error {
	entries := make([]entry, s.entries)
	for i := range entries {
		var err error
		if entries[i], err = decodeEntry(entryKey(i), rates.Get(entryKey(i))); err != nil {
			return damage{err}
		}
	}
	if err := deleteOldest(rates, journalPrefix, s.entries); err != nil {
		return err
	}
	if err := putInChunks(rates, append(entries, latest), updated); err != nil {
		return err
	}
	return s.trim(rates, updated)
}

func putInChunks(rates *bolt.Bucket, entries []entry, updated index) error {
	type place struct {
		slot   time.Duration
		flow   string
		number int64
	}
	changed := map[place]*chunk{}
	for _, e := range entries {
		for _, r := range e.records {
			at := place{e.slot, r.Flow, r.Slot / chunkSlots}
			if changed[at] == nil {
				c, err := loadChunk(rates, emptyChunk(at.slot, at.flow, at.number), updated)
				if err != nil {
					return err
				}
				changed[at] = c
			}
			changed[at].counts[r.Slot%chunkSlots] = float32(r.Messages)
		}
	}
	for _, c := range changed {
		if err := rates.Put(c.key(), c.value()); err != nil {
			return err
		}
	}
	return nil
}

// loadChunk returns the saved chunk with the key of empty, or else indexes and returns that.
func loadChunk(rates *bolt.Bucket, empty *chunk, updated index) (*chunk, error) {
	key := empty.key()
	value := rates.Get(key)
	if value == nil {
		updated.add(empty, key)
		return empty, nil
	}
	saved, err := decodeChunk(key, value)
	if err != nil {
		return nil, damage{err}
	}
	return saved, nil
}

func (s *Store) trim(rates *bolt.Bucket, updated index) error {
	for len(updated) > s.maxFlows {
		prefix := updated.stalest()
		if err := deleteOldest(rates, prefix, updated[prefix].chunks); err != nil {
			return err
		}
		delete(updated, prefix)
	}
	for prefix, e := range updated {
		if err := deleteOldest(rates, prefix, e.chunks-s.maxChunks); err != nil {
			return err
		}
		updated[prefix] = extent{min(e.chunks, s.maxChunks), e.newest}
	}
	return nil
}

func deleteOldest(rates *bolt.Bucket, prefix string, n int) error {
	if n <= 0 {
		return nil
	}
	var keys [][]byte
	cursor := rates.Cursor()
	for key, _ := cursor.Seek([]byte(prefix)); len(keys) < n && bytes.HasPrefix(key, []byte(prefix)); key, _ = cursor.Next() {
		keys = append(keys, bytes.Clone(key))
	}
	for _, key := range keys {
		if err := rates.Delete(key); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the file.
func (s *Store) Close() error {
	if err := s.db.Close(); err != nil {
		return s.explain(err)
	}
	return nil
}
