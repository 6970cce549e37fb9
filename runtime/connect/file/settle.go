package file

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"
)

// This file acts on what a round has concluded: it moves generations, starts new ones, and judges those that are lost.

// markNew decides which of the remaining files are read: those that match the pattern, and the
// generations of a followed log that came and went while nobody was looking.
func (r *round) markNew(f *family) {
	isFollowed, since := r.followedAs(f) != "", r.since(f)
	rotatesByInfix := slices.ContainsFunc(f.files, func(c *candidate) bool { return c.role == infixed && c.owner != nil && !c.owner.at.Ignored })
	for _, c := range f.files {
		if c.owner != nil || c.isCopy {
			continue
		}
		isRotation := c.role == rotation || c.role == infixed && rotatesByInfix
		c.isNew = c.matched || isFollowed && isRotation && c.info.ModTime().UnixNano() >= since
		if c.isNew || isFollowed && c.role != relative {
			c.probe()
		}
	}
}

// followedAs returns the path by which the pattern matches a log's current file, or did before that was rotated.
func (r *round) followedAs(f *family) string {
	for _, c := range f.files {
		if c.matched && c.role == current {
			return c.path
		}
	}
	for _, g := range f.generations {
		if g.at.Followed != "" && matchesPath(r.source.Glob, g.at.Followed) {
			return g.at.Followed
		}
	}
	return ""
}

// since returns the time before which an unknown rotation was written too early to be one that was missed.
// Most such are known by their text, and ignored. This serves for those that come into sight later.
func (r *round) since(f *family) int64 {
	since, isKnown := int64(math.MaxInt64), false
	for _, g := range f.generations {
		if g.at.Ignored {
			continue
		}
		isKnown = true
		// A position with no Since is of a reader that forgot rotations once it had read them.
		c := r.found[g].file
		if g.at.Since != 0 {
			since = min(since, g.at.Since)
		} else if c == nil || c.path != g.at.Path || g.at.Rotated || !g.at.hasText() {
			since = min(since, g.at.Modified+1)
		}
	}
	if !isKnown {
		return r.source.since
	}
	return since
}

// validate marks the logs that have changed during the round, or whose conclusions must wait.
func (r *round) validate(after *survey) {
	for _, f := range r.ordered {
		isAsListed := slices.Equal(r.survey.logs[f.log], after.logs[f.log]) &&
			!slices.ContainsFunc(f.files, func(c *candidate) bool { return !c.isAsListed(len(f.files) > 1) })
		if !isAsListed {
			f.isUnsettled = true
			continue
		}
		hasLost := false
		for _, g := range f.generations {
			if r.found[g].file == nil {
				// It may have been renamed into another log as the survey was taken, which the next one will show.
				g.misses++
				hasLost = true
				f.isUnsettled = f.isUnsettled || g.misses == 1 && !g.isDrained
			}
		}
		for _, c := range f.files {
			if c.err != nil && (hasLost || c.isNew || c.owner != nil) {
				f.isUnsettled, f.err = true, c.err
			}
		}
	}
	// A generation that has gone from one log to another settles with both.
	for again := true; again; {
		again = false
		for g, found := range r.found {
			if from, to := r.families[g.at.Log], found.file.family; from.isUnsettled != to.isUnsettled {
				from.isUnsettled, to.isUnsettled, again = true, true, true
			}
		}
	}
}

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

