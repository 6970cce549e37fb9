package checkpoint_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(ctx context.Context, b checkpoint.Bucket) (*checkpoint.Store, error) {
	return checkpoint.Open(ctx, checkpoint.Config{Place: checkpoint.Place{Bucket: b}, Flow: "job", Trouble: func(error) {}})
}

// record returns one of a key group, with a value that is only bytes.
func record(group int, value string) []byte {
	b := binary.LittleEndian.AppendUint16(nil, uint16(group))
	b = append(b, 2, byte(group), byte(group>>8))
	return append(binary.AppendUvarint(b, uint64(len(value))), value...)
}

// manifestOf returns the next, with one table that is said to have so many records.
func manifestOf(s *checkpoint.Store, records int64, segments ...checkpoint.File) *checkpoint.Manifest {
	schema := codec.SchemaOf(reflect.TypeFor[string]())
	table := checkpoint.Table{ID: 1, Name: "states", Key: schema, Value: schema, Records: records}
	return &checkpoint.Manifest{
		Flow: s.Flow, Lineage: s.Lineage, Version: checkpoint.Version{Number: s.Number + 1},
		Stages: []checkpoint.Stage{{Name: "count", Tables: []checkpoint.Table{table}}}, Segments: segments,
	}
}

// save makes a text the whole of the state, and removes the files of what was there before.
func save(s *checkpoint.Store, text string) error {
	w := s.Segment(s.Number+1, 1)
	w.Add(1, record(0, text))
	if err := w.Finish(nil); err != nil {
		return err
	}
	if err := s.Publish(manifestOf(s, 1, w.File)); err != nil {
		return err
	}
	s.Tidy()
	return nil
}

func load(s *checkpoint.Store) (text string, err error) {
	err = s.Reader().Records(func(_ uint32, r *state.Raw, _ uint64) error {
		text = string(r.Value)
		return nil
	})
	return text, err
}

// TestWhatOneOfManyRacingWritersHasPublishedIsNeverLost has each append to the state, while their lines fail in every way.
func TestWhatOneOfManyRacingWritersHasPublishedIsNeverLost(t *testing.T) {
	published, takeovers := 0, 0
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			var bucket fake.Bucket
			var mu sync.Mutex
			var confirmed []string
			var writers sync.WaitGroup
			for writer := range uint64(3) {
				random, line := rand.New(rand.NewPCG(seed, writer)), new(fake.Line)
				pause := func() time.Duration { return time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(9))) }
				live := func(life int) error {
					s, err := open(t.Context(), bucket.Over(line))
					if err != nil {
						return err
					}
					text, err := load(s)
					for step := 0; step < 8 && err == nil; step++ {
						if random.IntN(3) == 0 {
							fault, lasts := fake.Fault(1+random.IntN(3)), pause()
							time.AfterFunc(pause()/16, func() { line.Fail(fault, lasts) })
						}
						text += fmt.Sprintf("%d.%d.%d ", writer, life, step)
						if err = save(s, text); err == nil {
							mu.Lock()
							confirmed = append(confirmed, text)
							mu.Unlock()
						}
					}
					return err
				}
				writers.Go(func() {
					for life := range 5 {
						time.Sleep(pause())
						err := live(life)
						if err != nil && !errors.Is(err, checkpoint.ErrTakenOver) {
							t.Errorf("seed %d: %v", seed, err)
						} else if err != nil {
							mu.Lock()
							takeovers++
							mu.Unlock()
						}
					}
				})
			}
			writers.Wait()
			time.Sleep(time.Minute)
			s, err := open(t.Context(), bucket.Over(new(fake.Line)))
			must(t, err)
			final, err := load(s)
			must(t, err)
			for _, text := range confirmed {
				if !strings.HasPrefix(final, text) {
					t.Fatalf("seed %d: %q was published, and the state is %q", seed, text, final)
				}
			}
			published += len(confirmed)
			s.Tidy()
			if names := bucket.Names(); len(names) > 3 {
				t.Errorf("seed %d: garbage is left: %v", seed, names)
			}
		})
	}
	if published < 1000 || takeovers < 100 {
		t.Errorf("%d checkpoints and %d takeovers show too little", published, takeovers)
	}
}

