package checkpoint

import (
	"io"
	"slices"

	"github.com/actord/actord/internal/state"
)

// sifted is the records of one block that count.
type sifted struct {
	table   uint32
	file    File
	records []byte
	read    int // the size of the block
}

// Records visits each record that counts, once, and then checks that each table had as many as it should.
// Finding those records is a third of a restore, so another goroutine does that.
func (r *Reader) Records(visit Visit) error {
	blocks, stopped := make(chan sifted, 8), make(chan struct{})
	var readErr error
	go func() {
		defer close(blocks)
		readErr = r.sift(blocks, stopped)
	}()
	defer func() {
		close(stopped)
		for range blocks { //nolint:revive // it is only waiting
		}
	}()
	counts, census := map[uint32]int64{}, r.newCensus()
	for b := range blocks {
		found, groups := int64(0), census[b.table]
		err := r.visitAll(b.file.name(segmentKind), b, func(table uint32, raw *state.Raw, number uint64) error {
			found++
			if groups != nil && groups[raw.Group] != unread {
				groups[raw.Group]++
			}
			return visit(table, raw, number)
		})
		if err != nil {
			return err
		}
		counts[b.table] += found
	}
	if readErr != nil {
		return readErr
	}
	if r.store != nil {
		r.store.census = census
	}
	return r.checkCounts(func(table uint32) (int64, bool) { return counts[table], census[table] == nil })
}

func (r *Reader) sift(out chan<- sifted, stopped <-chan struct{}) error {
	// Nothing follows the oldest segment, in which only a removal can repeat an identity. So its own are not remembered.
	var remembered int64
	for _, f := range r.Segments[min(len(r.Segments), 1):] {
		remembered += f.Payload
	}
	const smallestRecord, mostExpected = 4, 1 << 26
	seen := newIdentities(max(min(r.Manifest.Records(), remembered/smallestRecord, mostExpected), 0))
	for i, f := range slices.Backward(r.Segments) {
		err := r.blocks(f.name(segmentKind), f, func(table uint32, block []byte) error {
			fresh, err := seen.keepNew(table, block, i > 0)
			if err != nil {
				return r.damaged(f.name(segmentKind), "%w", err)
			}
			select {
			case out <- sifted{table, f, fresh, blockHeader + len(block)}:
				return nil
			case <-stopped:
				return io.EOF
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// keepNew returns a copy of the records that have not been seen, and are not removals.
func (s *identities) keepNew(table uint32, block []byte, remember bool) (fresh []byte, err error) {
	var prints [64]fingerprint
	var records [len(prints)][]byte // nil for a removal
	var raw state.Raw
	for fresh = make([]byte, 0, len(block)); len(block) > 0; {
		n := 0
		for ; n < len(prints) && len(block) > 0; n++ {
			start := block
			if block, err = raw.Parse(block); err != nil {
				return nil, err
			}
			if prints[n], records[n] = s.fingerprint(table, raw.Identity), start[:raw.Size]; raw.Flags&state.Removed != 0 {
				records[n] = nil
			}
		}
		s.fetch(prints[:n])
		for i, f := range prints[:n] {
			if !s.has(f, remember) {
				fresh = append(fresh, records[i]...)
			}
		}
	}
	return fresh, nil
}
