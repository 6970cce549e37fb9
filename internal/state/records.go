package state

import (
	"encoding/binary"
	"math"
	"slices"
)

const (
	pageRecords = 64
	maxRecord   = math.MaxUint8
)

// records holds a few bytes for each ID, in pages that the collector need not
// look into. A page has the length of each of its records, and then the records.
type records struct{ pages Column[[]byte] }

// bounds returns where a page's ith record is. It adds up eight lengths at a time.
func bounds(page []byte, i int) (start, end int) {
	const everyOther = 0x00ff00ff00ff00ff
	var sums uint64
	for j := 0; j < i; j += 8 {
		lengths := binary.LittleEndian.Uint64(page[j:]) << (8 * max(j+8-i, 0))
		sums += lengths&everyOther + lengths>>8&everyOther
	}
	start = pageRecords + int(sums*0x0001000100010001>>48)
	return start, start + int(page[i])
}

// get returns an ID's record, which is valid until the next set. It is empty if there is none.
func (r *records) get(id ID) []byte {
	page := r.pages.Get(id / pageRecords)
	if page == nil {
		return nil
	}
	start, end := bounds(page, int(id%pageRecords))
	return page[start:end]
}

func (r *records) set(id ID, record []byte) {
	place, i := r.pages.At(id/pageRecords), int(id%pageRecords)
	if *place == nil {
		if len(record) == 0 {
			return
		}
		*place = slices.Grow([]byte(nil), pageRecords+(pageRecords-i)*len(record))[:pageRecords]
	}
	page := *place
	start, end := bounds(page, i)
	if growth := len(record) - (end - start); growth != 0 {
		old, size := page, len(page)+growth
		if size == pageRecords {
			*place = nil
			return
		}
		// The last record is the last to be written as a page fills, so that is the time to trim it.
		if size > cap(page) || i == pageRecords-1 && size < cap(page)*7/8 || growth < 0 && size < cap(page)/4 {
			page = append(slices.Grow([]byte(nil), size), old[:start]...)
		}
		page = page[:size]
		copy(page[end+growth:], old[end:])
		page[i], *place = byte(len(record)), page
	}
	copy(page[start:], record)
}