// TestAWriterThatWakesLongAfterItsSuccessorBeganIsStopped covers what the condition on a manifest cannot, since its file is gone by then.
func TestAWriterThatWakesLongAfterItsSuccessorBeganIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := new(fake.Bucket).Over(new(fake.Line))
		old, err := open(t.Context(), bucket)
		must(t, err)
		must(t, save(old, "old"))
		for range 3 {
			young, err := open(t.Context(), bucket)
			must(t, err)
			must(t, save(young, "young"))
			must(t, save(young, "younger"))
		}
		if _, err := load(old); !errors.Is(err, checkpoint.ErrTakenOver) {
			t.Errorf("its read gives %v", err)
		}
		if err := save(old, "stale"); !errors.Is(err, checkpoint.ErrTakenOver) {
			t.Errorf("its write gives %v", err)
		}
		last, err := open(t.Context(), bucket)
		must(t, err)
		if text, err := load(last); text != "younger" || err != nil {
			t.Errorf("the state is %q: %v", text, err)
		}
	})
}

// anyFence lets every owner write, as etcd does each in its turn.
type anyFence struct {
	value  []byte
	writes int
}

func (*anyFence) String() string                         { return "its key" }
func (f *anyFence) Read(context.Context) ([]byte, error) { return f.value, nil }
func (f *anyFence) Write(_ context.Context, value []byte) error {
	f.value = value
	f.writes++
	return nil
}

func TestOnlyABucketThatIgnoresConditionsNeedsTheFenceForEachCheckpoint(t *testing.T) {
	for ignores, want := range map[bool]int{false: 2, true: 12} {
		synctest.Test(t, func(t *testing.T) {
			fence, bucket := new(anyFence), &fake.Bucket{IgnoresConditions: ignores}
			s, err := checkpoint.Open(t.Context(), checkpoint.Config{Place: checkpoint.Place{Bucket: bucket.Over(new(fake.Line))}, Flow: "job", Fence: fence})
			must(t, err)
			time.Sleep(time.Second) // for the probe
			for range 10 {
				must(t, save(s, "text"))
			}
			if fence.writes != want {
				t.Errorf("ignoring conditions is %v, and the fence was written %d times", ignores, fence.writes)
			}
		})
	}
}

func TestASharedDirectoryFencesByItself(t *testing.T) {
	dir, fence := t.TempDir(), new(anyFence)
	config := checkpoint.Config{Place: checkpoint.Place{Bucket: checkpoint.SharedDir(dir)}, Flow: "job", Fence: fence, Exclusive: new(atomic.Bool)}
	old, err := checkpoint.Open(t.Context(), config)
	must(t, err)
	for deadline := time.Now().Add(time.Minute); !config.Exclusive.Load(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it has not passed the probe")
		}
	}
	must(t, save(old, "old"))
	young, err := checkpoint.Open(t.Context(), config)
	must(t, err)
	if err := save(old, "stale"); !errors.Is(err, checkpoint.ErrTakenOver) {
		t.Errorf("the old one's write gives %v", err)
	}
	must(t, save(young, "young"))
	files, err := filepath.Glob(filepath.Join(checkpoint.Dir(dir, "job"), "[^.]*"))
	if err != nil || len(files) != 3 || fence.writes != 4 {
		t.Errorf("after %d writes of the fence it has %v: %v", fence.writes, files, err)
	}

	must(t, os.RemoveAll(filepath.Join(dir, "flows")))
	if _, err := checkpoint.Open(t.Context(), config); !errors.Is(err, checkpoint.ErrMissing) || !strings.Contains(err.Error(), "delete its key") {
		t.Errorf("an empty directory gives %v", err)
	}
}
