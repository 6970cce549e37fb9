// Package trouble keeps what is wrong with a job that is still running: what it is retrying, waiting for or dropping.
package trouble

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// logEvery is the least time between two lines of the log about one subject.
	logEvery = time.Minute
	// noteLasts is how long an event is listed after it last happened.
	noteLasts = time.Minute
	// maxListed keeps a report small when thousands of partitions fail together. It bounds the log in the same way.
	maxListed = 32
)

// Board lists troubles for reports, and logs them at a bounded rate. It is safe for concurrent use. A nil Board ignores them.
type Board struct {
	logger *slog.Logger

	mu       sync.Mutex
	subjects map[string]*subject
	// In each logEvery, from periodFrom on, at most maxListed troubles are logged.
	periodFrom time.Time
	logged     int
}

type subject struct {
	cause    string // empty once it is over
	isEvent  bool
	seenAt   time.Time
	loggedAt time.Time
	logged   bool // its start has been logged, so its end will be
}

// NewBoard returns an empty board.
func NewBoard(logger *slog.Logger) *Board {
	return &Board{logger: logger, subjects: map[string]*subject{}}
}

// Set lists err as the present trouble of what, until it is called again with nil.
// The subject is in a user's words, such as "reading partition 3".
func (b *Board) Set(what string, err error) { b.post(what, err, false) }

// Note lists an event, such as a dropped value, for the next minute.
func (b *Board) Note(what string, err error) { b.post(what, err, true) }

func (b *Board) post(what string, err error, isEvent bool) {
	if b == nil {
		return
	}
	if err == nil {
		if b.end(what) {
			b.logger.Info("a trouble is over", "what", what)
		}
		return
	}
	if b.begin(what, err.Error(), isEvent) {
		b.logger.Warn("trouble", "what", what, "error", err)
	}
}

// begin reports whether the trouble is to be logged.
func (b *Board) begin(what, cause string, isEvent bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.periodFrom) >= logEvery {
		b.periodFrom, b.logged = now, 0
		maps.DeleteFunc(b.subjects, func(_ string, s *subject) bool { return !s.isListed(now) && now.Sub(s.loggedAt) >= logEvery })
	}
	s := b.subjects[what]
	if s == nil {
		s = new(subject)
		b.subjects[what] = s
	}
	s.cause, s.isEvent, s.seenAt = cause, isEvent, now
	if now.Sub(s.loggedAt) < logEvery || b.logged == maxListed {
		return false
	}
	b.logged++
	s.loggedAt, s.logged = now, true
	return true
}

// end reports whether the end is to be logged. The subject stays, so that one which flaps is not logged each time.
func (b *Board) end(what string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.subjects[what]
	if s == nil {
		return false
	}
	logged := s.logged
	s.cause, s.logged = "", false
	return logged
}

func (s *subject) isListed(now time.Time) bool {
	return s.cause != "" && (!s.isEvent || now.Sub(s.seenAt) < noteLasts)
}

// List returns a line for each trouble, in the order of their subjects.
func (b *Board) List() (lines []string) {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for what, s := range b.subjects {
		if s.isListed(now) {
			lines = append(lines, what+": "+s.cause)
		}
	}
	slices.Sort(lines)
	return lines[:min(len(lines), maxListed)]
}

// DefaultLogger returns a logger that passes warnings and errors to slog.Default, and drops the rest.
func DefaultLogger() *slog.Logger { return slog.New(warnings{slog.Default().Handler()}) }

type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{w.Handler.WithAttrs(attrs)}
}
func (w warnings) WithGroup(name string) slog.Handler { return warnings{w.Handler.WithGroup(name)} }
