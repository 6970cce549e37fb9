package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/disk"
)

// Dir returns where a flow's checkpoints are in a data directory.
func Dir(dataDir, flow string) string {
	var name strings.Builder
	for _, b := range []byte(flow) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' {
			name.WriteByte(b)
		} else {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	const longest = 200
	if name.Len() > longest {
		return filepath.Join(dataDir, flowsDir, fmt.Sprintf("%.100s%x", &name, sha256.Sum256([]byte(flow))))
	}
	return filepath.Join(dataDir, flowsDir, name.String())
}

const flowsDir = "flows"

// Store is a flow's directory, which it has to itself until Close.
type Store struct {
	// Manifest is the current one, and is not to be changed.
	*Manifest
	disk  disk.Disk
	dir   string
	Close func()
}

// Open reads a flow's manifest, or writes that of an empty start if the flow has never had any state.
func Open(dataDir, flow string) (*Store, error) {
	s, err := lock(Dir(dataDir, flow))
	if err != nil {
		return nil, err
	}
	s.Manifest, err = readManifest(s.disk, s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = s.Publish(&Manifest{Flow: flow, Lineage: uuid.NewString(), At: time.Now()})
	} else if err == nil && s.Flow != flow {
		err = fmt.Errorf("%s holds the state of flow %q", s.dir, s.Flow)
	} else if err == nil {
		err = s.disk.SyncDir(s.dir) // the last owner may have died before it did
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func lock(dir string) (s *Store, err error) {
	s = &Store{disk: disk.System, dir: dir}
	if s.Close, err = s.disk.Lock(dir); err != nil {
		return nil, fmt.Errorf("its state cannot be kept in %s: %w", dir, err)
	}
	return s, nil
}

func isData(name string) bool {
	return filepath.Ext(name) == ".segment" || filepath.Ext(name) == ".output"
}

// Publish makes a manifest current, once its files are finished. If it fails, either that one or the last may be.
func (s *Store) Publish(m *Manifest) error {
	err := s.disk.SyncDir(s.dir)
	if err == nil {
		err = disk.Replace(s.disk, filepath.Join(s.dir, manifestName), m.encode())
	}
	if err == nil {
		s.Manifest = m
	}
	return err
}

// Tidy removes the files that the manifest does not list. Any that it cannot will go another time.
func (s *Store) Tidy() {
	names, _ := s.disk.List(s.dir)
	listed := s.files()
	for _, name := range names {
		if _, needed := listed[name]; !needed && isData(name) {
			_ = s.disk.Remove(filepath.Join(s.dir, name))
		}
	}
}

// Reader returns a reader of the current checkpoint.
func (s *Store) Reader() *Reader { return &Reader{Manifest: s.Manifest, disk: s.disk, Dir: s.dir} }

// Writer writes a segment or an output. There is no file until its first block.
type Writer struct {
	File
	store  *Store
	name   string
	file   disk.File
	buffer []byte
	err    error
}

// Segment and Output begin a file of the next checkpoint.
func (s *Store) Segment() *Writer { return s.writer(segmentName(s.Number + 1)) }

// Output is as Segment.
func (s *Store) Output() *Writer { return s.writer(outputName(s.Number + 1)) }

func (s *Store) writer(name string) *Writer {
	return &Writer{File: File{Number: s.Number + 1}, store: s, name: name}
}

const blockHeader = 12

// Add adds a block of records. Finish returns any error.
func (w *Writer) Add(table uint32, records []byte) {
	const worthWriting = 32 << 10
	header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, table), uint32(len(records)))
	w.Checksum = crc32.Update(crc32.Update(w.Checksum, castagnoli, header), castagnoli, records)
	w.buffer = binary.LittleEndian.AppendUint32(append(w.buffer, header...), w.Checksum)
	w.Size, w.Payload = w.Size+blockHeader+int64(len(records)), w.Payload+int64(len(records))
	if w.buffer = append(w.buffer, records...); len(w.buffer) >= worthWriting {
		w.flush()
	}
}

func (w *Writer) flush() {
	if w.file == nil && w.err == nil {
		w.file, w.err = disk.Create(w.store.disk, filepath.Join(w.store.dir, w.name))
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
}

// Finish makes the file last, unless err says that its checkpoint has failed. It returns the first error.
func (w *Writer) Finish(err error) error {
	if err != nil {
		w.err = err
	} else if len(w.buffer) > 0 {
		w.flush()
	}
	if w.file == nil {
		return w.err
	}
	return disk.Finish(w.file, w.err)
}