// gapIn returns what shows that lines of a log have gone unread, or may have.
func (r *round) gapIn(f *family) error {
	var successor, missed *candidate
	for _, c := range f.files {
		if c.isNew && c.role == current {
			successor = c
		} else if c.isNew && c.role != relative {
			missed = c
		}
	}
	var lost *position
	isAnchored := false // a generation is left, after which the others must have come
	for _, g := range f.generations {
		p, found := &g.at, r.found[g]
		switch {
		case p.Ignored || p.Followed != "" && !matchesPath(r.source.Glob, p.Followed):
		case found.file != nil:
			isAnchored = isAnchored || p.hasText() || found.file.role != current
			if missing := p.Size - max(found.length, p.Offset); found.isShortOfUnread(p) && missing > 0 {
				return fmt.Errorf("%s was emptied with %d bytes unread that its copy %s lacks", p.Path, missing, found.file.path)
			}
		case !p.hasText() && (missed != nil || p.Unread == 0):
		default:
			if err := r.explainLoss(f, g, successor); err != nil {
				return err
			}
			if p.Followed != "" && !g.isDrained && (p.Rotated || !f.wasCopiedEmpty(p)) {
				lost = p
			}
		}
	}
	if lost != nil && missed != nil && !isAnchored && !r.source.hasStarted {
		return fmt.Errorf("%s has gone, and so may rotations between it and %s", lost.Path, missed.path)
	}
	return nil
}

// isShortOfUnread reports whether a generation has gone to a copy while it had bytes unread, whose number is known.
func (found finding) isShortOfUnread(p *position) bool {
	wasPlain := p.Offset+p.Unread == p.Size
	return found.isMoved && filepath.Base(found.file.path) != filepath.Base(p.Path) && p.Unread > 0 && wasPlain && !p.Closed
}

// explainLoss returns why a generation that has not been found cannot be passed over.
func (r *round) explainLoss(f *family, g *generation, successor *candidate) error {
	p := &g.at
	for _, c := range f.files {
		if c.isNew && c.path == p.Path {
			successor = c
		}
	}
	// Its end was never seen, so it may have been written to until it was replaced.
	isUnexplained := successor != nil && !g.isVacant && !p.Rotated && !(inode(successor.info) == p.Inode && f.wasCopiedEmpty(p))
	if isUnexplained || successor != nil && p.Unread > 0 && successor.path == p.Path {
		what := "been replaced"
		if successor.info.Size() < p.Size-p.Unread {
			what = fmt.Sprintf("shrunk to %d bytes, or been replaced,", successor.info.Size())
		}
		return fmt.Errorf("%s has %s since %d lines of it were read", p.Path, what, p.Lines)
	}
	if p.Unread > 0 && !(r.source.Follow && r.isAway(f, g)) {
		return fmt.Errorf("%s has gone, with %d bytes still to read", p.Path, p.Unread)
	}
	return nil
}

// wasCopiedEmpty reports whether the last rotation that was made before a position's lines is empty.
// That is the copy of a file which got its first line between being copied and being truncated.
func (f *family) wasCopiedEmpty(p *position) bool {
	var last *candidate
	for _, c := range f.files {
		isBefore := c.role == rotation && c.info.ModTime().UnixNano() <= p.Modified
		if isBefore && (last == nil || c.info.ModTime().After(last.info.ModTime())) {
			last = c
		}
	}
	return last != nil && last.probe() && len(last.start.head) == 0
}

// isAway reports whether a lost generation's directory may only be unmounted.
func (r *round) isAway(f *family, g *generation) bool {
	dir := r.survey.list(filepath.Dir(f.log))
	return !g.isDrained && !dir.hasMatches && (dir.info == nil || inode(dir.info) != g.at.Dir)
}

// giveUpLost forgets a generation only on evidence: its log was seen to be deleted, or its directory has other files.
func (r *round) giveUpLost(f *family) {
	isGone := r.survey.list(filepath.Dir(f.log)).hasMatches ||
		slices.ContainsFunc(f.generations, func(g *generation) bool { return g.isDrained })
	for _, g := range f.generations {
		if r.found[g].file != nil {
			continue
		}
		isAway := r.isAway(f, g)
		if isGone || !isAway && g.at.Unread > 0 {
			r.source.drop(g)
			continue
		}
		r.source.setFile(g, "", nil)
		r.source.lost[g] = true
		g.isAway, g.isVacant = isAway, !isAway
		if isAway && g.at.Unread > 0 {
			r.source.showTrouble(g, fmt.Errorf("its directory is missing or empty, with %d bytes still to read", g.at.Unread))
		}
	}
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
