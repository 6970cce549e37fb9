package checkpoint

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// This file keeps two processes from going on with one flow's state in a bucket. No lock is held, so none has to expire.
//
// A process that starts creates the claim of the next epoch, and only then reads the newest manifest. A process that
// runs creates each manifest, and only then looks for a later claim. So either the newcomer sees that manifest, and
// goes on from it, or its writer sees the claim, and stops before it commits any output or removes any file.
//
// Claims and manifests are created on condition that they do not exist, so no two processes share an epoch or a manifest.
// That condition would not do by itself: old manifests are removed, and a writer that had been frozen could make one again.

// Errors of [Open] and [Store.Publish] may wrap these.
var (
	ErrTakenOver = errors.New("has been taken over by another process")
	// ErrMissing says that etcd knows of state that the store lacks.
	ErrMissing = errors.New("does not have that")
)

// Fence is a value that only a flow's present owner can write. Its methods keep trying until they work, ctx ends or the owner is deposed.
type Fence interface {
	// String names the value's key.
	String() string
	Read(ctx context.Context) ([]byte, error)
	Write(ctx context.Context, value []byte) error
}

// pointer is what a fence holds.
type pointer struct {
	Claimed uint64 `json:"claimed"` // the last epoch that was taken
	// Current is a checkpoint that has been current. Where the bucket fences by itself, it is an early one of its epoch.
	Current Version `json:"current"`
	Lineage string  `json:"lineage"`
}

// Open reads a flow's newest manifest, or writes that of an empty start if the flow has never had any state.
// In a bucket it takes over from any process that has the flow open. The context bounds all that the store does.
func Open(ctx context.Context, c Config) (*Store, error) {
	s := newStore(ctx, c)
	last, err := s.readPointer()
	if err != nil {
		return nil, err
	}
	if last.Lineage == "" { // or else a directory that is not there is one that is not mounted
		s.Close, err = s.folder.claim(c.Fence == nil)
		if err != nil {
			return nil, fmt.Errorf("its state cannot be kept in %s: %w", s.folder.path(""), err)
		}
	}
	if err := s.takeOver(last); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) readPointer() (p pointer, err error) {
	if s.config.Fence == nil {
		return p, nil
	}
	value, err := s.config.Fence.Read(s.ctx)
	if err == nil && value != nil && json.Unmarshal(value, &p) != nil {
		err = fmt.Errorf("etcd's record of its checkpoint %w: %.80q", ErrDamaged, value)
	}
	return p, err
}

func (s *Store) writePointer(p pointer) error {
	if s.config.Fence == nil {
		return nil
	}
	value, _ := json.Marshal(p) // it has nothing that can fail
	return s.config.Fence.Write(s.ctx, value)
}

// takeOver starts an epoch from the newest manifest, which is whole even if its owner never made it current.
// That is written again in the new epoch before anything is committed, so whatever a deposed owner may yet write is older.
func (s *Store) takeOver(last pointer) error {
	// A store that is not this flow's is refused here, before a claim has stopped whoever is using it.
	names, fresh, err := s.load(last)
	if err != nil {
		return err
	}
	next := max(last.Claimed, lastEpoch(names)) + 1
	switch {
	case s.config.Bucket != nil:
		if err := s.claim(next, last); err != nil {
			return err
		}
		if _, _, err := s.load(last); err != nil {
			return err
		}
	case s.Epoch > 0: // it was copied from a bucket
		s.epoch = next
	case !fresh:
		return nil
	}
	return s.Publish(new(*s.Manifest))
}

// load sets the store's manifest to the newest, or to that of a fresh start.
func (s *Store) load(last pointer) (names []string, fresh bool, err error) {
	s.Manifest, names, err = readNewest(s.folder, last.Current)
	fresh = errors.Is(err, fs.ErrNotExist)
	switch {
	case last.Lineage != "" && (fresh || errors.Is(err, errNoDir) || err == nil && s.Lineage != last.Lineage):
		err = fmt.Errorf("etcd says that it is at checkpoint %d or later, of lineage %s, but %s %w. Give every node the store that has, "+
			"and see that it is mounted. Or, to start from what is there, delete %v",
			last.Current.Number, last.Lineage, s.folder.path(""), ErrMissing, s.config.Fence)
	case fresh:
		s.Manifest = &Manifest{Flow: s.config.Flow, Lineage: uuid.NewString(), At: time.Now()}
		err = s.config.checkNoneLeftBehind(s.ctx)
	case err == nil && s.Flow != s.config.Flow:
		err = fmt.Errorf("%s holds the state of flow %q", s.folder.path(""), s.Flow)
	}
	return names, fresh, err
}

// checkNoneLeftBehind keeps a move to shared checkpoints from being an empty start.
func (c Config) checkNoneLeftBehind(ctx context.Context) error {
	if c.Bucket == nil || c.DataDir == "" {
		return nil
	}
	own := Place{DataDir: c.DataDir}.folder(ctx, Dir("", c.Flow), nil)
	if _, err := readManifest(own); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("it has state in %s, and none in %v. Copy it there with \"actord state copy\", or remove it", own.path(""), c.Bucket)
}

// claim takes the first epoch that is free, from the given one on.
func (s *Store) claim(epoch uint64, last pointer) error {
	if err := s.checkExclusive(epoch); err != nil {
		return err
	}
	for ; ; epoch++ {
		// An owner that has been deposed fails here, so it cannot take a later epoch than its successor's.
		last.Claimed = epoch
		if err := s.writePointer(last); err != nil {
			return err
		}
		s.epoch = epoch
		if err := s.create(Version{Epoch: epoch}.name(claimKind), []byte(rand.Text())); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// shared returns the folder of a store that is in a bucket.
func (s *Store) shared() *sharedFolder { return s.folder.(*sharedFolder) }

// create returns fs.ErrExist if another has made the file, and the bucket can tell.
func (s *Store) create(name string, data []byte) error {
	err := s.shared().add(name, data)
	if errors.Is(err, errors.ErrUnsupported) && !s.exclusive.Load() { // so etcd or a lock is the fence
		return s.folder.replace(name, data)
	}
	return err
}

func (s *Store) publishShared(m *Manifest) error {
	err := s.create(m.manifest(), m.encode())
	if errors.Is(err, fs.ErrExist) {
		return s.takenOver()
	}
	if err != nil {
		return err
	}
	names, err := s.folder.list()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, s.isSuccessors) {
		return s.takenOver()
	}
	s.listing = names
	// Each write is a revision that etcd keeps, so a bucket that fences by itself is spared all but the first of an epoch.
	if s.exclusive.Load() && s.pointed {
		return nil
	}
	s.pointed = true
	return s.writePointer(pointer{s.epoch, m.Version, m.Lineage})
}

func (s *Store) takenOver() error {
	return fmt.Errorf("%s %w, which goes on from the last checkpoint. Run one process for each store, or have etcd elect one", s.folder.path(""), ErrTakenOver)
}

// hasSuccessor reports whether a later epoch is known to have begun.
func (s *Store) hasSuccessor() bool {
	names, _ := s.folder.list()
	return slices.ContainsFunc(names, s.isSuccessors)
}

// isSuccessors reports whether a file shows that a later epoch has begun.
func (s *Store) isSuccessors(name string) bool {
	v, kind := parseName(name)
	return v.Epoch > s.epoch && (kind == claimKind || kind == manifestName)
}

func lastEpoch(names []string) (last uint64) {
	for _, name := range names {
		if v, kind := parseName(name); !strings.HasPrefix(kind, probeKind) {
			last = max(last, v.Epoch)
		}
	}
	return last
}
