package file

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
)

// This file sorts the files that no generation was found in: each is a copy, is new, or has not been asked for.

// markCopies marks the files that have nothing of their own. Of two that are equal, one is left.
func (r *round) markCopies(f *family) {
	suspects := slices.DeleteFunc(f.unowned(), func(c *candidate) bool { return c.role == current || !c.matched && c.role == relative })
	if len(suspects) == 0 || len(f.files) == 1 {
		return
	}
	byHead := slices.DeleteFunc(slices.Clone(f.files), func(c *candidate) bool { return !c.mayBeOriginal() || !c.probe() })
	slices.SortStableFunc(byHead, func(a, b *candidate) int { return bytes.Compare(a.start.head, b.start.head) })
	// Those that are marked first are the ones that give way.
	slices.SortStableFunc(suspects, func(a, b *candidate) int {
		return cmp.Or(trueFirst(!a.matched, !b.matched), trueFirst(a.start.isGzip, b.start.isGzip))
	})
	for _, c := range suspects {
		if c.err != nil {
			continue
		}
		head := c.listedHead()
		from, _ := slices.BinarySearchFunc(byHead, head, func(other *candidate, head []byte) int { return bytes.Compare(other.start.head, head) })
		for _, other := range byHead[from:] {
			if c.isCopy || !bytes.HasPrefix(other.start.head, head) {
				break
			}
			isRead := other.matched || other.owner != nil && !other.owner.at.Ignored
			c.isCopy = other != c && !other.isCopy && (isRead || !c.matched) && (r.source.wasCopy(c, other) || c.isCopyOf(other))
		}
	}
}

// mayBeOriginal leaves out the files that are never read, since their copies must be.
func (c *candidate) mayBeOriginal() bool {
	return c.matched || c.owner != nil || c.role == rotation || c.role == infixed || strings.HasSuffix(c.actual, ".tmp")
}

func (c *candidate) isCopyOf(other *candidate) bool {
	head := c.listedHead()
	if !bytes.HasPrefix(other.start.head, head) || len(head) > 0 && c.start.hole != other.start.hole {
		return false
	}
	isBeingCompressed := c.start.isGzip && !other.start.isGzip && withoutWrapping(c.actual) == other.actual
	return isBeingCompressed || c.endsWithin(other)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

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
