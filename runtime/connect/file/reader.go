package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

var (
	errMoved      = errors.New("it has shrunk, moved or been replaced while it was being read")
	errUnfinished = errors.New("it is compressed, and its end has yet to be written")
)

// tailSize is how much of the end of a buffer a busy reader's file is known by.
const tailSize = 256

// reader reads one generation in passes, each from its position to the end of its file.
// Between them it has no buffer and no timer, and waits for the source to wake it.
type reader[T any] struct {
	source     *source
	generation *generation
	partition  *flow.Partition[T, position]
	value      func(Line) T
	bufferSize int
	at         position

	pass
}

// pass is what a reader knows only until it reaches the end of the file.
type pass struct {
	moves    int         // the generation's, when it began
	members  *members    // nil unless the file is compressed
	consumed int64       // bytes of the file
	verified fs.FileInfo // the file when it was last found to have the text
	asked    time.Time   // just before the last read
}

func (r *reader[T]) run(ctx context.Context) error {
	for {
		text, err := r.begin(ctx)
		if err == nil {
			r.record()
			err = r.seek(text)
		}
		for err == nil {
			err = r.emitNext(ctx, text)
		}
		hasEnded, err := r.rest(err)
		if err != nil {
			return err
		}
		r.record()
		if hasEnded {
			return nil
		}
		if !wake.Await(ctx, r.generation.wake) {
			return ctx.Err()
		}
	}
}

// record gives the runtime the position, if no line has.
func (r *reader[T]) record() {
	if stored, _ := r.partition.Position(); stored != r.at {
		r.partition.Skip(r.at)
	}
}

// begin starts a pass. It returns io.EOF if there is nothing to read.
func (r *reader[T]) begin(ctx context.Context) (*bufio.Reader, error) {
	s, g := r.source, r.generation
	s.mu.Lock()
	defer s.mu.Unlock()
	wake.Happened(g.wake)
	g.isBusy, g.isDue = true, false
	r.at, r.pass = g.at, pass{moves: g.moves, asked: time.Now()}
	defer func() { g.ahead = r.at }()
	if !g.isRead() || r.at.Closed && r.at.Unread == 0 && r.at.isUnchanged(g.info) && !g.isDeleted {
		return nil, io.EOF
	}
	if g.isStale {
		return nil, errMoved
	}
	isGzip := false
	err := g.with(func(file *os.File) (err error) {
		isGzip, err = r.readStart(file)
		return err
	})
	if err != nil {
		return nil, err
	}
	text := bufio.NewReaderSize(readFunc(func(b []byte) (int, error) { return r.fill(ctx, b) }), r.bufferSize)
	if !isGzip {
		r.consumed = r.at.Offset
		return text, nil
	}
	r.members = &members{source: text, isBetween: true}
	return bufio.NewReaderSize(r.members, r.bufferSize), nil
}

// readStart finds the first line, if none has been read, and reports whether the file is compressed.
func (r *reader[T]) readStart(file *os.File) (isGzip bool, err error) {
	if !r.at.isAtStart() {
		magic, err := readAt(file, 0, int64(len(gzipMagic)))
		return string(magic) == gzipMagic, err
	}
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	start, err := readStart(file)
	switch {
	case err != nil:
		return false, err
	case !r.at.hasHead(start.headFor(&r.at)):
		return false, errMoved
	case len(start.head) == 0 && !start.isGzip:
		r.at.see(info)
		r.at.Unread = 0
		return false, io.EOF
	}
	r.at.begin(start)
	if err := checkStart(start.head); err != nil {
		return false, r.refuse(err)
	}
	return start.isGzip, nil
}

// refusal is the error of a file of which not even the first line can be read.
type refusal struct{ error }

