//go:build unix

package servers_test

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/checkpoint/bucket"
)

// TestS3IsUsedWithoutEtcdOnlyIfOneOfRacingWritersWins passes with a server of either kind, and logs which it has met.
func TestS3IsUsedWithoutEtcdOnlyIfOneOfRacingWritersWins(t *testing.T) {
	needServers(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "actord")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	b := must(bucket.Open(fmt.Sprintf("s3://%s/%s?endpoint=http://%s", makeBucket(t), unique(), address(7))))
	const races, writers, starts = 30, 3, 3
	var shared atomic.Int32
	together(races, func(race int) {
		var winners atomic.Int32
		together(writers, func(writer int) {
			if err := b.Create(t.Context(), fmt.Sprint("race/", race), fmt.Append(nil, writer)); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, fs.ErrExist) && !errors.Is(err, checkpoint.ErrAway) {
				t.Error(err)
			}
		})
		if winners.Load() > 1 {
			shared.Add(1)
		}
	})
	t.Logf("in %d of %d races, more than one of %d writers won", shared.Load(), races, writers)

	config := checkpoint.Config{Place: checkpoint.Place{Bucket: b}, Flow: "job", Trouble: func(error) {}}
	if shared.Load() > 0 {
		for range starts {
			_, err := checkpoint.Open(t.Context(), config)
			mustSay(t, err, "If-None-Match")
		}
		return
	}
	config.Exclusive = new(atomic.Bool)
	began := time.Now()
	must(checkpoint.Open(t.Context(), config))
	t.Logf("a start, with its probe, took %v", time.Since(began))
	var published sync.Map // of checkpoints' numbers
	together(writers, func(int) {
		for range starts {
			s, err := checkpoint.Open(t.Context(), config)
			for step := 0; step < 5 && err == nil; step++ {
				next := *s.Manifest
				next.Number++
				if err = s.Publish(&next); err != nil {
					break
				}
				if _, twice := published.LoadOrStore(next.Number, true); twice {
					t.Errorf("two writers have published checkpoint %d", next.Number)
				}
				s.Tidy()
			}
			if err != nil && !errors.Is(err, checkpoint.ErrTakenOver) {
				t.Error(err)
			}
		}
	})
	last, some := must(checkpoint.Open(t.Context(), config)).Number, false
	for number := range published.Range {
		some = true
		if number.(uint64) > last {
			t.Errorf("checkpoint %d was published, and the store is at %d", number, last)
		}
	}
	if !some {
		t.Error("no writer published anything")
	}
}

func together(n int, do func(int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}
