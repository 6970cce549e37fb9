package durable_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// outputs are the destinations of a flow's sinks. The first is files.
type outputs struct {
	disk   *disktest.Disk
	first  string
	others map[string]*fake.Destination[string]
}

func newOutputs(t testing.TB, seed uint64) *outputs {
	return &outputs{disk: disktest.New(t, seed), others: map[string]*fake.Destination[string]{}}
}

func (o *outputs) dir() string { return filepath.Join(o.disk.Root, "out") }

func (o *outputs) sink(name string, lines flow.Stream[string]) {
	if o.first = cmp.Or(o.first, name); name == o.first {
		file.WriteTo(lines, name, file.Output{Dir: o.dir(), MaxSize: 300})
		return
	}
	if o.others[name] == nil {
		o.others[name] = new(fake.Destination[string])
	}
	flow.CommitTo(lines, name, o.others[name].Open)
}

func (o *outputs) all() []string {
	lines := written(o.disk, o.dir())
	for name, destination := range o.others {
		for _, line := range destination.Values() {
			lines = append(lines, name+" "+line)
		}
	}
	return lines
}

// TestRandomGraphsCrashedAtRandomEndAsIfTheyHadNot runs in real time, for the races. Its result does not depend on them.
func TestRandomGraphsCrashedAtRandomEndAsIfTheyHadNot(outer *testing.T) {
	defer func(usual state.ID) { state.Objects = usual }(state.Objects)
	resumedMidway := 0
	rapid.Check(outer, func(t *rapid.T) {
		plan, seed := drawBlueprint(t), rapid.Uint64().Draw(t, "seed")
		plain, steady, crashed := newOutputs(outer, 0), newOutputs(outer, 0), newOutputs(outer, seed)
		whole := mustRun(t, plain.disk.Root, (&builder{plan, nil, func() {}, plain.sink, 0}).build(flow.New("job", qos.Linear(1))))
		mustRun(t, steady.disk.Root, (&builder{plan, nil, func() {}, steady.sink, 0}).build(durableFlow()))

		state.Objects = rapid.SampledFrom([]state.ID{2, 1 << 15}).Draw(t, "objects")
		b := &builder{blueprint: plan, random: rand.New(rand.NewPCG(seed, 1)), sink: crashed.sink}
		for range rapid.IntRange(1, 5).Draw(t, "crashes") {
			crash(t, b, crashed.disk)
		}
		b.each = func() {}
		last := mustRun(t, crashed.disk.Root, b.build(durableFlow()))
		if 0 < last.Emitted && last.Emitted < whole.Emitted {
			resumedMidway++
		}
		if whole.Dropped+last.Dropped > 0 {
			t.Fatalf("values were dropped:\n%v\n%v", whole, last)
		}
		mustHave(t, crashed.all(), plain.all()...)
		mustHave(t, withoutChance(stored(t, crashed.disk.Root, "")), withoutChance(stored(t, steady.disk.Root, ""))...)
	})
	if resumedMidway == 0 && !outer.Failed() {
		outer.Error("no run went on from the middle of its input")
	}
}

var (
	keyOfReplica   = regexp.MustCompile(`"table":"settings","key":\d+,"value":\[(\{"At":\d+,"From":\d+\},)*`)
	orderOfArrival = regexp.MustCompile(`("stage":"joinall.*)"number":\d+,|"Row":\{[^}]*\},`)
)

// withoutChance keeps one copy of the latest setting, which a Broadcast's replicas each have. It leaves out the order
// in which a JoinAll got its values, and which of a table's rows of one time came last.
func withoutChance(records []string) (kept []string) {
	for _, record := range records {
		record = orderOfArrival.ReplaceAllString(record, "$1")
		if plain := keyOfReplica.ReplaceAllString(record, `"table":"settings"`); plain == record || !slices.Contains(kept, plain) {
			kept = append(kept, plain)
		}
	}
	return kept
}

