package durable_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

type account struct{ Count, Sum int64 }

type payment struct {
	Customer, Amount int64
	Due              time.Time // of an alert
}

// accounts keeps one for each customer, and passes on only alerts.
func accounts(in flow.Stream[payment], counted func(), opts ...flow.Option) flow.Stream[payment] {
	return flow.Process(flow.KeyBy(in, func(p payment) int64 { return p.Customer }), "accounts",
		func(_ context.Context, _ int64, a *account, p payment, emit func(payment)) error {
			if a.Count, a.Sum = a.Count+1, a.Sum+p.Amount; p.Due.IsZero() {
				counted()
			} else {
				emit(p)
			}
			return nil
		}, opts...)
}

// payments has one for each customer, and then decodes JSON for the first so many of them: as fast as it can, or at a rate.
func payments(f *flow.Flow, keys, changing, perSecond int64) flow.Stream[payment] {
	ids := flow.Source(f, "ids", func(ctx context.Context, e *flow.Emitter[int64]) (err error) {
		var began time.Time
		for id := int64(0); err == nil; id++ {
			if id == keys {
				began = time.Now()
			} else if id > keys && perSecond > 0 && id%16 == 0 {
				time.Sleep(time.Until(began.Add(time.Duration((id - keys) * int64(time.Second) / perSecond))))
			}
			err = e.Emit(ctx, id)
		}
		return err
	})
	return flow.Map(ids, "decode", func(_ context.Context, id int64) (p payment, err error) {
		if id < keys {
			return payment{Customer: id}, nil
		}
		text := strconv.AppendInt(append(make([]byte, 0, 64), `{"Amount":17,"Customer":`...), id*1_000_003%changing, 10)
		err = json.Unmarshal(append(text, '}'), &p)
		return p, err
	}, flow.Parallel(2))
}

// alerts emits one every 2 ms.
func alerts(f *flow.Flow, keys int64) flow.Stream[payment] {
	return flow.Source(f, "alerts", func(ctx context.Context, e *flow.Emitter[payment]) (err error) {
		for n, began := int64(1), time.Now(); err == nil; n++ {
			due := began.Add(time.Duration(n) * 2 * time.Millisecond)
			time.Sleep(time.Until(due))
			err = e.EmitAt(ctx, payment{n * 7919 % keys, 1, due}, due)
		}
		return err
	})
}

type trial struct {
	keys, changing int64
	perSecond      int64 // 0 for as many as can be
	through        bool  // the alerts go through the state, and not beside it
}

type measured struct {
	p99                   time.Duration
	rate                  float64
	state, wrote, biggest int64
	checkpoints           int
}

func (tr trial) measure(b *testing.B, durable bool) (m measured) {
	const length = 8 * time.Second
	var opts []flow.FlowOption
	if durable {
		opts = append(opts, flow.Durable(flow.CheckpointEvery(time.Second)))
	}
	var handled atomic.Int64
	var measuring atomic.Bool
	var delays []time.Duration
	note := func(_ context.Context, p payment) error {
		if measuring.Load() {
			delays = append(delays, time.Since(p.Due))
		}
		return nil
	}
	urgent, count := qos.Deadline(5*time.Millisecond, 100), func() { handled.Add(1) }
	flows := []*flow.Flow{flow.New("job", qos.Linear(0.01), opts...), flow.New("alerts", urgent)}
	if tr.through {
		flows = []*flow.Flow{flow.New("job", urgent, opts...)}
		flow.Sink(accounts(flow.Merge(payments(flows[0], tr.keys, tr.changing, tr.perSecond), alerts(flows[0], tr.keys)), count), "out", note)
	} else {
		discard(accounts(payments(flows[0], tr.keys, tr.changing, tr.perSecond), count))
		flow.Sink(flow.Filter(alerts(flows[1], tr.keys), "check", func(payment) bool { return true }), "out", note)
	}
	dir := b.TempDir()
	node, err := runtime.Start(b.Context(), runtime.WithDataDir(dir))
	must(b, err)
	for _, f := range flows {
		_, err := node.Deploy(b.Context(), f)
		must(b, err)
	}
	for handled.Load() < tr.keys {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(2500 * time.Millisecond) // for the checkpoints of the filling

	measuring.Store(true)
	before, began, last := handled.Load(), time.Now(), uint64(0)
	for ; time.Since(began) < length; time.Sleep(50 * time.Millisecond) {
		if c := node.Jobs()[0].Report().Checkpoint; c != nil && c.Number != last {
			last, m.wrote, m.checkpoints = c.Number, m.wrote+c.Written, m.checkpoints+1
		}
		m.biggest = max(m.biggest, sizeOf(checkpoint.Dir(dir, "job")))
	}
	measuring.Store(false)
	m.rate = float64(handled.Load()-before) / time.Since(began).Seconds()
	must(b, node.Shutdown(b.Context()))
	if durable {
		m.state = liveBytes(b, dir)
	}
	slices.Sort(delays)
	m.p99 = delays[len(delays)*99/100]
	return m
}

func sizeOf(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func liveBytes(b *testing.B, dir string) (bytes int64) {
	reader, err := checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: dir}, checkpoint.Dir("", "job"))
	must(b, err)
	defer reader.Close()
	for _, stage := range reader.Stages {
		for _, table := range stage.Tables {
			bytes += table.Bytes
		}
	}
	return bytes
}

