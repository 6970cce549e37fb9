package file

import (
	"fmt"
	"path/filepath"
	"slices"
)

// This file judges the generations that a round has not found, or has found cut short.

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
	wasTruncatedEmpty := successor != nil && inode(successor.info) == p.Inode && f.wasCopiedEmpty(p)
	isUnexplained := successor != nil && !g.isVacant && !p.Rotated && !wasTruncatedEmpty
	if isUnexplained || successor != nil && p.Unread > 0 && successor.path == p.Path {
		what := "been replaced"
		if successor.info.Size() < p.Size-p.Unread {
			what = fmt.Sprintf("shrunk to %d bytes, or been replaced,", successor.info.Size())
		}
		return fmt.Errorf("%s has %s since %d lines of it were read", p.Path, what, p.Lines)
	}
	isAwaited := r.source.Follow && r.isAway(f, g)
	if p.Unread > 0 && !isAwaited {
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
