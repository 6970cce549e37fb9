package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// survey is the names that there are at one moment, sorted into logs. It opens no file and looks at
// none but symbolic links, so it is cheap to take again.
type survey struct {
	logs map[string][]entry    // by the real path of each one's current file; only those that match or are known
	dirs map[string]*directory // by real path, all that were listed
	// matches has the real path of each file that the pattern matches.
	matches map[string]entry
	// missing is why a directory or a link's target could not be found, and denied why one could not be read.
	missing, denied error

	known  func(log string) bool
	linked map[string]bool // the logs that a link leads into, whether or not they have a file of their own name
}

// entry is a name in a directory.
type entry struct {
	path    string // as the pattern spells it, if it matches
	actual  string // absolute, and with no links
	role    role
	matched bool
	isLink  bool // path is a link, and actual its target
}

type directory struct {
	info       fs.FileInfo // nil if it is missing
	entries    []fs.DirEntry
	hasMatches bool
}

func (d *directory) has(name string) bool {
	i, found := slices.BinarySearchFunc(d.entries, name, func(e fs.DirEntry, name string) int { return cmp.Compare(e.Name(), name) })
	return found && !d.entries[i].IsDir()
}

// takeSurvey also looks where the known logs are, since they may have been rotated out of the pattern.
func takeSurvey[V any](in Input, known map[string]V) *survey {
	s := &survey{logs: map[string][]entry{}, dirs: map[string]*directory{}, matches: map[string]entry{}, linked: map[string]bool{}}
	s.known = func(log string) bool {
		_, is := known[log]
		return is
	}
	s.match(in.Glob)
	homes := map[string]bool{}
	for _, paths := range [][]string{slices.Collect(maps.Keys(s.matches)), slices.Collect(maps.Keys(known))} {
		for _, path := range paths {
			homes[filepath.Dir(path)] = true
		}
	}
	placed := map[string]bool{}
	for _, home := range slices.Sorted(maps.Keys(homes)) {
		s.addOldDir(home, in.OldDir, placed)
	}
	for home := range homes {
		for _, e := range s.list(home).entries {
			if actual := join(home, e.Name()); !e.IsDir() && !placed[actual] {
				log, r := s.logOf(home, e.Name())
				s.add(log, actual, r)
			}
		}
	}
	maps.DeleteFunc(s.logs, func(log string, entries []entry) bool {
		return !s.known(log) && !slices.ContainsFunc(entries, func(e entry) bool { return e.matched })
	})
	return s
}

// join is filepath.Join for a directory that is clean already.
func join(dir, name string) string {
	if dir == "" || os.IsPathSeparator(dir[len(dir)-1]) {
		return dir + name
	}
	return dir + string(filepath.Separator) + name
}

// logOf returns the log of a name in a real directory.
func (s *survey) logOf(home, name string) (string, role) {
	isRead := func(name string) bool {
		path := join(home, name)
		return s.matches[path].matched || s.linked[path] || s.known(path)
	}
	log, r := logOf(name, func(name string) bool { return isRead(name) || s.list(home).has(name) }, isRead)
	return join(home, log), r
}

func (s *survey) add(log, actual string, r role) {
	e, matched := s.matches[actual]
	if !matched {
		e = entry{path: actual, actual: actual}
	}
	// Whatever a link leads to is being written, even if it has a date in its name.
	if !e.isLink || !s.linked[log] {
		e.role = r
	}
	s.logs[log] = append(s.logs[log], e)
}

// addOldDir adds the files that have been moved there from the logs in home.
func (s *survey) addOldDir(home, oldDir string, placed map[string]bool) {
	if oldDir == "" {
		return
	}
	if !filepath.IsAbs(oldDir) {
		oldDir = filepath.Join(home, oldDir)
	}
	oldDir = realPath(oldDir)
	if _, err := os.Stat(oldDir); errors.Is(err, fs.ErrNotExist) || oldDir == home {
		return // it may be made at the first rotation
	}
	for _, e := range s.list(oldDir).entries {
		actual := join(oldDir, e.Name())
		log, r := s.logOf(home, e.Name())
		if !e.IsDir() && r != current && !placed[actual] && (s.known(log) || s.linked[log] || s.matches[log].matched) {
			placed[actual] = true
			s.add(log, actual, r)
		}
	}
}

