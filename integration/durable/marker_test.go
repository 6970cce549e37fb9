package durable_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// database has one list of rows, and a marker for each flow and stage, as a SQL database has.
type database struct {
	mu      sync.Mutex
	rows    []int
	markers map[[2]string]flow.Marker
	refuses bool
}

type databaseSink struct {
	*database
	name [2]string
}

func newDatabase() *database { return &database{markers: map[[2]string]flow.Marker{}} }

func (d *database) open(site flow.Site) flow.Committer[int] {
	return databaseSink{d, [2]string{site.Flow, site.Stage}}
}

func (databaseSink) String() string                                { return "the database" }
func (databaseSink) Prepare(_ context.Context, v int) (int, error) { return v, nil }
func (databaseSink) Fence(context.Context) error                   { return nil }
func (databaseSink) Close() error                                  { return nil }

func (s databaseSink) Marker(context.Context) (flow.Marker, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.markers[s.name], nil
}

func (s databaseSink) Commit(_ context.Context, c flow.Commit[int]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows, s.markers[s.name] = append(s.rows, c.Values...), c.Marker
	if s.refuses { // as if the job were killed before it had heard
		return flow.ErrRefused
	}
	return nil
}

func mustBeUpTo(t *testing.T, got []int, n int) {
	t.Helper()
	if !slices.Equal(got, upTo(n)) {
		t.Fatalf("got %v, and want the numbers below %d", got, n)
	}
}

// copying commits the numbers below n.
func copying(f *flow.Flow, n int, sink string, open func(flow.Site) flow.Committer[int], opts ...flow.Option) *flow.Flow {
	flow.CommitTo(flow.FromSlice(f, "in", upTo(n)), sink, open, opts...)
	return f
}

func TestAMissingMarkerIsNotTakenForANewDestination(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db := newDatabase()
		mustRun(t, d.Root, copying(durableFlow(), 1, "out", db.open))
		for i, label := range []string{"second", "third"} {
			clear(db.markers)
			_, err := run(d.Root, copying(durableFlow(), i+2, "out", db.open))
			mustSay(t, err, `stage "out"`, "it has no marker", "flow.NewDestination")
			mustRun(t, d.Root, copying(durableFlow(), i+1, "out", db.open, flow.NewDestination(label))) // with no output, it is not used up
			mustRun(t, d.Root, copying(durableFlow(), i+2, "out", db.open, flow.NewDestination(label)))
		}
		clear(db.markers)
		_, err := run(d.Root, copying(durableFlow(), 4, "out", db.open, flow.NewDestination("third")))
		mustSay(t, err, "it has no marker")
		mustBeUpTo(t, db.rows, 3)
	})
}

// recovering knows from its rows whether a commit was made.
type recovering struct{ databaseSink }

func (r recovering) RecoverMarker(_ context.Context, known flow.Marker, pending []flow.Marker) (flow.Marker, error) {
	return append([]flow.Marker{known}, pending...)[len(r.rows)-1], nil
}

func TestACommitterMayRecoverItsMarker(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db := newDatabase()
		open := func(site flow.Site) flow.Committer[int] { return recovering{db.open(site).(databaseSink)} }
		mustRun(t, d.Root, copying(durableFlow(), 1, "out", open))
		db.refuses = true
		_, err := run(d.Root, copying(durableFlow(), 2, "out", open))
		mustSay(t, err, "refused")
		db.refuses = false
		clear(db.markers)
		mustRun(t, d.Root, copying(durableFlow(), 3, "out", open))
		mustBeUpTo(t, db.rows, 3)
	})
}

func TestARenamedSinkWithNothingPendingGoesOn(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db, out := newDatabase(), new(fake.Destination[int])
		for _, step := range []struct {
			name string
			n    int
		}{{"a", 1}, {"b", 1}, {"b", 2}, {"c", 3}, {"a", 4}, {"a", 5}} {
			mustRun(t, filepath.Join(d.Root, "by name"), copying(durableFlow(), step.n, step.name, db.open))
			mustRun(t, filepath.Join(d.Root, "by place"), copying(durableFlow(), step.n, step.name, out.Open))
		}
		mustBeUpTo(t, db.rows, 5)
		mustBeUpTo(t, out.Values(), 5)
	})
}

func TestRenamingASinkDoesNotHideThatTheStateIsOld(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db, old := newDatabase(), filepath.Join(d.Root, "old")
		mustRun(t, d.Root, copying(durableFlow(), 1, "a", db.open))
		copyState(t, d.Root, old)
		mustRun(t, d.Root, copying(durableFlow(), 2, "a", db.open))
		_, err := run(old, copying(durableFlow(), 2, "b", db.open))
		mustSay(t, err, `under the name "a"`, "ahead of this state")
		mustBeUpTo(t, db.rows, 2)
	})
}

func TestARenamedSinkKeepsItsPendingOutputAndItsMarker(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db := newDatabase()
		db.refuses = true
		_, err := run(d.Root, copying(durableFlow(), 1, "a", db.open))
		mustSay(t, err, "refused")
		db.refuses = false
		_, err = run(d.Root, copying(durableFlow(), 2, "b", db.open))
		mustSay(t, err, `output that waits for stage "a"`, `flow.RenamedFrom("a")`)
		mustRun(t, d.Root, copying(durableFlow(), 2, "b", db.open, flow.RenamedFrom("a")))
		mustRun(t, d.Root, copying(durableFlow(), 3, "b", db.open))
		mustBeUpTo(t, db.rows, 3)

		// A new sink that takes the old name must not take the marker too.
		f := durableFlow()
		in := flow.FromSlice(f, "in", upTo(4))
		flow.CommitTo(in, "a", db.open)
		flow.CommitTo(in, "b", db.open)
		mustRun(t, d.Root, f)
		if !slices.Equal(db.rows, []int{0, 1, 2, 3, 3}) || len(db.markers) != 2 {
			t.Errorf("the rows are %v, and the markers %v", db.rows, db.markers)
		}
	})
}