// refuse has the position forget the text, so that the file can be mended or removed.
func (r *reader[T]) refuse(err error) error {
	blank := position{}
	blank.moveTo(&r.at)
	r.at = blank
	return refusal{err}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(b []byte) (int, error) { return f(b) }

// seek passes over what has been read of a compressed file.
func (r *reader[T]) seek(text *bufio.Reader) error {
	if r.members == nil {
		return nil
	}
	same := false
	_, err := io.CopyN(io.Discard, text, r.at.Offset-r.at.LastSize)
	if err == nil {
		same, err = r.at.hasLastLine(text)
	}
	if !same && (err == nil || errors.Is(err, io.EOF)) {
		return fmt.Errorf("it has been replaced since %d lines of it were read; put it back as it was", r.at.Lines)
	}
	return err
}

// fill reads from the file. It waits for the rest of a compressed one, since a new pass would have to decompress it all again.
func (r *reader[T]) fill(ctx context.Context, b []byte) (int, error) {
	for ctx.Err() == nil {
		n, err := r.take(b)
		if !errors.Is(err, errUnfinished) {
			return n, err
		}
		wake.Await(ctx, r.generation.wake)
	}
	return 0, ctx.Err()
}

// take makes one read.
func (r *reader[T]) take(b []byte) (n int, err error) {
	s, g := r.source, r.generation
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.moves != r.moves {
		return 0, errMoved
	}
	r.at.moveTo(&g.at)
	r.asked, g.passed, g.isDue = time.Now(), r.consumed, false
	if r.members == nil && r.consumed >= g.loadAt {
		g.partition.Loaded()
	}
	err = g.with(func(file *os.File) error {
		n, err = file.ReadAt(b, r.consumed)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return r.verify(file) // only a look after the read shows that the bytes were of the same text
	})
	if err != nil {
		return 0, err
	}
	r.consumed += int64(n)
	r.at.see(r.verified)
	if n < len(b) { // what has been added since is not ours to answer for yet
		r.at.Size = r.consumed
	}
	if n > 0 {
		if r.members == nil {
			g.ahead.pass(b[:n], min(n, tailSize))
		}
		s.showTrouble(g, nil)
		g.partition.SetLag(max(r.at.Size, g.info.Size()) - g.passed)
		return n, nil
	}
	if r.members == nil || r.members.isBetween || !s.Follow {
		return 0, io.EOF
	}
	if g.isDeleted {
		return 0, errMoved
	}
	if g.trouble == "" {
		s.showTrouble(g, errUnfinished)
	}
	return 0, errUnfinished
}

// verify checks that the file still has all that has been taken from it.
func (r *reader[T]) verify(file *os.File) error {
	info, err := file.Stat()
	if err != nil || r.verified != nil && isSameState(info, r.verified) {
		return err
	}
	same := info.Size() >= r.consumed
	if same && r.members == nil {
		same, err = r.generation.ahead.isIn(file)
	}
	if err == nil && !same {
		err = errMoved
	}
	r.verified = info
	return err
}

// rest ends a pass, which has stopped with cause, and reports whether the partition has ended.
func (r *reader[T]) rest(cause error) (hasEnded bool, err error) {
	s, g := r.source, r.generation
	if refused, is := errors.AsType[refusal](cause); is {
		r.record()
		cause = refused.error
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	isMoved := slices.ContainsFunc([]error{errMoved, errChanged, fs.ErrNotExist, syscall.ESTALE}, func(e error) bool { return errors.Is(cause, e) })
	isMoved = isMoved || s.Follow && errors.Is(cause, fs.ErrPermission) // the next round meets the same error, and waits
	switch {
	case errors.Is(cause, io.ErrUnexpectedEOF):
		err = fmt.Errorf("it is compressed, and is cut short after line %d", r.at.Lines)
	case isMoved && !s.Follow:
		err = errMoved
	case !isMoved && !errors.Is(cause, io.EOF):
		err = cause
	}
	if err != nil {
		s.hasNews = true
		return true, err
	}

	g.isDrained = g.isDeleted && r.at.Closed
	if r.members != nil && !isMoved {
		r.at.Unread, g.at.Closed, g.isEnding = 0, true, true
	} else if r.members == nil && r.verified != nil {
		r.at.Unread = max(r.at.Size-r.at.Offset, 0)
	}
	r.at.moveTo(&g.at)
	g.at, g.recorded, g.isBusy = r.at, r.at, false
	if isMoved || g.isDrained {
		s.dirty[g.at.Log] = true
	}
	switch {
	case !s.Follow:
		hasEnded = true
		if r.at.Unread > 0 && g.isRead() {
			logOnce(s.site, "reading "+r.at.Path, unended(&r.at))
		}
	case !g.isRead():
		hasEnded = true
	case isMoved:
		g.isStale = true
		g.partition.LagUnknown()
	case g.isDue:
		g.nudge()
	case g.isEnding:
		hasEnded = true
	default:
		g.partition.Confirm(r.asked)
	}
	if hasEnded && (g.isEnding || !g.isRead()) {
		r.partition.Finish()
	}
	if hasEnded {
		s.retire(g)
	}
	return hasEnded, nil
}
