package file

import (
	"compress/gzip"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// place is a directory of files, and a flow's state and output.
type place struct {
	*testing.T
	dir, state string
	out        fake.Destination[string]
	node       *runtime.Node // the last that was started
}

func newPlace(t *testing.T) *place {
	return &place{T: t, dir: t.TempDir(), state: disktest.New(t, 0).Root}
}

func (p *place) must(err error) {
	if p.Helper(); err != nil {
		p.Fatal(err)
	}
}

func (p *place) mustSay(err error, parts ...string) {
	p.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			p.Fatalf("the error should say %q, and is: %v", part, err)
		}
	}
}

func (p *place) path(name string) string { return filepath.Join(p.dir, name) }

// add appends to a file, and dates it by the test's clock.
func (p *place) add(name, text string) {
	f, err := os.OpenFile(p.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	p.must(err)
	_, err = f.WriteString(text)
	p.must(errors.Join(err, f.Close()))
	p.stamp(p.path(name))
}

func (p *place) stamp(path string) { p.must(os.Chtimes(path, time.Now(), time.Now())) }

func (p *place) read(name string) string {
	data, err := os.ReadFile(p.path(name))
	p.must(err)
	return string(data)
}

func (p *place) move(from, to string) { p.must(os.Rename(p.path(from), p.path(to))) }
func (p *place) remove(name string)   { p.must(os.Remove(p.path(name))) }
func (p *place) empty(name string)    { p.must(os.Truncate(p.path(name), 0)) }

func zipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func durableFlow(opts ...flow.DurableOption) *flow.Flow {
	return flow.New("job", qos.Linear(1), flow.Durable(opts...))
}

func (p *place) reading(in Input, opts ...flow.DurableOption) *flow.Flow {
	f := durableFlow(opts...)
	in.Glob = p.path(in.Glob)
	texts := flow.Map(Read(f, "in", in), "text", func(_ context.Context, l Line) (string, error) { return l.Text, nil })
	flow.CommitTo(texts, "out", p.out.Open)
	return f
}

func (p *place) run(f *flow.Flow) error {
	_, err := runtime.Run(p.Context(), []*flow.Flow{f}, runtime.WithDataDir(p.state))
	return err
}

func (p *place) start(f *flow.Flow) *runtime.Job {
	node, err := runtime.Start(p.Context(), runtime.WithDataDir(p.state))
	p.must(err)
	p.node = node
	p.Cleanup(func() { _ = node.Shutdown(p.Context()) })
	job, err := node.Deploy(p.Context(), f)
	p.must(err)
	return job
}

// has compares the output in any order.
func (p *place) has(want ...string) {
	p.Helper()
	if got := slices.Sorted(slices.Values(p.out.Values())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		p.Fatalf("got %.40q, want %.40q", got, want)
	}
}

// troubles returns those of a job as one text.
func troubles(job *runtime.Job) string { return strings.Join(job.Report().Troubles, "\n") }

func (p *place) hasTrouble(job *runtime.Job, part string) {
	p.Helper()
	if got := troubles(job); !strings.Contains(got, part) || part == "" && got != "" {
		p.Fatalf("the troubles should say %q, and are: %s", part, got)
	}
}

// await waits in real time.
func (p *place) await(what string, holds func() bool) {
	p.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("still not so: %s", what)
		}
	}
}

// virtually runs a test in virtual time.
func virtually(t *testing.T, test func(p *place)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newPlace(t)) })
}

// follow follows files until all is quiet, and drains the job. It returns the job's error.
func (p *place) follow(in Input) error {
	in.Follow = true
	job := p.start(p.reading(in))
	settle()
	err := job.Drain(p.Context())
	p.must(p.node.Shutdown(p.Context()))
	return err
}
