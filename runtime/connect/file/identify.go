package file

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file holds the rule for a file's identity. A generation is in a file that has the text that was read
// of it, and that is either the same inode or a file of the same log. A file whose whole text is the start of another's in
// its log is a copy. Any other file is new. Silence plays no part.

// identify goes from the strongest evidence to the weakest, so that a guess never takes a file from its owner.
func (r *round) identify() {
	r.seek(r.inSameFile)
	r.seek(r.inStray)
	byName := map[string][]*candidate{}
	for _, f := range r.ordered {
		name := filepath.Base(f.log)
		byName[name] = append(byName[name], f.unowned()...)
	}
	for _, isIgnored := range []bool{false, true} {
		r.seek(func(f *family, g *generation) finding {
			if g.at.Ignored != isIgnored {
				return finding{}
			}
			return r.inCopy(f, g, byName[filepath.Base(f.log)])
		})
	}
	r.seek(r.inShortCopy)
	for _, f := range r.ordered {
		r.markCopies(f)
		r.markNew(f)
	}
}

// seek tries one way to find each generation that has not been found.
func (r *round) seek(find func(*family, *generation) finding) {
	for _, f := range r.ordered {
		for _, g := range f.generations {
			if r.found[g].file != nil {
				continue
			}
			if found := find(f, g); found.file != nil {
				found.file.owner = g
				r.found[g] = found
			}
		}
	}
}

func (f *family) unowned() []*candidate {
	return slices.DeleteFunc(slices.Clone(f.files), func(c *candidate) bool { return c.owner != nil })
}

// inSameFile finds a generation that has stayed in its inode, under any name in its directory or in the pattern.
func (r *round) inSameFile(f *family, g *generation) finding {
	if len(r.byInode[g.at.Inode]) == 0 && !g.isDeleted && !g.isVacant && !g.at.Ignored {
		r.searchDir(filepath.Dir(f.log))
	}
	for _, c := range r.byInode[g.at.Inode] {
		if c.owner != nil || !g.hasInodeOf(c, f) || !g.isStillIn(c) || r.isBackup(c, f, g) {
			continue
		}
		if c.family == nil && !r.adopt(c) {
			continue
		}
		return finding{file: c}
	}
	return finding{}
}

// hasInodeOf allows for a new file that has been given the number of one that was deleted.
func (g *generation) hasInodeOf(c *candidate, f *family) bool {
	switch {
	case g.held != nil:
		return os.SameFile(g.info, c.info)
	case g.at.Born != 0 && c.bornAt() != 0:
		return g.at.Born == c.bornAt()
	}
	return c.family == f || g.at.isUnchanged(c.info) || g.at.Offset-g.at.Hole >= headSize
}

// isStillIn reports whether the generation's inode has not been emptied and written again.
func (g *generation) isStillIn(c *candidate) bool {
	// A current file is compared with the others of its log, and so must be read even if it seems unchanged.
	isCompared := c.role == current && c.family != nil && len(c.family.files) > 1
	if g.at.isUnchanged(c.info) && !g.isStale && !g.isBusy && !isCompared {
		return true
	}
	p := g.identity()
	if !c.startsLike(p) {
		return false
	}
	if c.start.isGzip {
		return true // its reader checks the last line, on its way there
	}
	has, _ := c.holds(p, p.Offset)
	return has
}

// isBackup reports whether a file is what an editor leaves behind, and so is not where a generation goes on.
// It has no rotation's name, and the file that has taken its place is the same text, or else an altered one.
// Where files are followed, though, other text in that place is a rotation, whatever the old file is called.
func (r *round) isBackup(c *candidate, f *family, g *generation) bool {
	if c.mayBeOriginal() || c.path == g.at.Path || g.at.Rotated {
		return false
	}
	i := slices.IndexFunc(f.files, func(successor *candidate) bool { return successor.path == g.at.Path })
	if i < 0 || !r.source.Follow {
		return i >= 0
	}
	p := g.identity()
	has, _ := f.files[i].holds(p, p.Offset)
	return has && p.hasText()
}

// searchDir adds the files of a directory that belong to no log, as candidates by inode only.
func (r *round) searchDir(dir string) {
	if r.searched[dir] {
		return
	}
	r.searched[dir] = true
	for _, e := range r.survey.list(dir).entries {
		if log, _ := r.survey.logOf(dir, e.Name()); r.survey.logs[log] != nil || !e.Type().IsRegular() {
			continue
		}
		actual := join(dir, e.Name())
		if info, err := os.Stat(actual); err == nil {
			r.byInode[inode(info)] = append(r.byInode[inode(info)], &candidate{entry: entry{path: actual, actual: actual}, info: info})
		}
	}
}

