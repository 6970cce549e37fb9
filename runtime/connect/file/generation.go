package file

import (
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/wake"
)

// generation is one text of a log, from its first line to its last, whichever files it passes through.
// It is a partition, named after the path at which it was first seen. The source's mutex guards it.
type generation struct {
	name string
	// at is exact unless the reader is busy. Then its progress is where the reader began, and ahead
	// is past all that the reader has taken from the file, some of which it has yet to emit.
	at, ahead position
	recorded  position // what the runtime was last given while the reader was not busy

	// Its file. Info is nil while it has none, and moves counts the changes of file.
	actual string
	info   fs.FileInfo
	held   *os.File
	moves  int

	isStray   bool // its file has no name that we know, and is reached through held
	isDeleted bool // that is because it has been deleted
	isDrained bool // and the reader has since reached its end
	isDormant bool // the pattern has been changed, and no longer asks for it
	isEnding  bool // its writer has moved on, so it need not hold event time back once it has been read
	isAway    bool // it has no file, and its directory is missing or is another
	isVacant  bool // it has no file, and its directory has been seen without one
	isDropped bool // it has been forgotten
	misses    int  // the rounds in a row that have not found it

	// Its reader. Partition is nil unless one is running.
	partition progress
	wake      chan struct{}
	isDue     bool  // there may be something new for the reader
	isBusy    bool  // the reader is between the start of a pass and its end
	isStale   bool  // the reader has found that its file is no longer its own
	passed    int64 // bytes of the file whose lines have been emitted
	loadAt    int64 // the size that it had when this run found it

	changedAt time.Time
	trouble   string // the subject of the one that is shown for it, if any
}

// progress is the part of a flow.Partition that any goroutine may call.
type progress interface {
	SetLag(int64)
	Confirm(asked time.Time)
	LagUnknown()
	Loaded()
}

// identity returns the position by which its file is to be recognized.
func (g *generation) identity() *position {
	if g.isBusy {
		return &g.ahead
	}
	return &g.at
}

// isRead reports whether its lines are wanted, and there to be read.
func (g *generation) isRead() bool {
	return g.info != nil && !g.isDropped && !g.isDormant && !g.at.Ignored
}

// heldFiles counts those that all sources keep open, and mostHeld leaves the rest of the process its share.
var (
	heldFiles atomic.Int64
	mostHeld  = descriptorsToSpare()
)

// hold keeps its file open if a descriptor can be spared, so that it can be finished even if it is deleted or moved away.
func (g *generation) hold() {
	if g.held != nil {
		return
	}
	if heldFiles.Add(1) <= mostHeld {
		g.held, _ = openSame(g.actual, g.info) // the reader meets the same error
	}
	if g.held == nil {
		heldFiles.Add(-1)
	}
}

func (g *generation) release() {
	if g.held != nil {
		_ = g.held.Close() // it was only read
		g.held = nil
		heldFiles.Add(-1)
	}
}

// with calls use with its file open.
func (g *generation) with(use func(*os.File) error) error {
	if g.held != nil {
		return use(g.held)
	}
	file, err := openSame(g.actual, g.info)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return use(file)
}

func (g *generation) stat() (fs.FileInfo, error) {
	if g.isStray && g.held != nil {
		return g.held.Stat()
	}
	return os.Stat(g.actual)
}

func (g *generation) nudge() { wake.Nudge(g.wake) }
