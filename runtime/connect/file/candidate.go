package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

// candidate is a file that a generation may be in, during one round.
type candidate struct {
	entry
	family *family
	info   fs.FileInfo
	// held is set for a stray: a file that has no name that we know, and that its generation has open.
	held      *os.File
	isDeleted bool

	owner  *generation // the one that has been found in it
	isCopy bool        // another file has all its text
	isNew  bool        // it is to be read from its start

	start    start
	isProbed bool
	born     int64
	err      error // why it could not be read
}

var errChanged = errors.New("it is being replaced")

// with calls use with the file open, and reports whether all went well. The error is kept for the round's end.
func (c *candidate) with(use func(*os.File) error) bool {
	switch {
	case c.err != nil:
	case c.held != nil:
		c.err = use(c.held)
	default:
		var file *os.File
		file, c.err = openSame(c.actual, c.info)
		if c.err == nil {
			c.err = use(file)
			_ = file.Close() // it was only read
		}
	}
	return c.err == nil
}

// openSame opens a path, unless that has come to name another file.
func openSame(path string, listed fs.FileInfo) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !os.SameFile(info, listed) {
		err = &fs.PathError{Op: "open", Path: path, Err: errChanged}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// probe reads the start once, and reports whether it could.
func (c *candidate) probe() bool {
	if c.isProbed {
		return c.err == nil
	}
	c.isProbed = true
	return c.with(func(file *os.File) (err error) {
		c.start, err = readStart(file)
		c.start.head = bytes.Clone(c.start.head) // a round may have very many
		return err
	})
}

// bornAt returns when the inode was made, or 0.
func (c *candidate) bornAt() int64 {
	if c.born == 0 && c.held == nil {
		c.born = birthTime(c.actual)
	}
	return c.born
}

func (c *candidate) startsLike(p *position) bool {
	return c.probe() && p.hasHead(c.start.headFor(p))
}

// excerpt calls use with the text between two offsets, or with what it has of that, and returns how far the text reached.
// A compressed file must be read from its start, and isSound says whether it was whole that far.
func (c *candidate) excerpt(from, to int64, use func(io.Reader) error) (reached int64, isSound bool) {
	if !c.start.isGzip {
		isSound = c.with(func(file *os.File) error { return use(io.NewSectionReader(file, from, to-from)) })
		return min(to, c.info.Size()), isSound
	}
	c.with(func(file *os.File) error {
		unzipped, err := unzip(file)
		if err != nil {
			return onlyOfDisk(err)
		}
		text := &io.LimitedReader{R: unzipped, N: to}
		if _, err = io.CopyN(io.Discard, text, from); err == nil {
			err = use(text)
		}
		if err == nil || errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, text)
		}
		reached, isSound = to-text.N, err == nil
		return onlyOfDisk(err)
	})
	return reached, isSound
}

func ignoreText(io.Reader) error { return nil }

// holds reports whether it has what has been read up to a position. It also returns the length of its text, up to limit.
func (c *candidate) holds(p *position, limit int64) (has bool, length int64) {
	if !c.startsLike(p) {
		return false, 0
	}
	length, _ = c.excerpt(p.Offset-p.LastSize, limit, func(text io.Reader) (err error) {
		has, err = p.hasLastLine(text)
		return err
	})
	return has && (p.LastSize > 0 || length >= p.Offset), length
}

// statedLength returns the length of the text modulo 2³², which gzip keeps at the end of a file.
func (c *candidate) statedLength() (length uint32) {
	if !c.start.isGzip {
		return uint32(c.info.Size())
	}
	c.with(func(file *os.File) error {
		trailer, err := readAt(file, max(c.info.Size()-4, 0), 4)
		if len(trailer) == 4 {
			length = binary.LittleEndian.Uint32(trailer)
		}
		return err
	})
	return length
}

// listedHead returns the head as it was when the round began. All other heads were read since, so
// if it is being copied from a file that is growing, then that file's head has all of this.
func (c *candidate) listedHead() []byte {
	if c.start.isGzip {
		return c.start.head
	}
	return c.start.head[:min(int64(len(c.start.head)), max(c.info.Size()-c.start.hole, 0))]
}

// endsWithin reports whether another file, which has the same head, also has the end of its text at the same offset.
func (c *candidate) endsWithin(other *candidate) bool {
	length := c.info.Size()
	if c.start.isGzip {
		var isSound bool
		length, isSound = c.excerpt(0, 1<<62, ignoreText)
		if !isSound {
			return false // it must be read, so that its damage is reported
		}
	}
	if length-c.start.hole <= headSize {
		return true
	}
	var tails [2][]byte
	for i, file := range []*candidate{c, other} {
		file.excerpt(length-headSize, length, func(text io.Reader) (err error) {
			tails[i], err = io.ReadAll(text)
			return err
		})
	}
	return bytes.Equal(tails[0], tails[1])
}

// isAsListed reports whether what the round has concluded from the file still stands. It may have grown,
// unless it is a copy in which a generation was found, since that may have been unfinished.
func (c *candidate) isAsListed(isCompared bool) bool {
	if c.held != nil {
		return true
	}
	now, err := os.Stat(c.actual)
	switch {
	case err != nil || !os.SameFile(now, c.info) || now.Size() < c.info.Size():
		return false
	case isSameState(now, c.info):
		return true
	case c.owner != nil && c.role != current && c.owner.at.Inode != inode(c.info):
		return false
	case !c.isProbed || !isCompared || c.err != nil:
		return true
	}
	again := candidate{entry: c.entry, info: now}
	return again.probe() && bytes.HasPrefix(again.start.head, c.start.head)
}

func isSameState(a, b fs.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