// crash runs a flow until it is drained or the power is cut, after so many values or operations of the disk.
func crash(t *rapid.T, b *builder, d *disktest.Disk) {
	how, after := rapid.SampledFrom([]string{"cut", "drain", "disk"}).Draw(t, "how"), rapid.Int64Range(1, 150).Draw(t, "after")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var values atomic.Int64
	b.each = func() {
		if n := values.Add(1); n == after && how != "disk" {
			stop()
		} else if n%8 == 0 {
			time.Sleep(50 * time.Microsecond)
		}
	}
	node, err := runtime.Start(ctx, runtime.WithDataDir(d.Root))
	must(t, err)
	if how == "disk" {
		d.FaultAt(int(after), disktest.PowerCut)
	}
	job, err := node.Deploy(context.Background(), b.build(durableFlow(flow.CheckpointEvery(100*time.Microsecond))))
	for err == nil && ctx.Err() == nil && !job.Report().Ended && (how != "disk" || !d.Faulted()) {
		time.Sleep(100 * time.Microsecond)
	}
	if how == "drain" {
		must(t, err)
		must(t, job.Drain(context.Background()))
	}
	d.CutPower()
	stop()
	_ = node.Shutdown(ctx) // which cancels
	if d.Reboot(); err == nil && slices.ContainsFunc(job.Report().Stages, func(s runtime.StageReport) bool { return s.DroppedBy["late"] > 0 }) {
		t.Fatalf("values came late:\n%v", job.Report())
	}
}

// TestEveryOperationOfTheDiskMayFail starts from a checkpoint, so some of the faults are in a restore.
func TestEveryOperationOfTheDiskMayFail(t *testing.T) {
	build := func(out *outputs, seconds int64, replicas int) *flow.Flow {
		f, log := durableFlow(), fake.NewLog[event]().Append("a", events(0, seconds, 3)...)
		if seconds == 12 {
			log.End()
		}
		slowly := flow.Filter(flow.FromLog(f, "in", log.Open, flow.Queue(1)), "slowly", func(event) bool {
			time.Sleep(700 * time.Millisecond)
			return true
		})
		windows := panes(flow.EventTime(slowly, event.time, 0), "windows", flow.Tumbling(5*time.Second), flow.Parallel(replicas))
		out.sink("out", flow.Merge(totals(slowly, "totals", flow.Parallel(replicas)), windows))
		return f
	}
	var want []string
	virtually(t, func(t *testing.T, _ *disktest.Disk) {
		out := newOutputs(t, 0)
		mustRun(t, out.disk.Root, build(out, 12, 1))
		want = out.all()
	})
	for name, fault := range map[string]disktest.Fault{"fails": disktest.Fails, "lies": disktest.Lies, "loses power": disktest.PowerCut} {
		t.Run(name, func(t *testing.T) {
			operation := 0
			for faulted := true; faulted && !t.Failed(); {
				operation += race.Choose(1, 5)
				synctest.Test(t, func(t *testing.T) {
					out := newOutputs(t, uint64(operation))
					job := start(t, out.disk.Root, build(out, 4, 2))
					time.Sleep(2500 * time.Millisecond)
					kill(job)

					out.disk.FaultAt(operation, fault)
					if _, err := run(out.disk.Root, build(out, 12, 3)); err != nil && !errors.Is(err, disktest.ErrFault) && !errors.Is(err, context.DeadlineExceeded) {
						t.Fatalf("at operation %d the error does not name the cause: %v", operation, err)
					}
					faulted = out.disk.Faulted()
					out.disk.Reboot()
					mustRun(t, out.disk.Root, build(out, 12, 2))
					mustHave(t, out.all(), want...)
					mustHave(t, stored(t, out.disk.Root, "windows"))
				})
			}
			if t.Logf("%d operations", operation); operation < 100 {
				t.Errorf("it stopped at operation %d", operation)
			}
		})
	}
}
