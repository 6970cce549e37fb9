package state

import (
	"cmp"
	"math"
)

// blockSize is about how many bytes of records are handed on together.
const blockSize = 64 << 10

// Size is an amount of records.
type Size struct{ Records, Bytes int64 }

// Add adds so many records, which may be a negative number, of so many bytes in all.
func (s *Size) Add(records, bytes int64) { s.Records, s.Bytes = s.Records+records, s.Bytes+bytes }

// Rewrite says which unchanged records a checkpoint is to have, so that old segments can go.
type Rewrite struct {
	// Begins makes every record stale that an earlier checkpoint has.
	Begins bool
	// Part is how many stale ones to write, as a part of all the records.
	Part float64
}

// Tally counts the records of a cut.
type Tally struct {
	Changed, Rewritten int
	Stale              int // those that are left
}

// Add adds another's counts.
func (t *Tally) Add(other Tally) {
	*t = Tally{t.Changed + other.Changed, t.Rewritten + other.Rewritten, t.Stale + other.Stale}
}

// changes is the untyped part of a book that is kept.
type changes struct {
	put      func([]byte) []byte
	journals []*Journal
	writing  []*Journal // those with unwritten records
	block    []byte
	err      error

	stored, removed Size // as of the last cut, and since then
	// Removals follow the other records of their cut, since a key may have gone and come again.
	removals, cutRemovals blocks
}

type blocks struct {
	full [][]byte
	open []byte
}

// add takes the open block, with one more record.
func (b *blocks) add(open []byte) {
	if b.open = open; len(open) >= blockSize {
		b.full, b.open = append(b.full, open), nil
	}
}

// Keep implements AnyBook.
func (c *changes) Keep(put func([]byte) []byte) { c.put = put }

// Stored implements AnyBook.
func (c *changes) Stored() Size { return c.stored }

func (c *changes) addJournal(appendRecord func([]byte, ID, bool) ([]byte, error)) *Journal {
	j := &Journal{book: c, appendRecord: appendRecord}
	c.journals = append(c.journals, j)
	return j
}

// Cut implements AnyBook.
func (c *changes) Cut(rewrite Rewrite) (tally Tally) {
	c.stored.Add(-c.removed.Records, -c.removed.Bytes)
	c.removed, c.removals, c.cutRemovals = Size{}, blocks{}, c.removals
	open := c.journals[:0]
	for _, j := range c.journals {
		if j.closed {
			continue
		}
		own := j.cut(rewrite.Begins, int(math.Ceil(min(rewrite.Part, 1)*float64(j.records))))
		if open = append(open, j); own.Changed+own.Rewritten > 0 {
			c.writing = append(c.writing, j)
		}
		tally.Add(own)
	}
	clear(c.journals[len(open):])
	c.journals = open
	return tally
}

// Write implements AnyBook.
func (c *changes) Write(n int) (done bool, err error) {
	for last := len(c.writing) - 1; last >= 0; last-- {
		if n = c.writing[last].writeSome(n); n <= 0 {
			return false, c.err
		}
		c.writing[last], c.writing = nil, c.writing[:last]
	}
	for _, block := range append(append([][]byte{c.block}, c.cutRemovals.full...), c.cutRemovals.open) {
		if len(block) > 0 {
			c.put(block)
		}
	}
	c.block, c.cutRemovals = nil, blocks{}
	return true, c.err
}

// write writes the record of an ID, and returns its size.
func (c *changes) write(j *Journal, id ID) int {
	block, err := j.appendRecord(c.block, id, false)
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return 0
	}
	size := len(block) - len(c.block)
	if c.block = block; len(block) >= blockSize {
		c.block = c.put(block)
	}
	return size
}

func (c *changes) remove(j *Journal, id ID, size int32) {
	c.removed.Add(1, int64(size))
	block, err := j.appendRecord(c.removals.open, id, true)
	if c.err = cmp.Or(c.err, err); err == nil {
		c.removals.add(block)
	}
}
