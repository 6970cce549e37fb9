package file

import (
	"context"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// These tests are of what a source says about itself: whether it is behind, has loaded or is waiting.

func (p *place) partition(job *runtime.Job, name string) runtime.PartitionReport {
	p.Helper()
	partitions := job.Report().Partitions
	i := slices.IndexFunc(partitions, func(r runtime.PartitionReport) bool { return r.Name == p.path(name) })
	if i < 0 {
		p.Fatalf("there is no %s among %+v", name, partitions)
	}
	return partitions[i]
}

func TestARotatedFileEndsWhenItsWriterHasMovedOnAndNotWhenItIsSilent(t *testing.T) {
	virtually(t, func(p *place) {
		p.add("app.log", "1\n")
		job := p.start(p.reading(Input{Glob: "app.log", Follow: true}))
		settle()
		p.move("app.log", "app.log.1")
		p.add("app.log", "")
		time.Sleep(10 * time.Minute)
		if got := p.partition(job, "app.log").State; got != "caught up" {
			p.Errorf("the old file is %s", got)
		}
		p.add("app.log.1", "2\n")
		p.add("app.log", "3\n")
		settle()
		if got := p.partition(job, "app.log").State; got != "ended" {
			p.Errorf("the old file is %s", got)
		}
		p.add("app.log.1", "4\n") // by a second writer
		settle()
		p.has("1", "2", "3", "4")
	})
}

func TestAVolumeThatIsNotMountedIsWaitedFor(t *testing.T) {
	for _, hasMountPoint := range []bool{true, false} {
		virtually(t, func(p *place) {
			in := Input{Glob: "mnt/*.log", Follow: true}
			p.must(os.Mkdir(p.path("mnt"), 0o700))
			p.add("mnt/a.log", "1\n")
			p.must(p.follow(in))
			p.move("mnt", "volume")
			if hasMountPoint {
				p.must(os.Mkdir(p.path("mnt"), 0o700))
			}
			p.must(p.follow(in))

			job := p.start(p.reading(in))
			settle()
			p.hasTrouble(job, "may not be mounted")
			if got := p.partition(job, "mnt/*.log (waiting)"); got.Lag == 0 {
				p.Errorf("the source should be behind, and is %+v", got)
			}
			p.must(os.RemoveAll(p.path("mnt")))
			p.move("volume", "mnt")
			p.add("mnt/a.log", "2\n")
			settle()
			p.has("1", "2")
			p.hasTrouble(job, "")
			if slices.ContainsFunc(job.Report().Partitions, func(r runtime.PartitionReport) bool { return r.Lag != 0 }) {
				p.Errorf("the source is still behind: %+v", job.Report().Partitions)
			}
		})
	}
}

func TestADirectoryIsEmptyOnlyIfItIsThere(t *testing.T) {
	virtually(t, func(p *place) {
		job := p.start(p.reading(Input{Glob: "in/*", Follow: true}))
		settle()
		p.hasTrouble(job, "no such file or directory")
		p.must(os.Mkdir(p.path("in"), 0o700))
		settle()
		p.hasTrouble(job, "")
	})
}

func TestWhatCannotBeOpenedIsWaitedForOrRefused(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can open anything")
	}
	for _, denied := range []string{"in", "in/a"} {
		virtually(t, func(p *place) {
			p.must(os.Mkdir(p.path("in"), 0o700))
			p.add("in/a", "1\n")
			p.must(os.Chmod(p.path(denied), 0))
			p.mustSay(p.run(p.reading(Input{Glob: "*/*"})), "permission denied")
			job := p.start(p.reading(Input{Glob: "*/*", Follow: true}))
			settle()
			p.hasTrouble(job, "permission denied")
			p.must(os.Chmod(p.path(denied), 0o700))
			settle()
			p.hasTrouble(job, "")
			p.has("1")
		})
	}
}

func TestAnUnfinishedLineOrArchiveIsWaitedFor(t *testing.T) {
	whole := zipped("1\n")
	for want, halves := range map[string][2]string{`line 1 has no "\n" yet`: {"1", "\n"}, "its end has yet to be written": {whole[:12], whole[12:]}} {
		virtually(t, func(p *place) {
			p.add("in", halves[0])
			job := p.start(p.reading(Input{Glob: "in", Follow: true}))
			time.Sleep(time.Minute)
			p.hasTrouble(job, want)
			p.add("in", halves[1])
			settle()
			p.hasTrouble(job, "")
			p.has("1")
		})
	}
}

