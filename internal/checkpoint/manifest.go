package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
)

const (
	// version is the newest that can be read. It is written only if the manifest lists a part, so that others stay readable by older programs.
	version     = 2
	heading     = "actord checkpoint %d\n"
	maxManifest = 256 << 20
)

// Manifest says what a checkpoint is made of.
type Manifest struct {
	Flow string `json:"flow"`
	// Lineage is the same in all the checkpoints that follow from one empty start, and in their copies.
	Lineage string `json:"lineage"`
	Version
	At time.Time `json:"at"`
	// Horizon is the newest of the segments that are being emptied.
	Horizon   uint64   `json:"horizon"`
	LastTable uint32   `json:"last_table"`
	Stages    []Stage  `json:"stages"`
	Segments  []File   `json:"segments"` // oldest first
	Outputs   []Output `json:"outputs"`
	// Holders says what is in the segments of each writer that has any, so that a node can pass over those of no use to it.
	Holders []Holder `json:"holders,omitempty"`
}

// Stage is one that keeps state.
type Stage struct {
	Name        string  `json:"name"`
	Kind        string  `json:"kind"`
	Dispensable bool    `json:"dispensable,omitempty"`
	Watermark   int64   `json:"watermark"`
	Tables      []Table `json:"tables"`
	// Flushed says that the end of input has released some of what it held before its time.
	Flushed bool `json:"flushed,omitempty"`
	// Committed, of a committing sink, has the number and the checksum in the last marker that its destination is known to have.
	Committed *File `json:"committed,omitempty"`
	// Sink is nil in other stages, and in older checkpoints. Read it with AsSink.
	Sink *Sink `json:"sink,omitempty"`
}

// Sink is what a committing sink knows of its destination.
type Sink struct {
	// MarkedAs is the stage's name under which its marker is stored. It outlasts a renaming.
	MarkedAs string `json:"marked_as"`
	// Since is the last checkpoint whose output the stage does not know of, because it is newer or has been told to forget that.
	Since uint64 `json:"since,omitempty"`
	// Destination is the committer's name for the last destination that was found to be the sink's own.
	Destination string `json:"destination,omitempty"`
	// Label is the last of the user's labels under which the destination has had a marker.
	Label string `json:"label,omitempty"`
}

// AsSink returns what a committing sink knows of its destination.
func (s Stage) AsSink() Sink {
	if s.Sink == nil {
		return Sink{MarkedAs: s.Name}
	}
	return *s.Sink
}

// Table is one kind of a stage's records. Its ID changes whenever its types do.
type Table struct {
	ID      uint32        `json:"id"`
	Name    string        `json:"name"`
	Key     *codec.Schema `json:"key"`
	Value   *codec.Schema `json:"value"`
	Records int64         `json:"records"`
	Bytes   int64         `json:"bytes"`
}

// File is a segment or an output.
type File struct {
	Version
	Writer int `json:"writer,omitempty"`
	// Part numbers, from 1, a file of output that was written ahead of the checkpoint which lists it. It is 0 in any other.
	Part     int    `json:"part,omitempty"`
	Size     int64  `json:"size"`
	Payload  int64  `json:"payload"` // its size, less headers
	Checksum uint32 `json:"checksum"`
}

// Output is a file of values that some sinks have yet to commit. Each sink commits its outputs in the manifest's order.
type Output struct {
	File
	At     time.Time `json:"at"`
	Tables []uint32  `json:"tables"`
}

// Holder is one writer of one epoch.
type Holder struct {
	Epoch  uint64 `json:"epoch"`
	Writer int    `json:"writer"`
	Held   []Held `json:"held"`
}

// Wrote reports whether a file is the holder's.
func (h Holder) Wrote(f File) bool { return f.Epoch == h.Epoch && f.Writer == h.Writer }

// Held is the key groups of a table that one shard of its stage has, as plan.Groups deals them. With no Shards it is all.
type Held struct {
	Table    uint32 `json:"table"`
	Replicas int    `json:"replicas,omitempty"`
	Shards   int    `json:"shards,omitempty"`
	Shard    int    `json:"shard,omitempty"`
}

// files returns those that it lists, by name.
func (m *Manifest) files() map[string]File {
	files := map[string]File{}
	for _, f := range m.Segments {
		files[f.name(segmentKind)] = f
	}
	for _, o := range m.Outputs {
		files[o.name(outputKind)] = o.File
	}
	return files
}

// LastPart returns the highest number of any part that it lists, or 0.
func (m *Manifest) LastPart() (last int) {
	for _, o := range m.Outputs {
		last = max(last, o.Part)
	}
	return last
}

// Size returns that of its files.
func (m *Manifest) Size() (bytes int64) {
	for _, f := range m.files() {
		bytes += f.Size
	}
	return bytes
}

// Records returns how many its tables have.
func (m *Manifest) Records() (n int64) {
	for _, s := range m.Stages {
		n += s.Records()
	}
	return n
}

// Records returns how many its tables have.
func (s Stage) Records() (n int64) {
	for _, t := range s.Tables {
		n += t.Records
	}
	return n
}

// HadFlushed reports whether a stage of that name is Flushed.
func (m *Manifest) HadFlushed(stage string) bool {
	return slices.ContainsFunc(m.Stages, func(s Stage) bool { return s.Name == stage && s.Flushed })
}

// HasTable reports whether a stage has a table of that name, be it empty.
func (m *Manifest) HasTable(stage, table string) bool {
	return slices.ContainsFunc(m.Stages, func(s Stage) bool {
		return s.Name == stage && slices.ContainsFunc(s.Tables, func(t Table) bool { return t.Name == table })
	})
}

// Awaits reports whether a stage has values in an output.
func (s Stage) Awaits(o Output) bool {
	return slices.ContainsFunc(s.Tables, func(t Table) bool { return slices.Contains(o.Tables, t.ID) })
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (m *Manifest) encode() []byte {
	body, _ := json.Marshal(m) // it has nothing that can fail
	written := 1
	if m.LastPart() > 0 {
		written = version
	}
	return seal(append(fmt.Appendf(nil, heading, written), body...))
}

func seal(data []byte) []byte { return fmt.Appendf(data, "\n%08x\n", crc32.Checksum(data, castagnoli)) }

// Errors in reading a checkpoint wrap one of these, or the disk's.
var (
	ErrDamaged = errors.New("is damaged")
	ErrNewer   = errors.New("was written by a newer actord")
)

func decodeManifest(data []byte) (*Manifest, error) {
	var written int
	first, body, _ := bytes.Cut(data, []byte("\n"))
	if _, err := fmt.Sscanf(string(first)+"\n", heading, &written); err != nil || written < 1 {
		return nil, fmt.Errorf("%w: it does not begin as a manifest does", ErrDamaged)
	}
	if written > version {
		return nil, fmt.Errorf("%w: its format is version %d, and this one reads up to %d", ErrNewer, written, version)
	}
	body, _, _ = bytes.Cut(body, []byte("\n"))
	if !bytes.Equal(seal(slices.Concat(first, []byte("\n"), body)), data) {
		return nil, fmt.Errorf("%w: it is cut short, or its checksum is wrong", ErrDamaged)
	}
	m := new(Manifest)
	err := json.Unmarshal(body, m)
	for _, s := range m.Stages {
		for _, t := range s.Tables {
			err = errors.Join(err, t.Key.Resolve(), t.Value.Resolve())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return m, nil
}
