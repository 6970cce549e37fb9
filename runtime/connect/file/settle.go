package file

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// This file acts on what a round has concluded: it moves generations, starts new ones, and wakes their readers.

// settle acts on the logs that are settled, and fails if one of them has a gap.
func (r *round) settle() error {
	settled := slices.DeleteFunc(slices.Clone(r.ordered), func(f *family) bool { return f.isUnsettled })
	for _, f := range settled {
		gap := r.gapIn(f)
		if gap != nil && !r.source.AllowLoss {
			return fmt.Errorf("%w; put it back as it was, set OldDir if it was rotated to another directory, or set AllowLoss in file.Input", gap)
		}
		if gap != nil {
			logOnce(r.source.site, "passing over a gap in "+f.log, gap)
		}
	}
	for _, f := range settled {
		followedAs := r.followedAs(f)
		for _, c := range f.files {
			switch {
			case c.owner != nil:
				r.relocate(c.owner, r.found[c.owner], followedAs)
			case c.isNew || followedAs != "" && c.isIgnorable():
				r.begin(c, followedAs)
			}
		}
		r.giveUpLost(f)
	}
	for _, f := range settled {
		r.markEnding(f)
	}
	return nil
}

// isIgnorable reports whether it is a rotation that must be known again, so that it is never taken for one that was missed.
func (c *candidate) isIgnorable() bool {
	return !c.isCopy && (c.role == rotation || c.role == infixed) && c.err == nil && len(c.start.head) > 0
}

// begin makes a generation of a file that is new, or is to be ignored.
func (r *round) begin(c *candidate, followedAs string) {
	at := position{Path: c.path, Log: c.family.log, Ignored: !c.isNew, Unread: c.info.Size()}
	at.Rotated = !c.matched || c.role == rotation && followedAs != ""
	at.Since = c.since()
	if !r.source.hasStarted {
		at.Since = min(at.Since, r.source.since)
	}
	at.begin(c.start)
	at.see(c.info)
	g := r.source.add(at)
	c.owner = g
	r.relocate(g, finding{file: c}, followedAs)
}

func (c *candidate) since() int64 {
	return max(min(c.info.ModTime().UnixNano(), time.Now().UnixNano()), 1)
}

// relocate puts a generation in the file where it has been found.
func (r *round) relocate(g *generation, found finding, followedAs string) {
	c, p := found.file, &g.at
	isRenamed := filepath.Base(c.path) != filepath.Base(p.Path)
	switch {
	case c.held == nil && (c.path == p.Followed || isRenamed && c.role == current && c.family.log == p.Log):
		p.Rotated = false
	case isRenamed || c.held != nil:
		p.Rotated = true
	}
	if !p.Rotated || !matchesPath(r.source.Glob, p.Followed) {
		p.Followed = cmp.Or(followedAs, p.Followed)
	}
	if p.Since == 0 {
		p.Since = max(p.Modified, 1)
	}
	if !g.isBusy && (g.info == nil || found.isMoved) {
		p.catchUp(found, isRenamed)
	}
	if !g.isBusy && p.Ignored {
		p.ignoreUnlessMatched(c)
	}
	p.Closed = p.Closed || c.isDeleted
	if c.held == nil && (p.Born == 0 || found.isMoved) {
		p.Born = c.bornAt()
	}
	if dir := r.survey.list(filepath.Dir(c.family.log)); c.held == nil && dir.info != nil {
		p.Dir = inode(dir.info)
	}
	p.Path = c.path

	if found.isMoved {
		r.source.setFile(g, "", nil)
	}
	r.source.setLog(g, c.family.log)
	g.isStray, g.isDeleted = c.held != nil, c.isDeleted
	r.source.setFile(g, c.actual, c.info)
	g.isDormant = !c.matched && p.Followed != "" && !matchesPath(r.source.Glob, p.Followed)
	g.isDue = g.isDue || g.isStale
	g.isStale, g.isAway, g.isVacant, g.misses = false, false, false, 0
}

// catchUp brings a position up to date with a file that its reader has yet to see.
func (p *position) catchUp(found finding, isRenamed bool) {
	c := found.file
	if !found.isMoved && p.isUnchanged(c.info) {
		return
	}
	wasAllRead := p.Unread == 0 && p.Size == c.info.Size() && !isRenamed
	p.Closed = found.isMoved && (isRenamed && c.role != current || p.Closed)
	switch {
	case p.Ignored:
	case found.isMoved && found.length < p.Offset:
		p.jumpTo(c.start, found.length)
	case found.isMoved && found.length == p.Offset && p.hasText() && (p.Closed || wasAllRead):
		p.Unread = 0
	case c.start.isGzip:
		p.Unread = c.info.Size()
	default:
		p.Unread = max(c.info.Size()-p.Offset, 0)
	}
	p.see(c.info)
}

// ignoreUnlessMatched keeps an ignored position able to know its text, or has it read if the pattern now asks for it.
func (p *position) ignoreUnlessMatched(c *candidate) {
	switch {
	case c.matched:
		*p = position{Path: p.Path, Log: p.Log, Followed: p.Followed, Since: c.since(), Rotated: p.Rotated, Unread: c.info.Size()}
	case c.isProbed:
		p.jumpTo(c.start, c.start.hole+int64(len(c.start.head)))
		p.Length = c.statedLength()
	}
	p.see(c.info)
}

// markEnding lets a rotated generation end once a later one has been written to, and wakes the readers that have something to do.
// That is evidence that its writer has moved on, where silence would be none. It is watched all the same, and read on if it grows.
func (r *round) markEnding(f *family) {
	var latest time.Time
	hasCurrent := false
	for _, c := range f.files {
		if c.owner != nil && c.owner.isRead() && c.info.Size() > 0 {
			hasCurrent = hasCurrent || !c.owner.at.Rotated
			if c.info.ModTime().After(latest) {
				latest = c.info.ModTime()
			}
		}
	}
	for _, c := range f.files {
		g := c.owner
		if g == nil {
			continue
		}
		isSucceeded := hasCurrent || latest.After(c.info.ModTime())
		wasEnding := g.isEnding
		g.isEnding = g.at.Closed || g.at.Rotated && (isSucceeded || c.role == current || c.role == relative)
		mustHoldTime := g.isRead() && !g.isEnding && g.partition == nil
		hasMore := g.isRead() && (!g.at.isUnchanged(c.info) || g.at.Unread > 0 && g.partition == nil)
		if g.isDue || hasMore || mustHoldTime || g.at != g.recorded || g.partition != nil && g.isEnding != wasEnding {
			r.source.rouse(g)
		}
	}
}
