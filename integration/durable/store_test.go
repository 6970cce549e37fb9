package durable_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

var update = flag.Bool("write-fixture", false, "write the checkpoint of a new version to testdata")

const fixture = "testdata/version1"

type profile struct {
	Name   string
	Visits []time.Time
	Scores map[string]float64
	Best   *event
}

// everything has a stage of every kind that keeps state.
func everything(log *fake.Log[event], out *fake.Destination[string]) *flow.Flow {
	f := durableFlow()
	timed := flow.EventTime(flow.FromLog(f, "in", log.Open), event.time, 0)
	keyed := flow.KeyBy(timed, event.key)
	profiles := flow.Process(flow.KeyBy(timed, func(e event) string { return fmt.Sprint("é", e.Key) }), "profiles",
		func(_ context.Context, name string, p *profile, e event, emit func(string)) error {
			emit(fmt.Sprint(p.Name, p.Visits, p.Scores, p.Best))
			*p = profile{name, append(p.Visits, e.time().UTC()), map[string]float64{"inverse": 1 / float64(e.Second)}, &e}
			return nil
		})
	batches := flow.Map(flow.Batch(timed, "batch", 100, 1_000_000*time.Hour), "text", func(_ context.Context, b []event) (string, error) { return fmt.Sprint(b), nil })
	flow.CommitTo(flow.Merge(
		profiles, batches, timedTotals(timed, "timers", 60),
		panes(timed, "sliding", flow.Sliding(time.Minute, 30*time.Second)), panes(timed, "sessions", flow.Session(time.Minute)),
		flow.Join(keyed, keyed, "join", time.Minute, func(l, r event) string { return fmt.Sprint("join ", l, r) }),
		flow.LeftJoin(keyed, keyed, "leftjoin", 0, time.Minute, func(l event, r []event) string { return fmt.Sprint("left ", l, r) }),
	), "out", out.Open)
	return f
}

// firstHalf leaves two segments, and output that is pending.
func firstHalf(t *testing.T, dir string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		log, out := fake.NewLog[event]().Append("a", events(0, 4, 4)...), new(fake.Destination[string])
		out.Intercept(func(context.Context, func() error) error { return errors.New("down") })
		job := start(t, dir, everything(log, out))
		time.Sleep(time.Minute)
		log.Append("a", events(4, 5, 4)...)
		time.Sleep(time.Minute)
		kill(job)
	})
}

func secondHalf(dir string) ([]string, error) {
	out := new(fake.Destination[string])
	_, err := run(dir, everything(fake.NewLog[event]().Append("a", events(0, 9, 4)...).End(), out))
	return out.Values(), err
}

func copyOfFixture(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	must(tb, os.CopyFS(dir, os.DirFS(fixture)))
	return dir
}

// TestACheckpointOfVersion1GoesOn must pass for ever, with the fixture as it is.
func TestACheckpointOfVersion1GoesOn(t *testing.T) {
	if *update {
		firstHalf(t, fixture)
	}
	want, err := secondHalf(t.TempDir())
	must(t, err)
	fresh := t.TempDir()
	firstHalf(t, fresh)
	for _, dir := range []string{copyOfFixture(t), fresh} {
		got, err := secondHalf(dir)
		must(t, err)
		mustHave(t, got, want...)
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(checkpoint.Dir(dir, "job"), "[^.]*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func TestADamagedCheckpointIsRefusedAndLeftAsItIs(t *testing.T) {
	for name, whole := range contents(t, fixture) {
		flipped := []byte(whole)
		flipped[len(flipped)/2] ^= 1
		for how, damaged := range map[string][]byte{
			"removed": nil, "emptied": {}, "cut": []byte(whole[:len(whole)-1]), "longer": []byte(whole + "\x00"), "flipped": flipped, "zeroed": make([]byte, len(whole)),
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				dir := copyOfFixture(t)
				if path := filepath.Join(checkpoint.Dir(dir, "job"), name); damaged == nil {
					must(t, os.Remove(path))
				} else {
					must(t, os.WriteFile(path, damaged, 0o600))
				}
				before := contents(t, dir)
				out, err := secondHalf(dir)
				if mustSay(t, err, name, "is damaged", "nothing has been changed"); len(out) > 0 || !maps.Equal(before, contents(t, dir)) {
					t.Errorf("it committed %q, or changed the directory", out)
				}
			})
		}
	}
}

func TestANewerCheckpointIsRefusedAndLeftAsItIs(t *testing.T) {
	dir := copyOfFixture(t)
	must(t, os.WriteFile(filepath.Join(checkpoint.Dir(dir, "job"), "manifest"), []byte("actord checkpoint 3\nanything"), 0o600))
	before := contents(t, dir)
	_, err := secondHalf(dir)
	if mustSay(t, err, "newer actord", "version 3"); !maps.Equal(before, contents(t, dir)) {
		t.Error("it changed the directory")
	}
}