// BenchmarkCheckpoints runs each trial with checkpoints and without, in turn.
func BenchmarkCheckpoints(b *testing.B) {
	const keys = 2_000_000
	for _, tr := range []struct {
		name string
		trial
	}{
		{"beside", trial{keys, keys, 0, false}},
		{"through", trial{keys, keys, 0, true}},
		{"through,paced", trial{keys, keys, 200_000, true}},
		{"2000-change", trial{keys, 2000, 100_000, false}},
		{"20000-change", trial{keys, 20_000, 100_000, false}},
	} {
		b.Run(tr.name, func(b *testing.B) {
			for b.Loop() {
				without, with := tr.measure(b, false), tr.measure(b, true)
				b.ReportMetric(with.p99.Seconds()*1000, "p99-ms")
				b.ReportMetric(float64(with.p99)/float64(without.p99), "×p99")
				b.ReportMetric(with.rate, "messages/s")
				b.ReportMetric(with.rate/without.rate, "×rate")
				b.ReportMetric(float64(with.checkpoints), "checkpoints")
				b.ReportMetric(float64(with.wrote)/float64(with.checkpoints)/1e6, "MB-each")
				b.ReportMetric(float64(with.biggest)/float64(with.state), "×state-on-disk")
			}
		})
	}
}

func liveHeap() float64 {
	var memory goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / 1e6
}

// BenchmarkRestore restores keys that have each changed about twice, so that the store has garbage.
func BenchmarkRestore(b *testing.B) {
	for _, keys := range []int64{1e6, 3e6, 1e7} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			dir := b.TempDir()
			build := func(values iter.Seq[payment]) *flow.Flow {
				f := durableFlow()
				discard(accounts(flow.FromSeq(f, "in", values), func() {}))
				return f
			}
			mustRun(b, dir, build(func(yield func(payment) bool) {
				for n := int64(0); n < keys*7/4 && yield(payment{Customer: n * 1_000_003 % keys, Amount: n}); n++ { //nolint:revive // the condition is the work
				}
			}))
			for b.Loop() {
				time.Sleep(time.Second) // the last job's timers hold it for a moment
				before, began, release := liveHeap(), time.Now(), make(chan struct{})
				job := start(b, dir, build(func(func(payment) bool) { <-release }))
				b.ReportMetric(time.Since(began).Seconds(), "s")
				b.ReportMetric(liveHeap()-before, "MB-live")
				b.ReportMetric(float64(job.Report().Checkpoint.Stored)/1e6, "MB-stored")
				close(release)
				must(b, job.Wait(b.Context()))
			}
		})
	}
}

// BenchmarkCatchingUp replays three files whose times are hours apart, through windows of a second.
func BenchmarkCatchingUp(b *testing.B) {
	for _, lines := range []int{300_000, 3_000_000} {
		b.Run(fmt.Sprint(3*lines), func(b *testing.B) {
			dir := b.TempDir()
			for p := range 3 {
				var text []byte
				for i := range lines {
					text = fmt.Appendln(text, (p*6*hour)*100+i) // hundredths of a second
				}
				must(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(p, ".log")), text, 0o600))
			}
			for b.Loop() {
				f := durableFlow()
				in := flow.Map(file.Lines(f, "in", filepath.Join(dir, "*.log")), "parse", func(_ context.Context, line string) (event, error) {
					n, err := strconv.Atoi(line)
					return event{n % 100, int64(n / 100), 1}, err
				})
				discard(flow.Window(flow.KeyBy(flow.EventTime(in, event.time, 0), event.key), "seconds", flow.Tumbling(time.Second), sum))
				job, most := start(b, b.TempDir(), f), 0.0
				for ; !job.Report().Ended; time.Sleep(50 * time.Millisecond) {
					most = max(most, liveHeap())
				}
				must(b, job.Wait(b.Context()))
				b.ReportMetric(most, "MB-most")
				b.ReportMetric(float64(job.Report().Dropped), "late")
			}
		})
	}
}