// match is filepath.Glob, but says when a directory is missing or cannot be read.
func (s *survey) match(glob string) {
	dirs, pattern := s.expandDirs(filepath.Dir(glob)), filepath.Base(glob)
	for _, dir := range dirs {
		realDir := realPath(dir)
		if dir == "." {
			dir = ""
		}
		for _, e := range s.list(realDir).entries {
			if !e.IsDir() && matchesName(pattern, e.Name()) {
				s.addMatch(join(dir, e.Name()), join(realDir, e.Name()), e.Type()&fs.ModeSymlink != 0)
			}
		}
	}
}

func (s *survey) addMatch(path, actual string, isLink bool) {
	if isLink {
		target, err := filepath.EvalSymlinks(actual)
		var info fs.FileInfo
		if err == nil {
			info, err = os.Stat(target)
		}
		if err != nil || info.IsDir() {
			s.note(err)
			return
		}
		actual = target
		always := func(string) bool { return true }
		if log, r := parentOf(filepath.Base(actual), always, func(name string) bool { return isDated(filepath.Base(actual), name) }); r != relative {
			s.linked[join(filepath.Dir(actual), log)] = true
		}
	}
	if _, has := s.matches[actual]; !has {
		s.matches[actual] = entry{path: path, actual: actual, matched: true, isLink: isLink}
		s.list(filepath.Dir(actual)).hasMatches = true
	}
}

// isDated reports whether a name has a date, and not a mere number, where it differs from its log's.
func isDated(name, log string) bool {
	return len(name)-len(log) > leastDate && filepath.Ext(name) == filepath.Ext(log)
}

// expandDirs returns the directories that a pattern matches.
func (s *survey) expandDirs(glob string) (dirs []string) {
	if !hasWildcard(glob) {
		return []string{glob}
	}
	pattern := filepath.Base(glob)
	for _, parent := range s.expandDirs(filepath.Dir(glob)) {
		if !hasWildcard(pattern) {
			dirs = append(dirs, filepath.Join(parent, pattern))
			continue
		}
		for _, e := range s.list(realPath(parent)).entries {
			matched, _ := filepath.Match(pattern, e.Name())
			if (matched || e.Name() == pattern) && e.Name() != "lost+found" && (e.IsDir() || e.Type()&fs.ModeSymlink != 0) {
				dirs = append(dirs, filepath.Join(parent, e.Name()))
			}
		}
	}
	return dirs
}

func hasWildcard(pattern string) bool {
	return strings.ContainsAny(pattern, "*?[") || runtime.GOOS != "windows" && strings.Contains(pattern, `\`)
}

// matchesName also takes a name such as "a[1].txt" for itself.
func matchesName(pattern, name string) bool {
	matched, _ := filepath.Match(pattern, name) // the pattern has been checked
	return matched && (name[0] != '.' || pattern[0] == '.') || name == pattern
}

func matchesPath(glob, path string) bool {
	matched, _ := filepath.Match(glob, path)
	return matched || path == glob
}

// list reads a real directory once.
func (s *survey) list(dir string) *directory {
	if d := s.dirs[dir]; d != nil {
		return d
	}
	d := new(directory)
	s.dirs[dir] = d
	info, err := os.Stat(dir)
	if err == nil {
		d.entries, err = os.ReadDir(dir)
	}
	if err == nil {
		d.info = info
	}
	s.note(err)
	return d
}

func (s *survey) note(err error) {
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		s.missing = cmp.Or(s.missing, err)
	case err != nil:
		s.denied = cmp.Or(s.denied, err)
	}
}

// size returns how many names were read.
func (s *survey) size() (n int) {
	for _, d := range s.dirs {
		n += 1 + len(d.entries)
	}
	return n
}

// realPath follows links for as much of a path as exists.
func realPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	if dir := filepath.Dir(path); dir != path {
		return join(realPath(dir), filepath.Base(path))
	}
	return path
}

// explainNoMatch says why the pattern has no file.
func (s *survey) explainNoMatch(glob string) error {
	info, err := os.Stat(glob)
	switch {
	case err == nil && info.IsDir():
		return fmt.Errorf("%q is a directory; to read its files, give %q", glob, filepath.Join(glob, "*"))
	case err == nil && !info.Mode().IsRegular():
		return notRegular(glob)
	case s.missing != nil:
		return fmt.Errorf("no file matches %q: %w", glob, s.missing)
	}
	return fmt.Errorf("no file matches %q", glob)
}

func notRegular(path string) error {
	return fmt.Errorf("%s is a pipe or a device, and cannot be read again from a position; use flow.FromSeq", path)
}
