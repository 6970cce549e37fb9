package ratefile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
)

const (
	logLayout   = "02/Jan/2006:15:04:05 -0700"
	maxLogBytes = 1 << 20 // in a line
)

// logLine is the common and the combined format, of Apache, nginx and many others.
var logLine = regexp.MustCompile(`\[\d\d/[A-Z][a-z]{2}/\d{4}(:\d\d){3} [-+]\d{4}\]`)

// readLog counts the requests in each slot. A slot with none has a rate of 0, and is no gap.
func readLog(src io.Reader, opts Options, notef noter) (rows []row, err error) {
	lines, counts := bufio.NewScanner(src), map[int64]float64{}
	lines.Buffer(nil, maxLogBytes)
	var first, last row
	line, others := 0, 0
	for lines.Scan() {
		line++
		at, ok := loggedAt(lines.Bytes())
		if !ok {
			others += min(len(bytes.TrimSpace(lines.Bytes())), 1)
			continue
		}
		r := row{line: line, at: at.Truncate(opts.Slot)}
		if first.line == 0 || r.at.Before(first.at) {
			first = r
		}
		if last.line == 0 || r.at.After(last.at) {
			last = r
		}
		if err := checkSpan(first, last, opts.Slot); err != nil {
			return nil, err
		}
		counts[r.at.UnixMicro()]++
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than the limit of 1 MiB", line+1)
	} else if lines.Err() != nil {
		return nil, fmt.Errorf("after line %d: %w", line, lines.Err())
	}
	notef("this is a web server's log, so a rate is the requests in %v, and the first and last may be short; --slot overrides", opts.Slot)
	if others > 0 {
		notef("%d lines have no time, and are left out", others)
	}
	for at := first.at.In(last.at.Location()); first.line > 0 && !at.After(last.at); at = at.Add(opts.Slot) {
		rows = append(rows, row{line: first.line, at: at, rate: counts[at.UnixMicro()]})
	}
	return rows, nil
}

func loggedAt(line []byte) (time.Time, bool) {
	for { // an IPv6 address may be in brackets too
		var found bool
		if _, line, found = bytes.Cut(line, []byte("[")); !found || len(line) < len(logLayout) {
			return time.Time{}, false
		} else if at, err := time.ParseInLocation(logLayout, string(line[:len(logLayout)]), time.UTC); err == nil {
			return at, true
		}
	}
}
