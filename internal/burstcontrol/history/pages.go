package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"
)

// The layout of a page in bbolt's file format 2, in the machine's byte order.
const (
	pageHeaderBytes   = 16 // id (8), kind (2), count (2), overflow pages (4)
	elementBytes      = 16
	bucketHeaderBytes = 16 // root page (8), sequence (8)
	branchPage        = 1  // elements: offset (4), key size (4), child (8)
	leafPage          = 2  // elements: flags (4), offset (4), key size (4), value size (4)
	bucketFlag        = 1
)

// pageWalk checks the tree of pages by plain reads. bbolt trusts its pages: on
// a damaged one it can loop for ever, or crash in a goroutine of its own.
type pageWalk struct {
	file     *os.File
	pageSize int64
	seen     []bool
}

func checkPages(path string, tx *bolt.Tx) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // nothing was written
	if info, err := file.Stat(); err != nil || info.Size() < tx.Size() {
		return errors.Join(err, errors.New("it has been cut short"))
	}
	pageSize := int64(tx.DB().Info().PageSize)
	w := pageWalk{file, pageSize, make([]bool, tx.Size()/pageSize)}
	return w.visit(uint64(tx.Cursor().Bucket().Root()), nil, nil)
}

// visit checks a page, whose keys must be from low up to high; nil is no bound.
func (w *pageWalk) visit(id uint64, low, high []byte) error {
	bad := fmt.Errorf("page %d is malformed", id)
	header := make([]byte, pageHeaderBytes)
	if id < 2 || id >= uint64(len(w.seen)) {
		return bad
	}
	if _, err := w.file.ReadAt(header, int64(id)*w.pageSize); err != nil {
		return err
	}
	pages := 1 + uint64(binary.NativeEndian.Uint32(header[12:]))
	if binary.NativeEndian.Uint64(header) != id || id+pages > uint64(len(w.seen)) {
		return bad
	}
	for i := id; i < id+pages; i++ {
		if w.seen[i] {
			return bad
		}
		w.seen[i] = true
	}
	page := make([]byte, int64(pages)*w.pageSize)
	if _, err := w.file.ReadAt(page, int64(id)*w.pageSize); err != nil {
		return err
	}
	return w.visitElements(page, low, high, bad)
}

type element struct {
	key    []byte
	child  uint64
	bucket []byte
}

func (w *pageWalk) visitElements(page, low, high []byte, bad error) error {
	elements, ok := parseElements(page)
	if !ok {
		return bad
	}
	for i, e := range elements {
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		var err error
		switch {
		case bytes.Compare(e.key, low) < 0 || next != nil && bytes.Compare(e.key, next) >= 0:
			err = bad
		case e.child != 0:
			err = w.visit(e.child, e.key, next)
		case e.bucket == nil:
		case binary.NativeEndian.Uint64(e.bucket) != 0:
			err = w.visit(binary.NativeEndian.Uint64(e.bucket), nil, nil)
		default: // a small bucket's page is inside its value
			err = w.visitElements(e.bucket[bucketHeaderBytes:], nil, nil, bad)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parseElements(page []byte) ([]element, bool) {
	if len(page) < pageHeaderBytes {
		return nil, false
	}
	kind, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderBytes+count*elementBytes > len(page) {
		return nil, false
	}
	elements := make([]element, count)
	// Keys and values follow the elements with no space between, so a count
	// that has shrunk, and would hide records, shows as a wrong offset.
	next := uint64(pageHeaderBytes + count*elementBytes)
	for i := range elements {
		at := pageHeaderBytes + i*elementBytes
		field := func(n int) uint64 { return uint64(binary.NativeEndian.Uint32(page[at+4*n:])) }
		offset, keySize, valueSize := field(0), field(1), uint64(0)
		if kind == leafPage {
			offset, keySize, valueSize = field(1), field(2), field(3)
		}
		start := uint64(at) + offset
		if start != next || keySize == 0 || start+keySize+valueSize > uint64(len(page)) {
			return nil, false
		}
		next = start + keySize + valueSize
		e := &elements[i]
		e.key = page[start : start+keySize]
		if kind == branchPage {
			if e.child = binary.NativeEndian.Uint64(page[at+8:]); e.child == 0 {
				return nil, false
			}
		} else if field(0)&bucketFlag != 0 {
			if e.bucket = page[start+keySize : next]; len(e.bucket) < bucketHeaderBytes {
				return nil, false
			}
		}
	}
	// Only a bucket's first page can be empty, and then nothing follows its header.
	return elements, count > 0 || len(bytes.Trim(page[pageHeaderBytes:], "\x00")) == 0
}
