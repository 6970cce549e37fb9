package file

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// survey is the files that there are at one moment.
type survey struct {
	matching []*candidate // the glob
	beside   []*candidate // those do not, but may have been rotated out of it
	byPath   map[string]*candidate
	byInode  map[uint64][]*candidate
	searched map[string]bool // directories
}

// candidate is a file that a partition may be in.
type candidate struct {
	path    string
	info    fs.FileInfo
	outside bool // the glob
	taken   bool

	head   []byte // of its text; nil until it is read
	isGzip bool
}

func takeSurvey(glob string) (*survey, error) {
	paths, err := filepath.Glob(glob)
	if err != nil {
		return nil, fmt.Errorf("the pattern %q: %w", glob, err)
	}
	if _, err := os.Stat(glob); err == nil && len(paths) == 0 { // a name such as "a[1].txt"
		paths = []string{glob}
	}
	s := &survey{byPath: map[string]*candidate{}, byInode: map[uint64][]*candidate{}, searched: map[string]bool{}}
	for _, path := range paths {
		if filepath.Base(path)[0] == '.' && filepath.Base(glob)[0] != '.' {
			continue
		}
		if err := s.add(filepath.Clean(path), false); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// add passes over a directory, a file that has just gone, and a second name for one.
func (s *survey) add(path string, outside bool) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && (info.IsDir() || s.same(info) != nil):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a pipe or a device, and cannot be read again from a position; use flow.FromSeq", path)
	}
	c := &candidate{path: path, info: info, outside: outside}
	if s.byPath[path], s.byInode[inode(info)] = c, append(s.byInode[inode(info)], c); outside {
		s.beside = append(s.beside, c)
	} else {
		s.matching = append(s.matching, c)
	}
	return nil
}

// same returns the candidate that is a file, or nil.
func (s *survey) same(info fs.FileInfo) *candidate {
	for _, c := range s.byInode[inode(info)] {
		if os.SameFile(c.info, info) {
			return c
		}
	}
	return nil
}

// searchBeside adds the other files in a file's directory.
func (s *survey) searchBeside(path string) {
	if dir := filepath.Dir(path); !s.searched[dir] {
		s.searched[dir] = true
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); s.byPath[path] == nil {
				_ = s.add(path, true) // it was not asked for
			}
		}
	}
}

// readHead returns nothing of a file that has gone, and what there is of one that is damaged.
func (c *candidate) readHead() ([]byte, error) {
	if c.head != nil {
		return c.head, nil
	}
	file, err := os.Open(c.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if c.head, err = io.ReadAll(io.NewSectionReader(file, 0, headSize)); isGzip(c.head) {
		c.head, c.isGzip = []byte{}, true
		if text, err := gzip.NewReader(file); err == nil {
			c.head, _ = io.ReadAll(io.LimitReader(text, headSize))
		}
	}
	return c.head, err
}

// has reports whether it has what has been read up to a position. Of a compressed one it checks only the start.
func (c *candidate) has(p *position) (bool, error) {
	head, err := c.readHead()
	if begins := err == nil && p.begins(head); !begins || c.isGzip {
		return begins, err
	}
	file, err := os.Open(c.path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	return p.isIn(file)
}

// stem is what a file's name keeps when it is rotated, as from "app.log.1" to "app.log.2.gz".
func stem(path string) string {
	name := filepath.Base(path)
	if dot := strings.Index(name[1:], "."); dot >= 0 {
		return name[:dot+1]
	}
	return name
}

// isKin reports whether its name could be a rotation of another's.
func (c *candidate) isKin(path string) bool {
	rest, ok := strings.CutPrefix(filepath.Base(c.path), stem(path))
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".-_"))
}
