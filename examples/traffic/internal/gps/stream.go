package gps

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// A stream with no unit is held back until it shows this many steps between a
// vehicle's fixes, or has brought this many fixes.
const (
	stepsToInferUnit = 50
	maxHeldFixes     = 100_000
)

// Stream reads fixes as they come.
type Stream struct {
	open  func() (*table, error)
	name  string
	opts  Options
	skips skips

	mu     sync.Mutex
	recent []Fix
}

// NewStream returns a stream of the table in src. Messages call it by name.
func NewStream(src io.Reader, name string, opts Options) *Stream {
	s := &Stream{name: name, opts: opts, skips: skips{opts: opts}}
	s.open = func() (*table, error) { return openTable(src, name, true, opts, &s.skips) }
	return s
}

// Skipped returns how many rows could not be fixes. It may be called at any time.
func (s *Stream) Skipped() int { return int(s.skips.count.Load()) }

// Recent returns the latest fixes in time order, enough to trace the roads on
// a map. It may be called at any time.
func (s *Stream) Recent() []Fix {
	s.mu.Lock()
	fixes := slices.Clone(s.recent)
	s.mu.Unlock()
	sortByTime(fixes)
	return fixes
}

func (s *Stream) remember(fix Fix) {
	const enough = 100_000
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recent) == 2*enough {
		s.recent = slices.Delete(s.recent, 0, enough)
	}
	s.recent = append(s.recent, fix)
}

// Each calls use with each fix, until the input ends or use fails.
func (s *Stream) Each(use func(Fix) error) error {
	t, err := s.open()
	if err != nil {
		return err
	}
	for _, note := range t.notes {
		s.opts.notef("%s", note)
	}
	held, err := s.inferUnit(t)
	if err != nil {
		return err
	}
	var last, newest lastFixes
	for {
		var fix Fix
		if len(held) > 0 {
			fix, held = held[0], held[1:]
		} else if fix, err = t.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if fix.Time.Before(newest.byVehicle[fix.Vehicle].Time) {
			s.skips.add(s.name, lineOf(fix), errors.New("it is older than the vehicle's last fix; --live does not sort, but --input does"))
			continue
		}
		newest.advance(fix)
		if fix, ok := t.inKilometresPerHour(fix, &last); ok {
			s.remember(fix)
			if err := use(fix); err != nil {
				return err
			}
		}
	}
}

// inferUnit returns the fixes it had to read to learn the unit.
func (s *Stream) inferUnit(t *table) ([]Fix, error) {
	if !t.lacksUnit() {
		return nil, nil
	}
	s.opts.notef("the speed column names no unit, so the first %d moves are held back to infer it; --speed-unit avoids the wait", stepsToInferUnit)
	var held []Fix
	var evidence unitEvidence
	for evidence.steps < stepsToInferUnit && len(held) < maxHeldFixes {
		fix, err := t.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		evidence.add(fix)
		held = append(held, fix)
	}
	var err error
	if t.unit, err = evidence.choose(t, s.opts); err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return held, nil
}
