package file

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
)

// This file gets at the text that is in a file.

// start is how a file's text begins.
type start struct {
	isGzip bool
	// hole counts the NUL bytes before the first line. They are no part of the text: a writer
	// leaves them when it keeps its offset in a file that has been truncated.
	hole int64
	head []byte // up to headSize bytes after the hole
}

const gzipMagic = "\x1f\x8b"

// readStart returns what there is of a compressed file that is damaged or unfinished.
func readStart(file *os.File) (start, error) {
	head, err := readAt(file, 0, headSize)
	switch {
	case err != nil || len(head) == 0 || string(head) == gzipMagic[:1]:
		return start{}, err
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		var s start
		text, err := unzip(file)
		if err == nil {
			s, err = startAfterHole(text)
		}
		s.isGzip = true
		return s, onlyOfDisk(err)
	case head[0] == 0:
		from := firstData(file)
		s, err := startAfterHole(io.NewSectionReader(file, from, math.MaxInt64-from))
		s.hole += from
		return s, err
	}
	return start{head: head}, nil
}

func startAfterHole(text io.Reader) (s start, err error) {
	buffered := bufio.NewReaderSize(text, headSize)
	for {
		s.head, err = buffered.Peek(headSize)
		zeros := len(s.head) - len(bytes.TrimLeft(s.head, "\x00"))
		if zeros == 0 {
			break
		}
		s.hole += int64(zeros)
		_, _ = buffered.Discard(zeros) // they are in the buffer
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return s, err
}

// headFor returns the head as a position counts it. A stored one may have taken the hole for text.
func (s start) headFor(p *position) []byte {
	switch {
	case p.Hole == s.hole:
		return s.head
	case p.Hole > s.hole:
		return nil
	}
	return append(make([]byte, min(s.hole-p.Hole, headSize)), s.head...)
}

func unzip(file io.ReaderAt) (*gzip.Reader, error) {
	return gzip.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))
}

// onlyOfDisk drops an error that is about a file's content, and keeps one that is about reading it.
func onlyOfDisk(err error) error {
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
		return err
	}
	return nil
}

// members reads a gzip file that may still be growing. It tells its source when the end of
// the file would be a proper one, which is between two members.
type members struct {
	source    *bufio.Reader
	current   gzip.Reader
	isBetween bool
}

func (m *members) Read(b []byte) (int, error) {
	for {
		if m.isBetween {
			if _, err := m.source.Peek(1); err != nil {
				return 0, err
			}
			m.isBetween = false
			if err := m.current.Reset(m.source); err != nil {
				return 0, err
			}
			m.current.Multistream(false)
		}
		n, err := m.current.Read(b)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		m.isBetween = true
		if n > 0 {
			return n, nil
		}
	}
}

// checkStart refuses a text that would be read as nonsense.
func checkStart(head []byte) error {
	for _, kind := range []struct{ magic, name string }{
		{"\xff\xfe", "UTF-16 or UTF-32"}, {"\xfe\xff", "UTF-16 or UTF-32"}, {gzipMagic, "compressed twice"},
		{"PK\x03\x04", "a zip archive"}, {"\x28\xb5\x2f\xfd", "compressed with zstd"}, {"\xfd7zXZ\x00", "compressed with xz"},
		{"BZh91AY&SY", "compressed with bzip2"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return fmt.Errorf("it is %s; only UTF-8 and its like can be read, plain or compressed with gzip", kind.name)
		}
	}
	if !bytes.Contains(head, []byte("\n")) && bytes.Contains(bytes.TrimRight(head, "\r"), []byte("\r")) {
		return errors.New(`its lines end in "\r" alone; only "\n" and "\r\n" are read as ends`)
	}
	return nil
}