func TestLagGrowsWhileTheReaderIsHeldBack(t *testing.T) {
	virtually(t, func(p *place) {
		f := durableFlow()
		p.add("in", strings.Repeat("123456789\n", 100))
		flow.Sink(Read(f, "in", Input{Glob: p.path("in"), Follow: true}, flow.Queue(1)), "stuck", func(ctx context.Context, _ Line) error {
			<-ctx.Done()
			return nil
		}, flow.Queue(1))
		job := p.start(f)
		settle()
		p.add("in", strings.Repeat("123456789\n", 900))
		settle()
		if got := p.partition(job, "in").Lag; got != 10_000 {
			p.Errorf("the lag is %d", got)
		}
	})
}

func TestWithKeepOpenALastLineWaitsForItsEnd(t *testing.T) {
	p := newPlace(t)
	for _, more := range []string{"a\nb", "c", "\nd"} {
		p.add("in", more)
		p.must(p.run(p.reading(Input{Glob: "in"}, flow.KeepOpen())))
	}
	p.has("a", "bc")
	p.must(p.run(p.reading(Input{Glob: "in"})))
	p.has("a", "bc", "d")
}

func TestQuietFilesAreLookedAtInTurn(t *testing.T) {
	virtually(t, func(p *place) {
		const files = 4 * perLook
		for i := range files {
			p.add(fmt.Sprint(i, ".log"), "")
		}
		s := sourceOf(Input{Glob: p.path("*.log"), Follow: true}, func(l Line) Line { return l })(flow.Site{}).(typedSource[Line])
		defer func() { p.must(s.Close()) }()
		p.must(s.start(p.Context()))
		changed := func() (n int) {
			p.must(s.look())
			for _, g := range s.order {
				if g.info.Size() > 0 {
					n++
				}
			}
			return n
		}
		if last := s.order[files-1]; goruntime.GOOS == "linux" {
			p.add(strings.TrimPrefix(last.name, p.dir), "1\n")
			if changed() != 1 {
				p.Error("the system told of a change, and the next poll did not see it")
			}
		}

		s.notifier.close() // as on a network's file system
		s.turn = 0
		clear(s.active)
		for i := range files {
			p.add(fmt.Sprint(i, ".log"), "1\n")
		}
		if got := changed(); got > perLook+1 {
			p.Errorf("one poll looked at %d quiet files", got)
		}
		changed()
		changed()
		if got := changed(); got != files {
			p.Errorf("a full turn saw %d files change", got)
		}
	})
}

func TestATableLoadsThoughItsFileNeverStopsGrowing(t *testing.T) {
	virtually(t, func(p *place) {
		f := durableFlow()
		p.add("rows", "first\nlast\n")
		p.add("values", "last\n")
		// Each row that is read adds another, so the reader never finds the end.
		rows := flow.Map(Read(f, "rows", Input{Glob: p.path("rows"), Follow: true}, flow.Queue(1)), "slowly", func(_ context.Context, l Line) (string, error) {
			p.add("rows", "more\nmore\n")
			time.Sleep(300 * time.Millisecond)
			return l.Text, nil
		}, flow.Queue(1))
		values := flow.KeyBy(Lines(f, "values", p.path("values")), strings.Clone)
		found := flow.Lookup(values, flow.KeyBy(rows, strings.Clone), "lookup", nil, func(v, _ string, found bool) string { return fmt.Sprint(v, " ", found) })
		flow.CommitTo(found, "out", p.out.Open)
		p.start(f)
		time.Sleep(time.Minute)
		p.has("last true")
	})
}

func TestWithKeepOpenNeitherARotatedFileNorAWaitThatIsOverHoldsTimeBack(t *testing.T) {
	virtually(t, func(p *place) {
		f := durableFlow(flow.KeepOpen())
		minute := func(l Line) time.Time { return time.Unix(60*int64(len(l.Text)), 0) }
		lines := flow.EventTime(Read(f, "in", Input{Glob: p.path("app.log"), Follow: true}), minute, 0)
		counts := flow.Window(flow.KeyBy(lines, func(l Line) string { return l.Text }), "count", flow.Tumbling(time.Minute), func(n int, _ Line) int { return n + 1 })
		texts := flow.Map(counts, "text", func(_ context.Context, pane flow.Pane[string, int]) (string, error) {
			return fmt.Sprint(pane.Key, " ", pane.Value), nil
		})
		flow.CommitTo(texts, "out", p.out.Open)
		p.start(f)
		settle()
		p.add("app.log", "x\n")
		settle()
		p.move("app.log", "app.log.1")
		p.add("app.log", "x\nxxx\n")
		settle()
		p.has("x 2")
	})
}
