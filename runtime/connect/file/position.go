package file

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
)

// headSize is how much of its start a text is known by.
const headSize = 4096

// position is how far a generation has been read, and how to know it again. Checkpoints hold it, so fields
// can be added but not renamed, and the zero value of a new one must suit the positions that lack it.
type position struct {
	// Where it was last seen. A round of identification decides these, and [position.moveTo] copies them.
	Path     string // as the pattern spells it, if it matches
	Inode    uint64
	Born     int64  // when the inode was made, or 0 if that is not known
	Dir      uint64 // the inode of its directory
	Log      string // the real path of its log's current file
	Followed string // the path by which the pattern matched that, if it did
	Since    int64  // no later generation of its log was last written before this
	Rotated  bool   // it has left the name at which it was written
	Closed   bool   // no writer has it, since it is a copy, compressed or deleted
	Ignored  bool   // it was rotated out of the pattern before its log was first read
	Length   uint32 // of the text of one that is ignored, modulo 2³²

	// How far it has been read. Its reader decides these.
	Size, Modified int64  // of the file
	Unread         int64  // bytes of the file
	Offset, Lines  int64  // of its text, which may be compressed
	Hole           int64  // the NUL bytes before its first line, which Offset counts
	Head           uint32 // the checksum of up to headSize bytes of what has been read
	First, Last    uint32 // those of the first line that was seen, up to headSize, and of the last that was read
	FirstSize      int64
	LastSize       int64
	Unended        bool // the last line had no "\n"
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// moveTo takes another position's place, and keeps its own progress.
func (p *position) moveTo(to *position) {
	p.Path, p.Inode, p.Born, p.Dir = to.Path, to.Inode, to.Born, to.Dir
	p.Log, p.Followed, p.Since = to.Log, to.Followed, to.Since
	p.Rotated, p.Closed, p.Ignored, p.Length = to.Rotated, to.Closed, to.Ignored, to.Length
}

func (p *position) see(info fs.FileInfo) {
	p.Size, p.Modified = info.Size(), info.ModTime().UnixNano()
}

func (p *position) isUnchanged(info fs.FileInfo) bool {
	return p.Size == info.Size() && p.Modified == info.ModTime().UnixNano()
}

// isAtStart reports whether no line has been read.
func (p *position) isAtStart() bool { return p.Offset == p.Hole }

// hasText reports whether any text has been seen. Without any, every file would seem to continue the position.
func (p *position) hasText() bool { return p.Offset > 0 || p.FirstSize > 0 }

// begin puts a position before a text's first line. Knowing that line tells the text from others before any is read.
func (p *position) begin(s start) {
	if len(s.head) == 0 {
		return
	}
	first := s.head
	if end := bytes.IndexByte(first, '\n'); end >= 0 {
		first = first[:end+1]
	}
	p.Hole, p.Offset = s.hole, s.hole
	p.First, p.FirstSize = checksum(first), int64(len(first))
}

// jumpTo puts a position at an offset that was not reached line by line, in a text that starts with s.
func (p *position) jumpTo(s start, offset int64) {
	p.begin(s)
	p.Offset, p.Head = offset, checksum(s.head[:min(int64(len(s.head)), offset-s.hole)])
	p.Last, p.LastSize, p.Unended, p.Unread = 0, 0, false, 0
}

// pass moves past some text. The last tail bytes of it are what the position's end is known by.
func (p *position) pass(text []byte, tail int) {
	if room := headSize - (p.Offset - p.Hole); room > 0 {
		p.Head = crc32.Update(p.Head, castagnoli, text[:min(int64(len(text)), room)])
	}
	p.Offset += int64(len(text))
	p.Last, p.LastSize = checksum(text[len(text)-tail:]), int64(tail)
	p.Unended = text[len(text)-1] != '\n'
}

func (p *position) hasFirstLineOf(head []byte) bool {
	return int64(len(head)) >= p.FirstSize && checksum(head[:p.FirstSize]) == p.First
}

// hasHead reports whether a text that has head after its hole starts as this one did.
func (p *position) hasHead(head []byte) bool {
	n := min(p.Offset-p.Hole, headSize)
	return int64(len(head)) >= n && p.hasFirstLineOf(head) && checksum(head[:n]) == p.Head
}

// hasLastLine reads as much as the last line, and reports whether it is that.
func (p *position) hasLastLine(text io.Reader) (bool, error) {
	sum := crc32.New(castagnoli)
	_, err := io.CopyN(sum, text, p.LastSize)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return sum.Sum32() == p.Last, err
}

// isIn reports whether a file that is not compressed has what has been read.
func (p *position) isIn(file io.ReaderAt) (bool, error) {
	head, err := readAt(file, p.Hole, headSize)
	if err != nil || !p.hasHead(head) {
		return false, err
	}
	return p.hasLastLine(io.NewSectionReader(file, p.Offset-p.LastSize, p.LastSize))
}

// readAt returns n bytes from an offset, or as many as there are.
func readAt(file io.ReaderAt, offset, n int64) ([]byte, error) {
	b := make([]byte, n)
	got, err := file.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:got], err
}