func TestAFullOrReadOnlyDiskStopsTheJobAndLosesNothing(t *testing.T) {
	for _, cause := range []error{syscall.ENOSPC, syscall.EROFS} {
		virtually(t, func(t *testing.T, d *disktest.Disk) {
			log, out := fake.NewLog[event]().Append("a", events(0, 2, 1)...), new(fake.Destination[string])
			d.RefuseWrites(cause)
			_, err := run(d.Root, counting(log, out))
			mustSay(t, err, `flow "job"`, d.Root, cause.Error())
			d.RefuseWrites(nil)

			job := start(t, d.Root, counting(log, out))
			time.Sleep(time.Minute)
			d.RefuseWrites(cause)
			log.Append("a", events(2, 4, 1)...)
			mustSay(t, job.Wait(t.Context()), "could not be written", cause.Error())
			if mustHave(t, out.Values(), countsUpTo(2)...); !strings.Contains(job.Report().Checkpoint.Err, cause.Error()) {
				t.Errorf("%+v", job.Report().Checkpoint)
			}
			d.RefuseWrites(nil)
			mustRun(t, d.Root, counting(log.End(), out))
			mustHave(t, out.Values(), countsUpTo(4)...)
		})
	}
}

func TestTwoProcessesCannotShareAFlowsState(t *testing.T) {
	const variable = "DURABLE_TEST_DIR"
	if dir := os.Getenv(variable); dir != "" {
		_, err := secondHalf(dir)
		mustSay(t, err, dir, "in use by another job or process")
		return
	}
	dir := t.TempDir()
	job := start(t, dir, everything(fake.NewLog[event](), new(fake.Destination[string])))
	other := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), variable+"="+dir)
	if out, err := other.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	must(t, job.Drain(t.Context()))
}

func TestARestoreIsInTheReportAndCanBeGivenUp(t *testing.T) {
	d := disktest.New(t, 1)
	_, err := keeping(d.Root, 2, func(s *first) { s.Note = strings.Repeat("x", 100_000) }, nil) // a block for each key
	must(t, err)
	node, err := runtime.Start(t.Context(), runtime.WithDataDir(d.Root))
	must(t, err)
	defer func() { must(t, node.Shutdown(t.Context())) }()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var seen runtime.CheckpointReport
	f := durableFlow()
	discard(totals(flow.FromSlice(f, "in", events(0, 2, 2)), "kept", flow.Migrate(func(first) (int64, error) {
		if row, ok := node.Report().Flow("job"); ok && row.Checkpoint.Restored > 0.4 {
			seen = *row.Checkpoint
			giveUp()
		}
		return 1, nil
	})))
	if _, err = node.Deploy(ctx, f); !errors.Is(err, context.Canceled) || !seen.Restoring || seen.Restored > 0.6 || len(node.Report().Flows) != 0 {
		t.Errorf("%v; it saw %+v", err, seen)
	}
	job, err := node.Deploy(t.Context(), f)
	must(t, err)
	must(t, job.Wait(t.Context()))
}

// FuzzCheckpoint changes one file of a checkpoint, and mends the checksums so that the change is read.
func FuzzCheckpoint(f *testing.F) {
	reader, err := checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: fixture}, checkpoint.Dir("", "job"))
	must(f, err)
	defer reader.Close()
	stages, _ := json.Marshal(reader.Stages)
	must(f, reader.Records(func(table uint32, r *state.Raw, _ uint64) error {
		record := append(binary.LittleEndian.AppendUint16(nil, uint16(r.Group)|uint16(r.Flags)<<12), byte(len(r.Identity)))
		if record = append(record, r.Identity...); r.Flags&state.HasAt != 0 {
			record = binary.AppendVarint(record, r.At)
		}
		if r.Flags&state.HasUsed != 0 {
			record = binary.AppendVarint(record, r.Used)
		}
		f.Add(stages, table, append(binary.AppendUvarint(record, uint64(len(r.Value))), r.Value...))
		return nil
	}))
	f.Fuzz(func(t *testing.T, stages []byte, table uint32, block []byte) {
		d := disktest.New(t, 1)
		store, err := checkpoint.Open(t.Context(), checkpoint.Config{Place: checkpoint.Place{DataDir: d.Root}, Flow: "job"})
		must(t, err)
		m, segment := *reader.Manifest, store.Segment(store.Number+1, 0)
		segment.Add(table, block)
		must(t, segment.Finish(nil))
		if m.Stages, m.Segments, m.Outputs = nil, []checkpoint.File{segment.File}, nil; json.Unmarshal(stages, &m.Stages) != nil {
			return
		}
		must(t, store.Publish(&m))
		store.Close()

		if inspected, err := checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: d.Root}, checkpoint.Dir("", "job")); err == nil {
			var text strings.Builder
			_ = inspected.Print(&text, "") // it may be refused
			for line := range strings.Lines(text.String()) {
				if !json.Valid([]byte(line)) {
					t.Fatalf("it printed %q", line)
				}
			}
		}
		node, err := runtime.Start(t.Context(), runtime.WithDataDir(d.Root))
		must(t, err)
		if job, err := node.Deploy(t.Context(), everything(fake.NewLog[event](), new(fake.Destination[string]))); err == nil {
			kill(job)
		} else if strings.Contains(err.Error(), "panic") {
			t.Fatal(err)
		}
		must(t, node.Shutdown(t.Context()))
	})
}
