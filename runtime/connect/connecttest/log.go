// Package connecttest checks that a [flow.Log] or a [flow.Committer] keeps the promises that durable
// flows rest on. Call its functions from a test, against the real server if there is one.
//
// A check waits at most a minute for a connector that keeps failing or blocks. It then fails with
// the connector's last error and the calls that have not returned, and the remaining checks are skipped.
package connecttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Source is a log that a test can add to.
type Source[T, P any] struct {
	// Open is as for [flow.FromLog]. The log may end with its values, or wait for more.
	Open func(flow.Site) flow.Log[T, P]
	// Append adds a value for each text to partition 0, 1 or 2. Texts are of letters, digits and "-".
	Append func(partition int, texts []string)
	// Text returns the text that a value was added for.
	Text func(T) string
	// Resumes says that the log is meant for [flow.Resumes]: in a flow that is not durable, it goes on from the positions it was last given.
	Resumes bool
}

// TestLog checks a log. Each check calls empty for a new one.
func TestLog[T, P any](t *testing.T, empty func(*testing.T) Source[T, P]) {
	t.Helper()
	runAll(t, []namedCheck[*logCheck[T, P]]{
		{"reads each partition in order", (*logCheck[T, P]).readsAll},
		{"goes on after what it has read", (*logCheck[T, P]).goesOn},
		{"goes on from any position", (*logCheck[T, P]).survivesStops},
		{"works in a flow with no storage", (*logCheck[T, P]).worksPlain},
		{"resumes from the positions that it was given", (*logCheck[T, P]).resumes},
		{"puts a checkpoint before its own positions", (*logCheck[T, P]).prefersCheckpoint},
	}, func(c *check) *logCheck[T, P] {
		return &logCheck[T, P]{check: c, Source: empty(c.t), dir: c.t.TempDir(), out: new(fake.Destination[string])}
	})
}

type logCheck[T, P any] struct {
	*check
	Source[T, P]
	dir       string // "" for a flow that is not durable
	added     [3][]string
	out       *fake.Destination[string]
	isResumer atomic.Bool
}

func (c *logCheck[T, P]) add(partition, n int) {
	from := len(c.added[partition])
	for i := range n {
		c.added[partition] = append(c.added[partition], fmt.Sprintf("%d-%d", partition, from+i))
	}
	c.Append(partition, c.added[partition][from:])
}

func (c *logCheck[T, P]) readsAll() {
	c.add(0, 1)
	c.add(1, 3000)
	c.add(2, 200)
	c.finish()
}

func (c *logCheck[T, P]) worksPlain() {
	c.dir = ""
	c.readsAll()
}

func (c *logCheck[T, P]) goesOn() {
	c.add(0, 100)
	c.finish()
	c.finish()
	c.add(0, 1)
	c.add(2, 100)
	c.finish()
}

// survivesStops has a queue of 1, so that each stop finds the log in the middle of what it has fetched.
func (c *logCheck[T, P]) survivesStops() {
	for partition := range c.added {
		c.add(partition, 300)
	}
	for round := range 6 {
		var seen atomic.Int64
		job := c.start(func() {
			if seen.Add(1) > 40 {
				time.Sleep(time.Millisecond)
			}
		}, flow.Queue(1))
		c.eventually("values are read", func() bool { return seen.Load() > 50 || job.Report().Ended || c.hasAll() })
		if round%2 == 1 {
			job.Cancel()
		}
		job.stop()
	}
	c.finish()
}

func (c *logCheck[T, P]) skipUnlessItResumes() {
	if !c.Resumes {
		c.t.Skip("its Source does not say Resumes")
	}
}

func (c *logCheck[T, P]) resumes() {
	c.skipUnlessItResumes()
	c.dir = ""
	c.goesOn()
	if !c.isResumer.Load() {
		c.t.Fatal("its Source says Resumes, but it is no flow.Resumer")
	}

	// What has been fetched, but has not reached the sink, must be read again.
	c.add(0, 100)
	var seen atomic.Int64
	release := make(chan struct{})
	letGo := sync.OnceFunc(func() { close(release) })
	defer letGo()
	job := c.start(func() {
		seen.Add(1)
		<-release
	})
	c.eventually("values are read", func() bool { return seen.Load() > 0 || job.Report().Ended })
	c.out.Intercept(func(context.Context, func() error) error { return context.Canceled })
	job.Cancel()
	letGo()
	job.stop()
	c.out.Intercept(nil)
	c.finish()
}

// prefersCheckpoint has another job move the server's positions past those of a checkpoint.
func (c *logCheck[T, P]) prefersCheckpoint() {
	c.skipUnlessItResumes()
	c.add(0, 10)
	c.finish()
	c.add(0, 10)

	dir, out := c.dir, c.out
	c.dir, c.out = "", new(fake.Destination[string])
	other := c.start(func() {})
	c.eventually("another job reads the last value", func() bool { return slices.Contains(c.out.Values(), c.added[0][19]) || other.Report().Ended })
	other.stop()
	c.dir, c.out = dir, out
	c.finish()
}

func (c *logCheck[T, P]) hasAll() bool {
	return len(c.out.Values()) >= len(slices.Concat(c.added[:]...))
}

func (c *logCheck[T, P]) start(each func(), opts ...flow.Option) deployment {
	f := newFlow(c.dir != "")
	if c.Resumes {
		opts = append(opts, flow.Resumes())
	}
	open := func(site flow.Site) flow.Log[T, P] {
		log := recordLog(c.Open(site), c.calls)
		_, isResumer := log.(flow.Resumer[P])
		c.isResumer.Store(isResumer)
		return log
	}
	texts := flow.Map(flow.FromLog(f, "log", open, opts...), "text", func(_ context.Context, v T) (string, error) {
		each()
		return c.Text(v), nil
	})
	flow.CommitTo(texts, "out", c.out.Open)
	job, err := c.deploy(f, c.dir)
	c.must(err)
	return job
}

// finish reads all that there is, and checks that the output is exactly what has been added.
func (c *logCheck[T, P]) finish() {
	had, commits := len(c.out.Values()), c.calls.successesOf("CommitPositions")
	job := c.start(func() {})
	c.eventually("every value is read, and each partition then has a lag of 0", func() bool {
		report := job.Report()
		lags := slices.ContainsFunc(report.Partitions, func(p runtime.PartitionReport) bool { return p.Lag != 0 })
		return report.Ended || c.hasAll() && len(report.Partitions) > 0 && !lags
	})
	job.stop()
	if c.isResumer.Load() && len(c.out.Values()) > had && c.calls.successesOf("CommitPositions") == commits {
		c.t.Fatalf("it has not taken the positions of what was read\n%v", c.calls)
	}
	for partition, want := range c.added {
		got := slices.DeleteFunc(c.out.Values(), func(text string) bool { return !strings.HasPrefix(text, fmt.Sprint(partition, "-")) })
		c.same(fmt.Sprint("partition ", partition), got, want)
	}
	if got, want := len(c.out.Values()), len(slices.Concat(c.added[:]...)); got != want {
		c.t.Fatalf("%d values were read, and %d added", got, want)
	}
}
