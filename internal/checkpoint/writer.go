package checkpoint

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/actord/actord/internal/disk"
)

// Writer writes a segment or an output. There is no file until its first block.
type Writer struct {
	File
	folder folder
	name   string
	file   disk.File
	buffer []byte
	err    error
}

// Segment begins a writer's segment of a checkpoint of this epoch.
func (s *Store) Segment(number uint64, writer int) *Writer {
	return s.writer(segmentKind, number, writer)
}

// Output is as Segment.
func (s *Store) Output(number uint64, writer int) *Writer {
	return s.writer(outputKind, number, writer)
}

// Part begins a file of output that is written ahead of the checkpoint that will list it. Parts are numbered from 1.
// It may be called, and the Writer used, on any goroutine.
func (s *Store) Part(number uint64, writer, part int) *Writer {
	f := File{Version: Version{s.epoch, number}, Writer: writer, Part: part}
	return &Writer{File: f, folder: s.folder, name: f.name(outputKind)}
}

func (s *Store) writer(kind string, number uint64, writer int) *Writer {
	f := File{Version: Version{s.epoch, number}, Writer: writer}
	return &Writer{File: f, folder: s.folder, name: f.name(kind)}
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
		w.file, w.err = w.folder.create(w.name)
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
		return explainFull(w.err)
	}
	return explainFull(disk.Finish(w.file, w.err))
}
