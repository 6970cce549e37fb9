package file

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file finds each partition's file again, wherever it has gone.

// findAll finds the file of each partition, and returns those that are no more.
func (l *log[T]) findAll(s *survey, positions map[string]position) (gone []string, err error) {
	for name, t := range l.tracked {
		if !t.reading || positions[name].Path == "" { // its reader may have ended since they were taken
			positions[name] = t.position
		}
	}
	var sought []string
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		if !l.isWhereItWas(s, l.tracked[name]) {
			sought = append(sought, name)
		}
	}
	for _, candidates := range []func(*survey, *position) []*candidate{l.sameFile, l.samePath, l.copies} {
		sought = slices.DeleteFunc(sought, func(name string) (found bool) {
			if p := positions[name]; err == nil {
				found, err = l.findAmong(candidates(s, &p), name, p)
			}
			return found
		})
	}
	for _, name := range sought {
		if p := positions[name]; err == nil && !l.AllowLoss {
			err = l.explainLoss(&p, s.byPath[p.Path])
		}
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sought, func(name string) bool {
		if _, err := os.Stat(filepath.Dir(positions[name].Path)); err != nil && len(s.matching) == 0 {
			return true // it may only be unmounted
		}
		delete(l.tracked, name)
		return false
	}), nil
}

// isWhereItWas spares opening every file at every poll. It takes a nil t.
func (l *log[T]) isWhereItWas(s *survey, t *tracked) bool {
	if t == nil {
		return false
	}
	c, busy := s.same(t.info), t.queued || t.reading
	if c == nil || !busy && (!t.Closed || !t.isUnchanged(c.info)) {
		return busy
	}
	c.taken = true
	return true
}

// sameFile, samePath and copies return where a partition may be, from the likeliest on.
func (l *log[T]) sameFile(s *survey, p *position) []*candidate {
	if len(s.byInode[p.Inode]) == 0 && l.Follow && !p.Closed {
		s.searchBeside(p.Path)
	}
	// A new file may have been given the inode of one that was removed.
	return slices.DeleteFunc(slices.Clone(s.byInode[p.Inode]), func(c *candidate) bool { return !c.isKin(p.Path) && !p.isUnchanged(c.info) })
}

func (l *log[T]) samePath(s *survey, p *position) []*candidate { return []*candidate{s.byPath[p.Path]} }

func (l *log[T]) copies(s *survey, p *position) []*candidate {
	if l.Follow && !p.Closed {
		s.searchBeside(p.Path)
	}
	return slices.DeleteFunc(slices.Concat(s.matching, s.beside), func(c *candidate) bool {
		sameName := strings.TrimSuffix(filepath.Base(c.path), ".gz") == strings.TrimSuffix(filepath.Base(p.Path), ".gz")
		return p.Offset == 0 || !sameName && (!l.Follow || !c.isKin(p.Path))
	})
}

func (l *log[T]) findAmong(candidates []*candidate, name string, p position) (found bool, err error) {
	for _, c := range candidates {
		if c == nil || c.taken || c.outside && p.Closed {
			continue
		}
		if found, err = c.has(&p); err != nil && !c.outside {
			return false, err
		}
		if found {
			p.Closed = p.Closed && p.Size == c.info.Size()
			p.Rotated = l.Follow && (p.Rotated || c.outside || filepath.Base(c.path) != filepath.Base(p.Path))
			l.track(name, p, c)
			return true, nil
		}
	}
	return false, nil
}

func (l *log[T]) track(name string, p position, c *candidate) {
	p.see(c.info)
	c.taken, p.Path = true, c.path
	l.tracked[name] = &tracked{position: p, info: c.info, queued: !p.Closed}
}

// explainLoss returns why a partition that has not been found cannot be forgotten. Another file may have its path.
func (l *log[T]) explainLoss(p *position, other *candidate) error {
	const wayOut = "put it back as it was, or set AllowLoss in file.Input"
	// Where files are followed, one that takes the place of another that has all been read is a rotation.
	if other != nil && !other.taken && (!l.Follow || p.Unread > 0 || inode(other.info) == p.Inode && !p.Rotated && !p.Closed) {
		what := "been replaced"
		if other.info.Size() < p.Size-p.Unread {
			what = fmt.Sprintf("shrunk to %d bytes, or been replaced,", other.info.Size())
		}
		return fmt.Errorf("%s has %s since %d lines of it were read; %s", p.Path, what, p.Lines, wayOut)
	}
	if p.Unread > 0 {
		return fmt.Errorf("%s has gone or no longer matches, with %d bytes still to read; %s", p.Path, p.Unread, wayOut)
	}
	return nil
}
