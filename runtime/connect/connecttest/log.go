// Package connecttest checks that a [flow.Log] or a [flow.Committer] keeps the promises that durable
// flows rest on. Call its functions from a test, against the real server if there is one.
package connecttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// patience is how long a check waits for something that is bound to happen.
const patience = time.Minute

// Source is a log that a test can add to.
type Source[T, P any] struct {
	// Open is as for [flow.FromLog]. The log may end with its values, or wait for more.
	Open func(flow.Site) flow.Log[T, P]
	// Append adds a value for each text to partition 0, 1 or 2. Texts are of letters, digits and "-".
	Append func(partition int, texts []string)
	// Text returns the text that a value was added for.
	Text func(T) string
}

// TestLog checks a log. Each check calls empty for a new one.
func TestLog[T, P any](t *testing.T, empty func(*testing.T) Source[T, P]) {
	t.Helper()
	for name, check := range map[string]func(*logCheck[T, P]){
		"reads each partition in order":   (*logCheck[T, P]).readsAll,
		"goes on after what it has read":  (*logCheck[T, P]).goesOn,
		"goes on from any position":       (*logCheck[T, P]).survivesStops,
		"works in a flow with no storage": (*logCheck[T, P]).worksPlain,
	} {
		t.Run(name, func(t *testing.T) { check(&logCheck[T, P]{t: t, Source: empty(t), dir: t.TempDir()}) })
	}
}

type logCheck[T, P any] struct {
	t *testing.T
	Source[T, P]
	dir   string // "" for a flow that is not durable
	added [3][]string
	out   fake.Destination[string]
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
		job, stop := c.start(func() {
			if seen.Add(1) > 40 {
				time.Sleep(time.Millisecond)
			}
		}, flow.Queue(1))
		eventually(c.t, "values are read", func() bool { return seen.Load() > 50 || job.Report().Ended || c.hasAll() })
		if round%2 == 1 {
			job.Cancel()
		}
		stop()
	}
	c.finish()
}

func (c *logCheck[T, P]) hasAll() bool {
	return len(c.out.Values()) >= len(slices.Concat(c.added[:]...))
}

func (c *logCheck[T, P]) start(each func(), opts ...flow.Option) (_ *runtime.Job, stop func()) {
	f := newFlow(c.dir != "")
	texts := flow.Map(flow.FromLog(f, "log", c.Open, opts...), "text", func(_ context.Context, v T) (string, error) {
		each()
		return c.Text(v), nil
	})
	flow.CommitTo(texts, "out", c.out.Open)
	return deploy(c.t, f, c.dir)
}

// finish reads all that there is, and checks that the output is exactly what has been added.
func (c *logCheck[T, P]) finish() {
	job, stop := c.start(func() {})
	eventually(c.t, "every value is read, and each partition then has a lag of 0", func() bool {
		report := job.Report()
		lags := slices.ContainsFunc(report.Partitions, func(p runtime.PartitionReport) bool { return p.Lag != 0 })
		return report.Ended || c.hasAll() && len(report.Partitions) > 0 && !lags
	})
	stop()
	for partition, want := range c.added {
		got := slices.DeleteFunc(c.out.Values(), func(text string) bool { return !strings.HasPrefix(text, fmt.Sprint(partition, "-")) })
		same(c.t, fmt.Sprint("partition ", partition), got, want)
	}
	if got, want := len(c.out.Values()), len(slices.Concat(c.added[:]...)); got != want {
		c.t.Fatalf("%d values were read, and %d added", got, want)
	}
}