func namedFlow(name string, opts ...flow.DurableOption) *flow.Flow {
	return flow.New(name, qos.Linear(1), flow.Durable(opts...))
}

func TestARenamedFlowRepeatsNothing(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db, out := newDatabase(), new(fake.Destination[int])
		for dir, open := range map[string]func(flow.Site) flow.Committer[int]{"by name": db.open, "by place": out.Open} {
			dir = filepath.Join(d.Root, dir)
			mustRun(t, dir, copying(namedFlow("billing"), 1, "out", open))
			for _, sink := range []string{"out", "renamed too"} {
				_, err := run(dir, copying(namedFlow("billing-v2"), 2, sink, open))
				mustSay(t, err, "renamed", "flow.StoredAs")
			}
			mustRun(t, dir, copying(namedFlow("billing-v2", flow.StoredAs("billing")), 2, "out", open))
		}
		mustBeUpTo(t, db.rows, 2)
		mustBeUpTo(t, out.Values(), 2)
	})
}

func TestANewFlowIsNotTakenForAnotherRenamed(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db := newDatabase()
		tenant := func(name string, opts ...flow.Option) *flow.Flow {
			return copying(namedFlow(name), 1, "out", db.open, opts...)
		}
		mustRun(t, d.Root, tenant("a"))
		mustRun(t, d.Root, copying(namedFlow("elsewhere"), 1, "out", newDatabase().open))
		_, err := runtime.Run(t.Context(), []*flow.Flow{tenant("b"), tenant("a")}, runtime.WithDataDir(d.Root))
		must(t, err)
		mustRun(t, d.Root, tenant("c", flow.NewDestination("its own table")))

		// The older flow is deployed a moment later.
		dir, log := filepath.Join(d.Root, "daemon"), fake.NewLog[int]().Append("a", 0)
		older := namedFlow("older")
		flow.CommitTo(flow.FromLog(older, "in", log.Open), "out", db.open)
		job := start(t, dir, older)
		time.Sleep(time.Minute)
		kill(job)
		node, err := runtime.Start(t.Context(), runtime.WithDataDir(dir))
		must(t, err)
		job, err = node.Deploy(t.Context(), tenant("newer"))
		must(t, err)
		time.Sleep(time.Second)
		_, err = node.Deploy(t.Context(), older)
		must(t, err)
		must(t, job.Wait(t.Context()))
		must(t, node.Shutdown(t.Context()))
		if len(db.rows) != 5 {
			t.Errorf("the rows are %v", db.rows)
		}
	})
}

func TestANameThatCannotBeStoredIsRefused(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		db := newDatabase()
		for want, f := range map[string]*flow.Flow{
			"its name is not valid UTF-8":  copying(namedFlow("caf\xe9"), 1, "out", db.open),
			`stage "caf\xe9" is not valid`: copying(durableFlow(), 1, "caf\xe9", db.open),
			`messages that wait for stage`: copying(durableFlow(), 1, "in (waiting)", db.open),
			"a stage still has that name":  copying(durableFlow(), 1, "out", db.open, flow.RenamedFrom("in")),
			"it takes a label, in UTF-8":   copying(durableFlow(), 1, "out", db.open, flow.NewDestination("\xe9")),
			"has StoredAs with no name":    copying(durableFlow(flow.StoredAs("")), 1, "out", db.open),
			"it takes 1 byte to 64 GiB":    copying(durableFlow(), 1, "out", db.open, flow.MaxPending(0)),
		} {
			_, err := run(d.Root, f)
			mustSay(t, err, want)
		}
		for n := 1; n <= 2; n++ {
			mustRun(t, d.Root, copying(namedFlow("<café>\u2028\x00/.."), n, "\"\ufffd\n", db.open))
		}
		mustBeUpTo(t, db.rows, 2)
	})
}

func TestTheNamesOfPartitionsClassesAndTenantsMayBeAnyBytes(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const name = "caf\xe9"
		log, out := fake.NewLog[int]().Append(name, 0), new(fake.Destination[int])
		build := func(failure error) *flow.Flow {
			f := durableFlow()
			classed := flow.Classes(flow.FromLog(f, "in", log.Open), func(int) string { return name }, map[string]qos.Func{name: qos.Linear(2)})
			fair := flow.FairBy(classed, func(int) string { return name })
			flow.CommitTo(flow.Map(fair, "try", func(_ context.Context, n int) (int, error) { return n, failure }, flow.Retry(5, time.Hour)), "out", out.Open)
			return f
		}
		job := start(t, d.Root, build(errors.New("not yet")))
		time.Sleep(time.Minute)
		kill(job)
		log.Append(name, 1).End()
		report := mustRun(t, d.Root, build(nil))
		mustBeUpTo(t, out.Values(), 2)
		if i := slices.IndexFunc(report.Classes, func(c runtime.ClassReport) bool { return c.Name == name }); i < 0 || report.Classes[i].Delivered != 2 {
			t.Errorf("the classes are %+v", report.Classes)
		}
	})
}
