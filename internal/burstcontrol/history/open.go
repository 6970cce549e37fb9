package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/actord/actord/internal/burstcontrol"
)

// FileName is the history's name within a data directory.
const FileName = "history.db"

const (
	version     = 1
	draftPrefix = FileName + ".new-"
	// lockWait is long enough for a process that was just killed to be gone.
	lockWait = 200 * time.Millisecond
)

var metaBucket, versionKey, ratesBucket = []byte("meta"), []byte("version"), []byte("rates")

// damage is a fault in what a file holds, rather than in getting at it.
type damage struct{ cause error }

func (d damage) Error() string {
	return fmt.Sprintf("the file is damaged (%v), and has been left as it is; restore it, or move it away to start a new history", d.cause)
}

// Open opens or creates the history in dir, and locks it. It passes restore
// each record with that slot length, each flow's in order unless the clock was
// set back. If it fails, what restore was given must be discarded.
func Open(dir string, slot time.Duration, restore func(burstcontrol.Record)) (*Store, error) {
	s := &Store{path: filepath.Join(dir, FileName), slot: slot, index: index{}, maxChunks: maxChunks, maxFlows: maxFlows, maxJournal: maxJournal}
	if err := s.open(dir, restore); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) open(dir string, restore func(burstcontrol.Record)) (err error) {
	if _, err := os.Stat(s.path); err != nil {
		if err := create(dir, s.path); err != nil {
			return err
		}
	}
	if err := s.read(restore); err != nil {
		return err
	}
	// With no free list in the file, there is none to be damaged.
	s.db, err = bolt.Open(s.path, 0o600, &bolt.Options{Timeout: lockWait, NoFreelistSync: true})
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // left by a kill, and harmless if it stays
		}
	}
	return nil
}

func (s *Store) explain(err error) error {
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		err = errors.New("another node is using it; give each node a data directory of its own")
	case isFull(err):
		err = fmt.Errorf("the disk is full (%w); what was saved is intact, and saving needs some space to be freed", err)
	}
	return fmt.Errorf("rate history %s: %w", s.path, err)
}

func isFull(err error) bool {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		// bbolt flattens some errors to text.
		if errors.Is(err, errno) || strings.HasSuffix(err.Error(), errno.Error()) {
			return true
		}
	}
	return false
}

// create builds an empty history under another name, and then links it to
// path, which unlike a rename cannot replace a file that is there.
func create(dir, path string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // the next Open tries again
	if err := draft.Close(); err != nil {
		return err
	}
	db, err := bolt.Open(draft.Name(), 0o600, &bolt.Options{NoFreelistSync: true})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		if _, err := tx.CreateBucket(ratesBucket); err != nil {
			return err
		}
		return meta.Put(versionKey, binary.BigEndian.AppendUint32(nil, version))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if os.Link(draft.Name(), path) == nil {
		return nil
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err // another node was first
	}
	return os.Rename(draft.Name(), path) // this file system has no links
}

// read checks the whole file without the means to write to it.
func (s *Store) read(restore func(burstcontrol.Record)) error {
	info, err := os.Stat(s.path)
	if err != nil {
		return err
	}
	if info.Size() == 0 { // bbolt would take it for a new file
		return damage{errors.New("it is empty")}
	}
	db, err := bolt.Open(s.path, 0o600, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if errno := syscall.Errno(0); errors.Is(err, bolterrors.ErrTimeout) || errors.As(err, &errno) {
		return err
	} else if err != nil {
		return damage{err}
	}
	defer db.Close() //nolint:errcheck // nothing was written
	return guarded(func() error {
		return db.View(func(tx *bolt.Tx) error {
			if err := checkPages(s.path, tx); err != nil {
				return damage{err}
			}
			if err := checkVersion(tx); err != nil {
				return err
			}
			return s.readRates(tx.Bucket(ratesBucket), restore)
		})
	})
}

// guarded turns bbolt's panics on a bad page, and faults in its map, into errors.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = damage{fmt.Errorf("%v", r)}
		}
	}()
	return use()
}

func checkVersion(tx *bolt.Tx) error {
	var stored []byte
	if meta := tx.Bucket(metaBucket); meta != nil {
		stored = meta.Get(versionKey)
	}
	if len(stored) != 4 || binary.BigEndian.Uint32(stored) == 0 {
		return damage{errors.New("it has no format version")}
	}
	if v := binary.BigEndian.Uint32(stored); v > version {
		return fmt.Errorf("its format is version %d, newer than the version %d that this actord reads; upgrade actord, or use another data directory", v, version)
	}
	return nil
}

func (s *Store) readRates(rates *bolt.Bucket, restore func(burstcontrol.Record)) error {
	if rates == nil {
		return damage{errors.New("it has no rates")}
	}
	var previous []byte
	return rates.ForEach(func(key, value []byte) error {
		if bytes.Compare(previous, key) >= 0 {
			return damage{errors.New("its records are out of order")}
		}
		previous = key
		read := s.readChunk
		if bytes.Equal(key, entryKey(s.entries)) {
			read = s.readEntry
		}
		if err := read(key, value, restore); err != nil {
			return damage{err}
		}
		return nil
	})
}

func (s *Store) readChunk(key, value []byte, restore func(burstcontrol.Record)) error {
	c, err := decodeChunk(key, value)
	if err != nil {
		return err
	}
	s.index.add(c, key)
	for i, count := range c.counts {
		if c.slot == s.slot && !math.IsNaN(float64(count)) {
			restore(burstcontrol.Record{Flow: c.flow, Slot: c.number*chunkSlots + int64(i), Messages: float64(count)})
		}
	}
	return nil
}

func (s *Store) readEntry(key, value []byte, restore func(burstcontrol.Record)) error {
	e, err := decodeEntry(key, value)
	if err != nil {
		return err
	}
	s.entries, s.journaled = s.entries+1, s.journaled+len(e.records)
	if e.slot == s.slot {
		for _, r := range e.records {
			restore(r)
		}
	}
	return nil
}
