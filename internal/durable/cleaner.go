package durable

import (
	"slices"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/state"
)

// Old segments go once all that counts in them has been written again. Records that
// change see to part of that. The others are rewritten at a pace set by those, and only
// while there is garbage. With these numbers the store peaks below 3 times the state.
const (
	rewritesAbove = 1.3 // times the state
	rewritesEach  = 4   // bytes, for each that has changed
	hurriesAbove  = 2.5 // as after many keys have gone at once
	// Past maxSegments, each checkpoint rewrites a small part however little has changed.
	maxSegments, smallPart = 1024, 1.0 / 256
)

// cleaner decides what each checkpoint is to rewrite. It is pure.
type cleaner struct {
	rewrite state.Rewrite // for the next
	horizon uint64
	// hurries says that another checkpoint is wanted, even if nothing changes.
	hurries bool
}

// took drops from a new manifest the segments that it can do without. Its own has so many bytes.
func (c *cleaner) took(m *checkpoint.Manifest, tally state.Tally, written int64) {
	if c.rewrite = (state.Rewrite{Begins: tally.Stale == 0}); c.rewrite.Begins {
		m.Segments = slices.DeleteFunc(m.Segments, func(f checkpoint.File) bool { return f.Number <= c.horizon })
		if n := len(m.Segments); n > 0 {
			c.horizon = m.Segments[n-1].Number
		}
	}
	m.Horizon = c.horizon
	var stored, live float64
	for _, f := range m.Segments {
		stored += float64(f.Payload)
	}
	for _, s := range m.Stages {
		for _, t := range s.Tables {
			live += float64(t.Bytes)
		}
	}
	changed := float64(written)
	if tally.Rewritten > 0 {
		changed *= float64(tally.Changed) / float64(tally.Changed+tally.Rewritten)
	}
	if stored > rewritesAbove*live {
		c.rewrite.Part = rewritesEach * changed / max(live, 1)
	}
	if len(m.Segments) > maxSegments && changed > 0 {
		c.rewrite.Part = max(c.rewrite.Part, smallPart)
	}
	if c.hurries = stored > hurriesAbove*live; c.hurries {
		c.rewrite.Part = 1
	}
}
