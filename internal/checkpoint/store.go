package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Config says whose checkpoints are to be opened.
type Config struct {
	Place
	Flow string
	// Fence is nil unless the flow's owner is elected.
	Fence Fence
	// Trouble is told how each request to a bucket has gone. Without it, a write is tried only once.
	Trouble func(error)
}

// Fence is a value that only a flow's present owner can write. Its methods keep trying until they work, ctx ends or the owner is deposed.
type Fence interface {
	Read(ctx context.Context) ([]byte, error)
	Write(ctx context.Context, value []byte) error
}

// pointer is what a fence holds.
type pointer struct {
	Claimed uint64  `json:"claimed"` // the last epoch that was taken
	Current Version `json:"current"`
	Lineage string  `json:"lineage"`
}

// Store is a flow's checkpoints.
type Store struct {
	// Manifest is the current one, and is not to be changed.
	*Manifest
	folder folder
	epoch  uint64
	point  func(pointer) error
	Close  func()
}

// Open reads a flow's newest manifest, or writes that of an empty start if the flow has never had any state.
// The context bounds all that the store does.
func Open(ctx context.Context, c Config) (_ *Store, err error) {
	s := &Store{folder: c.folder(ctx, Dir("", c.Flow), c.Trouble), point: func(pointer) error { return nil }, Close: func() {}}
	var last pointer
	if c.Fence != nil {
		if last, err = readPointer(ctx, c.Fence); err != nil {
			return nil, err
		}
		s.point = func(p pointer) error {
			value, _ := json.Marshal(p) // it has nothing that can fail
			return c.Fence.Write(ctx, value)
		}
	}
	if last.Lineage == "" { // or else a directory that is not there is one that is not mounted
		if s.Close, err = s.folder.claim(c.Fence == nil); err != nil {
			return nil, fmt.Errorf("its state cannot be kept in %s: %w", s.folder.path(""), err)
		}
	}
	if err := s.takeOver(ctx, c, last); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func readPointer(ctx context.Context, fence Fence) (p pointer, err error) {
	value, err := fence.Read(ctx)
	if err == nil && value != nil && json.Unmarshal(value, &p) != nil {
		err = fmt.Errorf("etcd's record of its checkpoint %w: %.80q", ErrDamaged, value)
	}
	return p, err
}

// takeOver starts an epoch from the newest manifest, which is whole even if its owner never made it current.
// That is written again in the new epoch before anything is committed, so whatever a deposed owner may yet write is older.
func (s *Store) takeOver(ctx context.Context, c Config, last pointer) error {
	names, err := s.folder.list()
	if err != nil {
		return err
	}
	m, err := readNewest(s.folder, names, last.Current)
	fresh := errors.Is(err, fs.ErrNotExist)
	switch {
	case last.Lineage != "" && (fresh || err == nil && m.Lineage != last.Lineage):
		return fmt.Errorf("etcd says that it is at checkpoint %d of lineage %s, but %s does not have that. Give every node the store that has, "+
			"or, to start from what is there, delete the flow's checkpoint key in etcd", last.Current.Number, last.Lineage, s.folder.path(""))
	case fresh:
		m, err = &Manifest{Flow: c.Flow, Lineage: uuid.NewString(), At: time.Now()}, c.checkNoneLeftBehind(ctx)
	case err == nil && m.Flow != c.Flow:
		err = fmt.Errorf("%s holds the state of flow %q", s.folder.path(""), m.Flow)
	}
	if s.Manifest = m; err != nil || !fresh && m.Epoch == 0 && c.Bucket == nil {
		return err
	}
	if c.Bucket != nil || m.Epoch > 0 {
		for _, name := range names {
			v, _ := parseName(name)
			last.Claimed = max(last.Claimed, v.Epoch)
		}
		last.Claimed++
		if s.epoch, err = last.Claimed, s.point(last); err != nil {
			return err
		}
	}
	return s.Publish(new(*m))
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

// Join reads one manifest, for a node that is to restore from it and write files of its epoch.
func Join(ctx context.Context, c Config, v Version) (*Store, error) {
	s := &Store{folder: c.folder(ctx, Dir("", c.Flow), c.Trouble), epoch: v.Epoch, Close: func() {}}
	var err error
	if s.Manifest, err = readVersion(s.folder, v); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s %w: it is not there, so is the store the same on every node?", s.folder.path(v.manifest()), ErrAway)
	}
	return s, err
}

// readManifest returns fs.ErrNotExist only if there is no sign of there ever having been one.
func readManifest(f folder) (*Manifest, error) {
	names, err := f.list()
	if err != nil {
		return nil, err
	}
	return readNewest(f, names, Version{})
}

// readNewest is told of a version that may be missing from the names, since NFS lists what it has cached.
func readNewest(f folder, names []string, newest Version) (*Manifest, error) {
	hasData := false
	for _, name := range names {
		v, kind := parseName(name)
		if hasData = hasData || kind == segmentKind || kind == outputKind; kind == manifestName && v.compare(newest) > 0 {
			newest = v
		}
	}
	m, err := readVersion(f, newest)
	if errors.Is(err, fs.ErrNotExist) && hasData {
		return nil, fmt.Errorf("%s %w: it has state, but no %s", f.path(""), ErrDamaged, newest.manifest())
	}
	return m, err
}

func readVersion(f folder, v Version) (*Manifest, error) {
	file, _, err := f.open(v.manifest())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxManifest))
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(data)
	if err == nil && m.manifest() != v.manifest() {
		err = fmt.Errorf("%w: it is another checkpoint's", ErrDamaged)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", f.path(v.manifest()), err)
	}
	return m, nil
}

// Publish makes a manifest current, once its files are finished. If it fails, either that one or the last may be.
func (s *Store) Publish(m *Manifest) error {
	m.Epoch = s.epoch
	err := s.folder.replace(m.manifest(), m.encode())
	if err == nil {
		err = s.point(pointer{s.epoch, m.Version, m.Lineage})
	}
	if err == nil {
		s.Manifest = m
	}
	return err
}

// Tidy removes the files that the manifest has released. It leaves those of later
// epochs, so it does no harm even if this owner has been deposed meanwhile.
func (s *Store) Tidy() {
	names, _ := s.folder.list()
	listed := s.files()
	s.folder.remove(slices.DeleteFunc(names, func(name string) bool {
		v, kind := parseName(name)
		_, needed := listed[name]
		ahead := strings.HasPrefix(kind, partKind) && v.Epoch == s.epoch && v.Number > s.Number
		return needed || ahead || kind == "" || name == s.manifest() || v.Epoch > s.epoch
	}))
}

// Reader returns a reader of the current checkpoint.
func (s *Store) Reader() *Reader { return &Reader{Manifest: s.Manifest, folder: s.folder} }
