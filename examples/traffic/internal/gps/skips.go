package gps

import "sync/atomic"

// skips counts the rows that could not be fixes, and names the first few.
type skips struct {
	opts  Options
	count atomic.Int64
}

func (s *skips) add(file string, line int, why error) {
	switch n := s.count.Add(1); {
	case n <= namedSkips:
		s.opts.notef("%s: skipped line %d: %v", file, line, why)
	case n == namedSkips+1:
		s.opts.notef("more rows are skipped, and only counted")
	}
}
