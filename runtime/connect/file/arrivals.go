package file

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file tells new files from the copies that rotation makes of old ones.

type arrival struct {
	size  int64
	since time.Time
}

func (l *log[T]) addNew(s *survey, positions map[string]position) {
	arrivals := map[string]arrival{}
	for _, c := range s.matching {
		if c.taken {
			continue
		}
		// Rotating copies a file before it empties or removes the original, and only then is it known for what it is.
		a, seen := l.arrivals[c.path]
		if !seen || a.size != c.info.Size() {
			a = arrival{c.info.Size(), time.Now()}
		}
		if l.started && (time.Since(a.since) < settling && mayBeCopy(c, s) || l.isAwaited(c, s, positions)) {
			arrivals[c.path] = a
			continue
		}
		name := c.path
		for n := 2; positions[name].Path != ""; n++ {
			name = fmt.Sprintf("%s (%d)", c.path, n)
		}
		l.track(name, position{Unread: c.info.Size()}, c)
	}
	l.arrivals, l.started = arrivals, true
}

// isAwaited reports whether a file takes the place of one whose reader has yet to notice.
func (l *log[T]) isAwaited(c *candidate, s *survey, positions map[string]position) bool {
	has := func(c *candidate, p position) bool {
		found, _ := c.has(&p)
		return found
	}
	for name, t := range l.tracked {
		if p := positions[name]; t.reading && c.isKin(t.Path) && has(c, p) {
			if own := s.same(t.info); own == nil || !has(own, p) {
				return true
			}
		}
	}
	return false
}

func mayBeCopy(c *candidate, s *survey) bool {
	head, err := c.readHead()
	if err != nil || len(head) == 0 || c.isGzip {
		return true
	}
	return slices.ContainsFunc(s.matching, func(original *candidate) bool {
		if !original.taken || !c.isKin(original.path) {
			return false
		}
		start, _ := original.readHead()
		return bytes.HasPrefix(start, head) || len(c.path) > len(original.path) && strings.HasPrefix(c.path, original.path)
	})
}
