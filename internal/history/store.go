package history

import (
	"bytes"
	"maps"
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
)

// Store is an open history. It is not safe for concurrent use.
type Store struct {
	db                  *bolt.DB
	path                string
	slot                time.Duration
	index               index
	maxChunks, maxFlows int
}

// Save adds records, all or none, and returns when they are on the disk.
func (s *Store) Save(records []burstcontrol.Record) error {
	if len(records) == 0 {
		return nil
	}
	updated := maps.Clone(s.index)
	err := guarded(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			rates := tx.Bucket(ratesBucket)
			rates.FillPercent = 1 // chunks are added in order
			if err := s.put(rates, records, updated); err != nil {
				return err
			}
			return s.trim(rates, updated)
		})
	})
	if err != nil {
		return s.explain(err)
	}
	s.index = updated
	return nil
}

func (s *Store) put(rates *bolt.Bucket, records []burstcontrol.Record, updated index) error {
	type place struct {
		flow   string
		number int64
	}
	changed := map[place]*chunk{}
	for _, r := range records {
		if r.Slot < 0 { // a clock that has not been set
			continue
		}
		at := place{r.Flow, r.Slot / chunkSlots}
		if changed[at] == nil {
			c := emptyChunk(s.slot, at.flow, at.number)
			key := c.key()
			if value := rates.Get(key); value == nil {
				updated.add(c, key)
			} else if saved, err := decodeChunk(key, value); err != nil {
				return damage{err}
			} else {
				c = saved
			}
			changed[at] = c
		}
		changed[at].counts[r.Slot%chunkSlots] = float32(r.Messages)
	}
	for _, c := range changed {
		if err := rates.Put(c.key(), c.value()); err != nil {
			return err
		}
	}
	return nil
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
