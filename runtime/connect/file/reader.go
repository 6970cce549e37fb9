package file

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/actord/actord/runtime/flow"
)

var errMoved = errors.New("it has shrunk or been replaced while it was being read")

// reader reads one file.
type reader[T any] struct {
	log        *log[T]
	partition  *flow.Partition[T, position]
	at         position
	bufferSize int

	file      *os.File
	isGzip    bool
	consumed  int64     // bytes of the file
	rotatedAt time.Time // if that was seen to happen
}

func (r *reader[T]) read(ctx context.Context, listed fs.FileInfo) (err error) {
	if r.file, err = os.Open(r.at.Path); errors.Is(err, fs.ErrNotExist) {
		return errMoved
	} else if err != nil {
		return err
	}
	defer func() { _ = r.file.Close() }()
	if info, err := r.file.Stat(); err != nil || !os.SameFile(info, listed) {
		return cmp.Or(err, errMoved)
	}
	if saved, _ := r.partition.Position(); saved != r.at {
		r.partition.Skip(r.at)
	}
	text, err := r.seek(ctx)
	for err == nil {
		err = r.emitNext(ctx, text)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is compressed, and is cut short after line %d", r.at.Lines)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	r.at.Unread, r.at.Closed = 0, r.isGzip || r.at.Rotated
	if saved, _ := r.partition.Position(); saved != r.at {
		r.partition.Skip(r.at)
	}
	return nil
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(b []byte) (int, error) { return f(b) }

// seek returns the text that follows the position.
func (r *reader[T]) seek(ctx context.Context) (*bufio.Reader, error) {
	magic := make([]byte, 2)
	for n, err := r.file.ReadAt(magic, 0); n == 0; n, err = r.file.ReadAt(magic, 0) {
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
		if err := r.awaitMore(ctx); err != nil {
			return nil, err
		}
	}
	if r.isGzip = isGzip(magic); !r.isGzip {
		r.consumed = r.at.Offset
	}
	text := bufio.NewReaderSize(readFunc(func(b []byte) (int, error) { return r.fill(ctx, b) }), r.bufferSize)
	if !r.isGzip {
		return text, nil
	}
	unzipped, err := gzip.NewReader(text)
	if err != nil {
		return nil, err
	}
	text = bufio.NewReaderSize(unzipped, r.bufferSize)
	same := false
	if _, err = io.CopyN(io.Discard, text, r.at.Offset-r.at.LastSize); err == nil {
		same, err = r.at.follows(text)
	}
	if !same && (err == nil || errors.Is(err, io.EOF)) {
		err = fmt.Errorf("it has been replaced since %d lines of it were read; put it back as it was", r.at.Lines)
	}
	return text, err
}

// fill reads from the file, and waits at the end of one that may grow.
func (r *reader[T]) fill(ctx context.Context, b []byte) (int, error) {
	for ctx.Err() == nil {
		n, err := r.file.ReadAt(b, r.consumed)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		// Only a look after the read shows that the bytes were of the same text.
		if err := r.look(); err != nil {
			return 0, err
		}
		if n > 0 {
			r.partition.SetLag(max(r.at.Size-r.consumed, 1))
			r.consumed += int64(n)
			return n, nil
		}
		if err := r.awaitMore(ctx); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (r *reader[T]) look() error {
	info, err := r.file.Stat()
	if err != nil || r.at.isUnchanged(info) {
		return err
	}
	same := info.Size() >= r.consumed
	if same && !r.isGzip {
		same, err = r.at.isIn(r.file)
	}
	if !same {
		return cmp.Or(err, errMoved)
	}
	r.at.see(info)
	return nil
}

// awaitMore returns io.EOF if no more is to come.
func (r *reader[T]) awaitMore(ctx context.Context) error {
	if !r.log.Follow {
		return io.EOF
	}
	if now, err := os.Stat(r.at.Path); !r.at.Rotated && (err != nil || inode(now) != r.at.Inode) {
		r.at.Rotated, r.rotatedAt = true, time.Now()
	}
	quiet := min(time.Since(time.Unix(0, r.at.Modified)).Abs(), time.Since(r.rotatedAt))
	if (r.at.Rotated || r.isGzip) && quiet >= settling {
		return io.EOF
	}
	r.partition.SetLag(0)
	timer := time.NewTimer(r.log.Poll)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *reader[T]) emitNext(ctx context.Context, text *bufio.Reader) error {
	raw, err := r.nextLine(text)
	if err != nil {
		return err
	}
	line := bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
	if r.at.Offset == 0 {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	if len(line) > r.log.MaxLine {
		return r.tooLong()
	}
	next := r.at
	if next.pass(raw); r.isGzip {
		next.Unread = max(next.Size-r.consumed, 1)
	} else {
		next.Unread = max(next.Size-next.Offset, 0)
	}
	switch {
	case len(line) == 0 && (r.at.Unended || next.Unended): // the end of a line that has been emitted, or a lone byte order mark
		r.partition.Skip(next)
	case r.at.Unended && r.at.Lines > 0 && !r.log.AllowLoss:
		return fmt.Errorf("line %d had no end when it was read, and has since grown; "+
			"use Follow for a file that is being written, or set AllowLoss in file.Input", r.at.Lines)
	default:
		next.Lines++
		if err := r.partition.Emit(ctx, r.log.value(Line{next.Path, next.Lines, string(line)}), next); err != nil {
			return err
		}
	}
	r.at = next
	return nil
}

// nextLine returns a line with its end, which only the last may lack. It is valid until the next call.
func (r *reader[T]) nextLine(text *bufio.Reader) ([]byte, error) {
	line, err := text.ReadSlice('\n')
	if r.at.Offset == 0 {
		if err := checkText(line); err != nil {
			return nil, err
		}
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		long := slices.Clone(line)
		for errors.Is(err, bufio.ErrBufferFull) {
			if len(long)-len("\ufeff\r") > r.log.MaxLine {
				return nil, r.tooLong()
			}
			line, err = text.ReadSlice('\n')
			long = append(long, line...)
		}
		line = long
	}
	if len(line) > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return line, err
}

func (r *reader[T]) tooLong() error {
	return fmt.Errorf("line %d is longer than %d bytes; raise MaxLine in file.Input", r.at.Lines+1, r.log.MaxLine)
}
