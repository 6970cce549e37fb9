// Package release_test restores checkpoints that a released actord wrote, feeds their flows the rest of
// the input, and compares all the output with that of a run of the release that was never stopped.
//
// The fixtures are never changed. To make those of another release, check it out, copy this
// directory into it, and run
//
//	go test ./integration/release -run Write -write COMMIT
package release_test

import (
	"context"
	"encoding/json"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

var write = flag.String("write", "", "write fixtures to testdata/`COMMIT`")

// The ways in which the release's run ended.
const (
	drained  = "drained"
	finished = "finished"
	// The state of a run that crashed was packed, and its destination had been down since the first checkpoint.
	crashed = "crashed"
)

// fedAt is when each part of the input comes, from the start of virtual time.
var fedAt = [len(parts)]time.Duration{0, 1200 * time.Millisecond, 10 * time.Minute, 65 * time.Minute}

const (
	stoppedAt = 2500 * time.Millisecond
	endedAt   = 4 * time.Hour
)

func TestWhatAReleaseStoredIsRestoredWhole(t *testing.T) {
	releases, err := filepath.Glob(filepath.Join(testdata(t), "*"))
	if err != nil || len(releases) == 0 {
		t.Fatalf("there are no fixtures: %v", err)
	}
	for _, release := range releases {
		for _, s := range scenarios {
			for _, ending := range []string{drained, crashed, finished} {
				t.Run(filepath.Base(release)+"/"+s.name+"/"+ending, func(t *testing.T) {
					dir := t.TempDir()
					must(t, os.CopyFS(dir, os.DirFS(filepath.Join(release, s.name, ending))))
					want, err := os.ReadFile(filepath.Join(release, s.name, "want.txt"))
					must(t, err)
					within(t, dir, ending, func(t *testing.T) { restore(t, s, ending, splitLines(want)) })
				})
			}
		}
	}
}

func restore(t *testing.T, s scenario, ending string, want []string) {
	stored, err := os.ReadFile("destination.json")
	must(t, err)
	in, out := newInput(), new(destination)
	must(t, json.Unmarshal(stored, out))
	in.feed(t, 0)
	in.feed(t, 1)

	if ending == finished && s.flushes {
		want = slices.Clone(out.Values) // the same input again adds nothing
		sleepUntil(fedAt[2])
		in.end()
		must(t, deploy(t, s.flow(in, out)).Wait(t.Context()))
	} else {
		readTheRest(t, s, in, out, nil)
	}
	mustHave(t, out.Values, want)

	if s.name == "files" {
		names, _ := filepath.Glob("written/*.txt")
		var written []string
		for _, name := range names {
			data, err := os.ReadFile(name)
			must(t, err)
			written = append(written, splitLines(data)...)
		}
		mustHave(t, written, want)
	}
}

// readTheRest feeds the last two parts to a job, which it deploys if it is nil, and waits for that to end.
func readTheRest(t *testing.T, s scenario, in *input, out *destination, job *runtime.Job) {
	sleepUntil(fedAt[2])
	in.feed(t, 2)
	if job == nil && !s.fixed {
		job = deploy(t, s.flow(in, out))
	}
	sleepUntil(fedAt[3])
	in.feed(t, 3)
	sleepUntil(endedAt)
	in.end()
	if job == nil {
		job = deploy(t, s.flow(in, out))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	must(t, job.Wait(ctx))
}

func TestWriteFixtures(t *testing.T) {
	if *write == "" {
		t.Skip("it runs only with -write")
	}
	for _, s := range scenarios {
		root := filepath.Join(testdata(t), *write, s.name)
		for _, ending := range []string{drained, crashed, finished} {
			t.Run(s.name+"/"+ending, func(t *testing.T) {
				dir := filepath.Join(root, ending)
				must(t, os.MkdirAll(dir, 0o750))
				within(t, dir, ending, func(t *testing.T) { runAndStop(t, s, ending) })
			})
		}
		t.Run(s.name+"/want", func(t *testing.T) {
			within(t, t.TempDir(), "", func(t *testing.T) {
				in, out := newInput(), new(destination)
				var job *runtime.Job
				if s.fixed {
					in.feed(t, 0)
					in.feed(t, 1)
				} else {
					job = readTheStart(t, s, in, out, func() {})
				}
				readTheRest(t, s, in, out, job)
				slices.Sort(out.Values)
				must(t, os.WriteFile(filepath.Join(root, "want.txt"), []byte(strings.Join(out.Values, "\n")+"\n"), 0o600))
			})
		})
	}
}

// readTheStart feeds the first two parts to a new job. A checkpoint and a call of between come between them.
func readTheStart(t *testing.T, s scenario, in *input, out *destination, between func()) *runtime.Job {
	in.feed(t, 0)
	job := deploy(t, s.flow(in, out))
	sleepUntil(fedAt[1])
	between()
	in.feed(t, 1)
	sleepUntil(stoppedAt)
	return job
}

// runAndStop leaves a fixture in the working directory.
func runAndStop(t *testing.T, s scenario, ending string) {
	in, out := newInput(), new(destination)
	switch {
	case ending == drained:
		must(t, readTheStart(t, s, in, out, func() {}).Drain(t.Context()))
	case ending == crashed:
		job := readTheStart(t, s, in, out, out.goDown)
		in.feed(t, 2) // it is read, but no checkpoint holds it
		synctest.Wait()
		job.Cancel()
		_ = job.Wait(t.Context())
	case s.fixed:
		in.feed(t, 0)
		in.feed(t, 1)
		in.end()
		must(t, deploy(t, s.flow(in, out)).Wait(t.Context()))
	default:
		job := readTheStart(t, s, in, out, func() {})
		in.end()
		must(t, job.Wait(t.Context()))
	}
	stored, err := json.Marshal(out)
	must(t, err)
	must(t, os.WriteFile("destination.json", append(stored, '\n'), 0o600))
	must(t, os.Remove("ahead.in"))
	must(t, os.Remove("behind.in"))
}

// within runs a test in a directory, in virtual time.
func within(t *testing.T, dir, ending string, test func(*testing.T)) {
	t.Chdir(dir)
	if ending == crashed {
		defer func(usual state.ID) { state.Objects = usual }(state.Objects)
		state.Objects = 2
	}
	synctest.Test(t, test)
}

func deploy(t *testing.T, f *flow.Flow) *runtime.Job {
	t.Helper()
	node, err := runtime.Start(t.Context(), runtime.WithDataDir("state"), runtime.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) })
	job, err := node.Deploy(t.Context(), f)
	must(t, err)
	return job
}

// sleepUntil counts from the time at which every synctest bubble starts.
func sleepUntil(d time.Duration) {
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d)))
}

func testdata(t *testing.T) string {
	dir, err := filepath.Abs("testdata")
	must(t, err)
	return dir
}

func splitLines(data []byte) []string {
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

// mustHave compares in any order.
func mustHave(t *testing.T, got, want []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("the output differs (-want +got):\n%s", diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
