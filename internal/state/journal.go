package state

import "math/bits"

// Journal knows which records of a pool have changed. A cut only sets those aside:
// each is then written in the background or just before it next changes, whichever
// is first. A nil Journal, as in a flow that is not durable, does nothing.
type Journal struct {
	book         *changes
	appendRecord func(block []byte, id ID, removed bool) ([]byte, error)

	marks   []marks
	sizes   Column[int32] // of each ID's record in the checkpoints, or 0
	records int           // that are there
	next    int           // no marks before this are unwritten
	closed  bool
}

// marks has a bit for each of 64 IDs. They lie together so that a change touches one line of memory.
type marks struct {
	changed   uint64 // since the last cut
	unwritten uint64 // of the last cut
	stored    uint64
	stale     uint64 // its stored record is in a segment that is to go
}

func (j *Journal) marksOf(id ID) (_ *marks, bit uint64) {
	for int(id/64) >= len(j.marks) {
		j.marks = append(j.marks, marks{})
	}
	return &j.marks[id/64], 1 << (id % 64)
}

// Touch is called before an ID's record changes, or when it has just been added.
func (j *Journal) Touch(id ID) {
	if j == nil {
		return
	}
	m, bit := j.marksOf(id)
	if m.changed |= bit; m.unwritten&bit != 0 {
		j.write(id, m, bit)
	}
}

// Remove is called before an ID's record goes.
func (j *Journal) Remove(id ID) {
	if j == nil {
		return
	}
	j.Touch(id)
	m, bit := j.marksOf(id)
	if m.stored&bit != 0 {
		j.records--
		j.book.remove(j, id, j.sizes.Take(id))
	}
	*m = marks{m.changed &^ bit, m.unwritten, m.stored &^ bit, m.stale &^ bit}
}

// Restored is called for a record that has been put back.
func (j *Journal) Restored(id ID, origin Origin) {
	if j == nil {
		return
	}
	m, bit := j.marksOf(id)
	if m.changed |= bit; origin.Size == 0 {
		return
	}
	if m.changed &^= bit; origin.Stale {
		m.stale |= bit
	}
	j.store(id, m, bit, origin.Size)
}

// Close ends a journal whose records have all been removed.
func (j *Journal) Close() {
	if j != nil {
		*j = Journal{closed: true}
	}
}

func (j *Journal) write(id ID, m *marks, bit uint64) {
	m.unwritten &^= bit
	j.store(id, m, bit, j.book.write(j, id))
}

func (j *Journal) store(id ID, m *marks, bit uint64, size int) {
	if m.stored&bit == 0 {
		m.stored |= bit
		j.records++
		j.book.stored.Records++
	}
	stored := j.sizes.At(id)
	j.book.stored.Bytes += int64(size) - int64(*stored)
	*stored = int32(size)
}

// cut sets aside the changed records, and about so many stale ones.
func (j *Journal) cut(begins bool, rewrite int) (tally Tally) {
	j.next = 0
	for i := range j.marks {
		m := &j.marks[i]
		if begins {
			m.stale = m.stored
		}
		m.unwritten, m.changed, m.stale = m.changed, 0, m.stale&^m.changed
		tally.Changed += bits.OnesCount64(m.unwritten)
		if tally.Rewritten < rewrite {
			tally.Rewritten += bits.OnesCount64(m.stale)
			m.unwritten, m.stale = m.unwritten|m.stale, 0
		}
		tally.Stale += bits.OnesCount64(m.stale)
	}
	return tally
}

// writeSome writes up to n records, and returns how many fewer it found.
func (j *Journal) writeSome(n int) int {
	for ; j.next < len(j.marks); j.next++ {
		for m := &j.marks[j.next]; m.unwritten != 0; n-- {
			if n == 0 {
				return 0
			}
			i := bits.TrailingZeros64(m.unwritten)
			j.write(ID(j.next*64+i), m, 1<<i)
		}
	}
	return n
}
