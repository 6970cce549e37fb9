package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/actord/actord/internal/trouble"
)

// Config says whose checkpoints are to be opened.
type Config struct {
	Place
	Flow string
	// Fence is nil unless the flow's owner is elected.
	Fence Fence
	// Exclusive, which may be nil, is set once the bucket is seen to let only one writer create a file. It spares later calls of Open that probe.
	Exclusive *atomic.Bool
	// Trouble is told how each request to a bucket has gone. Without it, no request is tried for longer than some seconds.
	Trouble func(error)
	// Troubles, which may be nil, shows the requests that are being tried again, files that cannot be removed, and a lack of room.
	Troubles *trouble.Board
}

// Store is a flow's checkpoints.
type Store struct {
	// Manifest is the current one, and is not to be changed.
	*Manifest
	Close func()

	ctx    context.Context
	config Config
	folder folder
	epoch  uint64
	// exclusive says that the bucket lets only one writer create a file. It then fences without etcd's help.
	exclusive *atomic.Bool
	pointed   bool     // etcd has been told of a checkpoint of this epoch
	listing   []string // the bucket's files, as Publish last saw them
	census    Census
}

func newStore(ctx context.Context, c Config) *Store {
	var note func(error)
	if c.Trouble != nil {
		note = func(err error) {
			c.Trouble(err)
			c.Troubles.Set("the store of checkpoints", err)
		}
	}
	return &Store{ctx: ctx, config: c, folder: c.folder(ctx, Dir("", c.Flow), note), exclusive: cmp.Or(c.Exclusive, new(atomic.Bool)), Close: func() {}}
}

// Join reads one manifest, for a node that is to restore from it and write files of its epoch.
func Join(ctx context.Context, c Config, v Version) (*Store, error) {
	s := newStore(ctx, c)
	s.epoch = v.Epoch
	var err error
	s.Manifest, err = readVersion(s.folder, v)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s %w: it is not there, so is the store the same on every node?", s.folder.path(v.manifest()), ErrAway)
	}
	return s, err
}

// readManifest returns fs.ErrNotExist only if there is no sign of there ever having been one.
func readManifest(f folder) (*Manifest, error) {
	m, _, err := readNewest(f, Version{})
	return m, err
}

// readNewest is readManifest for a caller that knows of one checkpoint, and wants the names of the files too.
// A job that is running may remove a manifest that has just been listed, so one counts as missing only if it is so twice.
func readNewest(f folder, known Version) (*Manifest, []string, error) {
	var missed *Version
	for {
		names, err := f.list()
		if err != nil {
			return nil, nil, err
		}
		newest, hasData := newestOf(names, known)
		m, err := readVersion(f, newest)
		switch {
		case !errors.Is(err, fs.ErrNotExist), !hasData && newest == known:
			return m, names, err
		case missed != nil && *missed == newest:
			return nil, nil, fmt.Errorf("%s %w: it has state, but no %s", f.path(""), ErrDamaged, newest.manifest())
		}
		missed = &newest
	}
}

func newestOf(names []string, known Version) (newest Version, hasData bool) {
	newest = known
	for _, name := range names {
		v, kind := parseName(name)
		hasData = hasData || kind == segmentKind || kind == outputKind
		if kind == manifestName && v.compare(newest) > 0 {
			newest = v
		}
	}
	return newest, hasData
}

func readVersion(f folder, v Version) (*Manifest, error) {
	data, err := readFile(f, v.manifest())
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

// readFile is for files that are no larger than a manifest.
func readFile(f folder, name string) ([]byte, error) {
	file, _, err := f.open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxManifest))
}

// Publish makes a manifest current, once its files are finished. If it fails, either that one or the last may be.
// It returns [ErrTakenOver] if another process has opened the store since this one did.
func (s *Store) Publish(m *Manifest) error {
	m.Epoch = s.epoch
	var err error
	if s.config.Bucket == nil {
		err = s.folder.replace(m.manifest(), m.encode())
	} else {
		err = s.publishShared(m)
	}
	if err != nil {
		return explainFull(err)
	}
	s.Manifest = m
	return nil
}

// Tidy removes the files that the manifest has released, and then sees whether the store has room to go on.
// It leaves the files of later epochs, so it does no harm even if this owner has been deposed meanwhile.
func (s *Store) Tidy() {
	names := s.listing
	s.listing = nil
	var err error
	if names == nil {
		names, err = s.folder.list()
	}
	if err == nil {
		err = s.folder.remove(s.garbage(names))
	}
	s.config.Troubles.Set("removing old checkpoints", err)
	s.config.Troubles.Set("room for checkpoints", s.checkRoom())
}

// garbage returns those of the names that nothing will need again.
func (s *Store) garbage(names []string) []string {
	listed := s.files()
	return slices.DeleteFunc(names, func(name string) bool {
		v, kind := parseName(name)
		if _, needed := listed[name]; needed || kind == "" || name == s.manifest() || v.Epoch > s.epoch {
			return true
		}
		if v.Epoch < s.epoch {
			return false
		}
		// A probe of this epoch may be under way.
		ahead := strings.HasPrefix(kind, partKind) && v.Number > s.Number
		return ahead || kind == claimKind || strings.HasPrefix(kind, probeKind)
	})
}

// Reader returns a reader of the current checkpoint.
func (s *Store) Reader() *Reader {
	return &Reader{Manifest: s.Manifest, folder: s.folder, store: s, whole: s.Manifest}
}

// Census returns what its reader's Records could not check by itself.
func (s *Store) Census() Census { return s.census }
