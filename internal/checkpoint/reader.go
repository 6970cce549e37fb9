package checkpoint

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"github.com/actord/actord/internal/state"
)

// Reader reads one checkpoint.
type Reader struct {
	*Manifest
	// Progress, if it is not nil, is told of each so many bytes that are read. Its error ends the reading.
	Progress func(bytes int) error

	folder folder
	held   map[string]heldFile
	// Of a store's reader, whose caller may replace Manifest by one with fewer files.
	store *Store
	whole *Manifest
}

// Visit is given a record, which is valid only during the call, with its table and the number of its file.
type Visit func(table uint32, r *state.Raw, number uint64) error

// Values visits those of an output, in order.
func (r *Reader) Values(o Output, visit Visit) error {
	return r.blocks(o.name(outputKind), o.File, func(table uint32, block []byte) error {
		return r.visitAll(o.name(outputKind), sifted{table, o.File, block, blockHeader + len(block)}, visit)
	})
}

func (r *Reader) visitAll(name string, b sifted, visit Visit) (err error) {
	var raw state.Raw
	for rest := b.records; len(rest) > 0; {
		if rest, err = raw.Parse(rest); err != nil {
			return r.damaged(name, "%w", err)
		}
		if err := visit(b.table, &raw, b.file.Number); err != nil {
			return err
		}
	}
	return r.progress(b.read)
}

func (r *Reader) progress(bytes int) error {
	if r.Progress == nil {
		return nil
	}
	return r.Progress(bytes)
}

func (r *Reader) damaged(name, format string, args ...any) error {
	return fmt.Errorf("%s %w: %w", r.folder.path(name), ErrDamaged, fmt.Errorf(format, args...))
}

// blocks visits each block of a file, once it has checked it.
func (r *Reader) blocks(name string, f File, visit func(table uint32, block []byte) error) error {
	file, err := r.open(name, f)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var header [blockHeader]byte
	var block []byte
	var checksum uint32
	for in, at := bufio.NewReader(file), int64(0); at < f.Size; at += blockHeader + int64(len(block)) {
		if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.ErrUnexpectedEOF) {
			return r.damaged(name, "it ends within a block")
		} else if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
		length := int64(binary.LittleEndian.Uint32(header[4:]))
		if length > min(f.Size-at-blockHeader, 3<<29) {
			return r.damaged(name, "the block at byte %d runs past its end", at)
		}
		block = slices.Grow(block[:0], int(length))[:length]
		if _, err := io.ReadFull(in, block); err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
		if checksum = crc32.Update(crc32.Update(checksum, castagnoli, header[:8]), castagnoli, block); checksum != binary.LittleEndian.Uint32(header[8:]) {
			return r.damaged(name, "the block at byte %d has the wrong checksum", at)
		}
		if err := visit(binary.LittleEndian.Uint32(header[:]), block); err != nil {
			return err
		}
	}
	if checksum != f.Checksum {
		return r.damaged(name, "it is not the file that the manifest lists")
	}
	return nil
}

type heldFile struct {
	io.ReadCloser
	size int64
}

func (r *Reader) open(name string, f File) (_ io.ReadCloser, err error) {
	file, held := r.held[name]
	if delete(r.held, name); !held {
		file.ReadCloser, file.size, err = r.folder.open(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if r.store != nil && r.store.hasSuccessor() { // which has removed it
			return nil, r.store.takenOver()
		}
		return nil, r.damaged(name, "it is missing")
	case err != nil:
		return nil, err
	case file.size != f.Size:
		_ = file.Close()
		return nil, r.damaged(name, "it has %d bytes, and should have %d", file.size, f.Size)
	}
	return file, nil
}
