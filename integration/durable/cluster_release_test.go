package durable_test

import (
	"context"
	"io/fs"
	"os"
	"testing"

	"github.com/actord/actord/internal/fake"
)

// TestAClustersStateOfVersion1GoesOn must pass for ever, with the fixture as it is. Commit 9dab391 wrote it, on three nodes
// and then on two, from the first 70 events of site.count. None of its output had been committed.
func TestAClustersStateOfVersion1GoesOn(t *testing.T) {
	const dir = "testdata/cluster1"
	for _, nodes := range [][]string{{"a"}, {"a", "b", "c"}} {
		atSite(t, 1, func(s *site) {
			ctx, files := context.Background(), os.DirFS(dir+"/bucket")
			names, err := fs.Glob(files, "flows/job/*")
			must(s, err)
			for _, name := range names {
				data, err := fs.ReadFile(files, name)
				must(s, err)
				must(s, s.bucket.Over(new(fake.Line)).Put(ctx, name, data))
			}
			pointer, err := os.ReadFile(dir + "/etcd-checkpoints-job")
			must(s, err)
			_, err = s.etcd.Dial(new(fake.Line))().Put(ctx, "checkpoints/job", string(pointer), 0, nil)
			must(s, err)

			c := s.count()
			// Had the positions or the totals been lost, these would show in the output.
			for ; c.fed < 70; c.fed++ {
				c.log.Append(partitionOf(c.fed), event{Key: -1})
			}
			s.start(nodes...)
			c.feed(2 * failAfter)
			c.mustBeExact(s)
		})
	}
}
