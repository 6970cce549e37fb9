// Package file reads lines from files, and writes them to files. In a [flow.Durable] flow each
// line is read and written exactly once, however the job is stopped. In any other, reading starts
// at the beginning, and writing in a new file.
//
// A log is a file that is being written and its rotations, and a generation is one text of a log, whichever files it passes through.
package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/actord/actord/runtime/flow"
)

// Input says which files to read. Each is a partition, so the lines of several interleave.
//
// A file may be compressed with gzip. Lines end in "\n" or "\r\n", and a byte order mark is dropped.
//
// A file is known by its text. It is read on in whichever file has the lines that were read, and is either
// the same inode or named after the same log, as "app.log.1" and "app.log-20270101.gz" are after "app.log".
// So rotation loses and repeats nothing, even while the job is down, and a text that cannot be found is an error.
type Input struct {
	// Glob is as for [filepath.Glob]. As in a shell, a name that starts with "." must be matched by one.
	Glob string
	// Follow goes on for ever, as files grow, appear and are rotated. A line then waits for its end.
	Follow bool
	// OldDir is where rotated files are moved, if they leave their log's directory. As with
	// logrotate's olddir, a relative one starts from that directory.
	OldDir string
	// Poll is how often to look. The default is 250 ms.
	Poll time.Duration
	// MaxLine is the longest line, in bytes. The default is 64 MiB.
	MaxLine int
	// AllowLoss reads a file that has shrunk or been replaced from its start, and passes over
	// one that has gone before it was all read, and a directory that cannot be read.
	AllowLoss bool
}

// Line is a line without its end, and where it is from.
type Line struct {
	File   string
	Number int64 // from 1
	Text   string
}

// Lines adds a source of the lines of the files that match glob, as [Input] describes. It ends with them.
func Lines(f *flow.Flow, name, glob string, opts ...flow.Option) flow.Stream[string] {
	return flow.FromLog(f, name, sourceOf(Input{Glob: glob}, func(l Line) string { return l.Text }), Input{}.options(opts)...)
}

// Read is [Lines] with all that an Input can say, and with each line's place.
func Read(f *flow.Flow, name string, in Input, opts ...flow.Option) flow.Stream[Line] {
	return flow.FromLog(f, name, sourceOf(in, func(l Line) Line { return l }), in.options(opts)...)
}

// options keeps files that are followed on one node, since telling a rotation from a new file takes all their positions as they are now.
func (in Input) options(given []flow.Option) []flow.Option {
	if in.Follow {
		return given
	}
	return append([]flow.Option{flow.Divisible()}, given...)
}

// JSON adds a stage that decodes each line as a T, and one before it, name + ".blank", that drops blank lines.
// The second stream is of the lines that cannot be read. Both streams must be used.
func JSON[T any](lines flow.Stream[Line], name string, opts ...flow.Option) (flow.Stream[T], flow.Stream[flow.Failure[Line]]) {
	lines = flow.Filter(lines, name+".blank", func(l Line) bool { return strings.TrimSpace(l.Text) != "" })
	return flow.TryMap(lines, name, func(_ context.Context, l Line) (v T, err error) {
		switch {
		case !utf8.ValidString(l.Text): // package json would change it, and say nothing
			err = errors.New("it is not UTF-8")
		case strings.TrimSpace(l.Text) == "null":
			err = errors.New("it is null")
		default:
			err = json.Unmarshal([]byte(l.Text), &v)
		}
		if err != nil {
			err = fmt.Errorf("%s:%d: %w", l.File, l.Number, err)
		}
		return v, err
	}, opts...)
}

// Output says where to write. Files are numbered from "00000001", and only the last grows.
// They may be moved or deleted at any time. Names that start with "." are bookkeeping.
type Output struct {
	// Dir is made if need be. It is for one sink.
	Dir string
	// Extension ends each file's name. The default is ".txt".
	Extension string
	// Header, unless it is empty, is the first line of each file.
	Header string
	// MaxSize is the most bytes in a file, unless it has only one value. The default is 128 MiB.
	MaxSize int64
	// MaxAge, unless it is 0, is how long after its first line a file takes more.
	MaxAge time.Duration
}

// Write ends a stream in files in dir, as [Output] describes, with a line for each value. A value
// that has a "\n" is a failure. In a [flow.Durable] flow, lines appear with each checkpoint.
func Write(in flow.Stream[string], name, dir string, opts ...flow.Option) {
	WriteTo(in, name, Output{Dir: dir}, opts...)
}

// WriteTo is [Write] with all that an Output can say.
func WriteTo(in flow.Stream[string], name string, out Output, opts ...flow.Option) {
	flow.CommitTo(in, name, out.open, opts...)
}
