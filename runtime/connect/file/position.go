package file

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
)

// headSize is how much of its start a file is known by.
const headSize = 4096

// position is how far a file has been read, and how to know it again. Checkpoints hold it.
type position struct {
	// As last seen.
	Path           string
	Inode          uint64
	Size, Modified int64

	Offset, Lines int64  // of its text, which may be compressed
	Unread        int64  // bytes of the file
	Head          uint32 // the checksum of up to headSize bytes of what has been read
	Last          uint32 // that of the last line
	LastSize      int64
	Unended       bool // the last line had no "\n"
	Rotated       bool // it has left the name at which it was written
	Closed        bool // it has been read to its end, and is not expected to grow
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func (p *position) see(info fs.FileInfo) {
	p.Inode, p.Size, p.Modified = inode(info), info.Size(), info.ModTime().UnixNano()
}

func (p *position) isUnchanged(info fs.FileInfo) bool {
	return p.Size == info.Size() && p.Modified == info.ModTime().UnixNano()
}

// pass moves past a line, with its end.
func (p *position) pass(line []byte) {
	if p.Offset < headSize {
		p.Head = crc32.Update(p.Head, castagnoli, line[:min(len(line), headSize-int(p.Offset))])
	}
	p.Offset += int64(len(line))
	p.Last, p.LastSize, p.Unended = checksum(line), int64(len(line)), line[len(line)-1] != '\n'
}

// begins reports whether a text that starts with head may be the one that has been read.
func (p *position) begins(head []byte) bool {
	n := int(min(p.Offset, headSize))
	return len(head) >= n && checksum(head[:n]) == p.Head
}

// follows reads as much as the last line, and reports whether it is that.
func (p *position) follows(text io.Reader) (bool, error) {
	sum := crc32.New(castagnoli)
	_, err := io.CopyN(sum, text, p.LastSize)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return sum.Sum32() == p.Last, err
}

// isIn reports whether a file that is not compressed has what has been read.
func (p *position) isIn(file io.ReaderAt) (bool, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, headSize))
	if err != nil || !p.begins(head) {
		return false, err
	}
	return p.follows(io.NewSectionReader(file, p.Offset-p.LastSize, p.LastSize))
}

func isGzip(head []byte) bool { return bytes.HasPrefix(head, []byte("\x1f\x8b")) }

// checkText is given the start of the first line, and refuses what would be read as nonsense.
func checkText(head []byte) error {
	for _, kind := range []struct{ magic, name string }{
		{"\xff\xfe", "UTF-16"}, {"\xfe\xff", "UTF-16"}, {"\x00\x00\xfe\xff", "UTF-32"}, {"\x1f\x8b", "compressed twice"},
		{"PK\x03\x04", "a zip archive"}, {"\x28\xb5\x2f\xfd", "compressed with zstd"}, {"\xfd7zXZ\x00", "compressed with xz"},
		{"BZh91AY&SY", "compressed with bzip2"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return fmt.Errorf("it is %s; only UTF-8 and its like can be read, plain or compressed with gzip", kind.name)
		}
	}
	if !bytes.HasSuffix(head, []byte("\n")) && bytes.Contains(bytes.TrimRight(head, "\r"), []byte("\r")) {
		return errors.New(`its lines end in "\r" alone; only "\n" and "\r\n" are read as ends`)
	}
	return nil
}
