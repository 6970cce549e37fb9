package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// This file cuts a reader's text into lines.

func (r *reader[T]) emitNext(ctx context.Context, text *bufio.Reader) error {
	raw, err := r.nextLine(text)
	if err != nil {
		return err
	}
	line := bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
	if r.at.isAtStart() {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if err := checkStart(raw); err != nil {
			return r.refuse(err)
		}
	}
	if len(line) > r.source.MaxLine {
		return r.tooLong()
	}
	next := r.at
	next.pass(raw, len(raw))
	if r.members != nil {
		next.Unread = max(next.Size-r.consumed, 1)
	} else {
		next.Unread = max(next.Size-next.Offset, 0)
	}
	switch {
	case len(line) == 0 && (r.at.Unended || next.Unended): // the end of a line that has been emitted, or a lone byte order mark
		r.partition.Skip(next)
	case r.at.Unended && r.at.Lines > 0 && !r.source.AllowLoss:
		return fmt.Errorf("line %d had no end when it was read, and has since grown; "+
			"use Follow or flow.KeepOpen for a file that is being written, or set AllowLoss in file.Input", r.at.Lines)
	default:
		next.Lines++
		if err := r.partition.Emit(ctx, r.value(Line{next.Path, next.Lines, string(line)}), next); err != nil {
			return err
		}
	}
	r.at = next
	return nil
}

// nextLine returns a line with its end, which only the last of a finished text may lack. It is valid until the next call.
func (r *reader[T]) nextLine(text *bufio.Reader) ([]byte, error) {
	line, err := text.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		long := slices.Clone(line)
		for errors.Is(err, bufio.ErrBufferFull) {
			if len(long)-len("\ufeff\r") > r.source.MaxLine {
				return nil, r.tooLong()
			}
			line, err = text.ReadSlice('\n')
			long = append(long, line...)
		}
		line = long
	}
	if len(line) > 0 && errors.Is(err, io.EOF) && r.isFinished() {
		err = nil
	}
	return line, err
}

// isFinished reports whether the end of the file is the end of its text, so that a last line needs no "\n".
func (r *reader[T]) isFinished() bool {
	return r.members != nil || r.at.Closed || !r.source.Follow && !r.source.site.KeepOpen
}

func (r *reader[T]) tooLong() error {
	return fmt.Errorf("line %d is longer than %d bytes; raise MaxLine in file.Input", r.at.Lines+1, r.source.MaxLine)
}