// adopt makes a log of a file that searchDir has found, so that later surveys include it.
func (r *round) adopt(c *candidate) bool {
	dir, name := filepath.Dir(c.actual), filepath.Base(c.actual)
	if strings.HasPrefix(name, ".nfs") { // how NFS keeps a deleted file for those who have it open
		c.isDeleted = true
		return false
	}
	var log string
	log, c.role = r.survey.logOf(dir, name)
	if r.families[log] == nil {
		r.families[log] = &family{log: log}
		r.ordered = append(r.ordered, r.families[log])
	}
	c.family = r.families[log]
	c.family.files = append(c.family.files, c)
	return true
}

// inStray keeps a generation in the file that it has open, though that has been moved out of sight or deleted.
func (r *round) inStray(f *family, g *generation) finding {
	if g.held == nil || g.isDrained {
		return finding{}
	}
	info, err := g.held.Stat()
	if err != nil {
		return finding{}
	}
	c := &candidate{entry: entry{path: g.at.Path, actual: g.actual, role: relative}, family: f, info: info, held: g.held, isDeleted: g.isDeleted || isDeleted(info)}
	for _, named := range r.byInode[g.at.Inode] {
		if os.SameFile(named.info, info) && !named.isDeleted {
			return finding{} // it is in sight, and has other text now
		}
		c.isDeleted = c.isDeleted || os.SameFile(named.info, info)
	}
	if !g.isStillIn(c) {
		return finding{}
	}
	f.files = append(f.files, c)
	return finding{file: c}
}

// inCopy finds a generation by its text, among the files of logs that have the same name as its own.
func (r *round) inCopy(f *family, g *generation, files []*candidate) finding {
	if g.isBusy { // only the reader knows how far it has come
		g.moves++
		g.nudge()
		f.isUnsettled = true
	}
	p, name := g.identity(), filepath.Base(g.at.Path)
	var best finding
	for _, c := range files {
		// Rotation takes a text away from the current name, and never brings one back to it.
		isSameName := filepath.Base(c.path) == name
		isEligible := isSameName && (c.family == f || p.hasText()) || c.role != current && p.hasText()
		if c.owner != nil || !isEligible || !c.startsLike(p) || r.isBackup(c, f, g) {
			continue
		}
		found := finding{file: c, isMoved: true, length: p.Offset}
		var has bool
		switch {
		case g.at.Ignored:
			has = c.statedLength() == g.at.Length
		case c.start.isGzip && g.info != nil && p.Unread == 0 && c.statedLength() == uint32(p.Offset):
			has = true // it was compressed as we watched, and has no more than was read
		default:
			has, found.length = c.holds(p, p.Offset+p.Unread+1)
		}
		if has && (best.file == nil || found.isBetterThan(best, f)) {
			best = found
		}
	}
	return best
}

// isBetterThan prefers the generation's own log, then a rotation, and then the fullest of several copies.
func (a finding) isBetterThan(b finding, own *family) bool {
	switch {
	case (a.file.family == own) != (b.file.family == own):
		return a.file.family == own
	case (a.file.role == current) != (b.file.role == current):
		return b.file.role == current
	}
	return b.file.isCopyOf(a.file) && (b.file.start.isGzip || !a.file.isCopyOf(b.file))
}

// inShortCopy finds a generation whose file was copied, then written to and read, and then emptied or deleted.
func (r *round) inShortCopy(f *family, g *generation) finding {
	p := g.identity()
	if p.isAtStart() || g.at.Ignored {
		return finding{}
	}
	var best finding
	for _, c := range f.unowned() {
		if c.role == current || !c.probe() || c.start.hole != p.Hole || len(c.start.head) == 0 || r.isBackup(c, f, g) {
			continue
		}
		// A copy may be too short to show more than the first line, which a later generation can share. But that would have been written later.
		wasMadeBefore := c.info.ModTime().UnixNano() <= p.Modified
		isByHead := p.hasHead(c.start.head) && (wasMadeBefore || !g.at.Rotated)
		isByLine := len(c.start.head) < headSize && p.FirstSize > 0 && p.hasFirstLineOf(c.start.head) && wasMadeBefore
		if !isByHead && !isByLine {
			continue
		}
		if length, isSound := c.excerpt(p.Offset, p.Offset, ignoreText); isSound && length < p.Offset && length > best.length {
			best = finding{file: c, isMoved: true, length: length}
		}
	}
	return best
}
