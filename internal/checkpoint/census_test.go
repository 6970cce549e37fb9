package checkpoint_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/state"
)

func TestMissingRecordsAreNoticedByOneReaderOrByAllTogether(t *testing.T) {
	for said, damaged := range map[int64]bool{3: true, 4: false, 5: true} {
		synctest.Test(t, func(t *testing.T) {
			s, err := open(t.Context(), new(fake.Bucket).Over(new(fake.Line)))
			must(t, err)
			m := manifestOf(s, said)
			for shard, groups := range [][]int{{0, 2047}, {2048, 4095}} {
				w := s.Segment(m.Number, shard+1)
				w.Add(1, append(record(groups[0], "a"), record(groups[1], "b")...))
				must(t, w.Finish(nil))
				held := checkpoint.Held{Table: 1, Replicas: 2, Shards: 2, Shard: shard}
				m.Segments = append(m.Segments, w.File)
				m.Holders = append(m.Holders, checkpoint.Holder{Epoch: w.Epoch, Writer: w.Writer, Held: []checkpoint.Held{held}})
			}
			must(t, s.Publish(m))
			if _, err := load(s); errors.Is(err, checkpoint.ErrDamaged) != damaged {
				t.Errorf("with %d said, one reader gives %v", said, err)
			}

			census := checkpoint.Census{}
			for shard := range m.Segments {
				must(t, s.Reader().CheckCensus(census)) // some groups are yet to be read
				own, reader := *m, s.Reader()
				own.Segments = m.Segments[shard : shard+1]
				reader.Manifest = &own
				must(t, reader.Records(func(uint32, *state.Raw, uint64) error { return nil }))
				census.Add(s.Census())
			}
			if err := s.Reader().CheckCensus(census); errors.Is(err, checkpoint.ErrDamaged) != damaged {
				t.Errorf("with %d said, two readers give %v", said, err)
			}
		})
	}
}
