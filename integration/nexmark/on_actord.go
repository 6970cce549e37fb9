package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// shortestInterval is Flink's.
const shortestInterval = 10 * time.Millisecond

func newQuery(number int, events []Event, files string, opts ...flow.FlowOption) *query {
	f := flow.New(fmt.Sprint("q", number), qos.Linear(0.001), opts...)
	return &query{flow: f, events: flow.FromSlice(f, "events", events), files: files}
}

// onActord warms up, and then measures.
func (r run) onActord(ctx context.Context) (measured, error) {
	events, err := readEvents(r.File, r.Events)
	if err != nil {
		return measured{}, err
	}
	warm := events[:min(len(events), warmEvents)]
	m, err := r.once(ctx, "warm", warm, 50*time.Millisecond)
	if err != nil {
		return m, err
	}
	expected := time.Duration(m.Seconds*float64(time.Second)) * time.Duration(len(events)/len(warm))
	return r.once(ctx, "timed", events, cmp.Or(r.Interval, max(expected/4, shortestInterval).Truncate(time.Millisecond)))
}

func (r run) once(ctx context.Context, name string, events []Event, interval time.Duration) (m measured, err error) {
	node, err := runtime.Start(ctx, runtime.WithDataDir(filepath.Join(r.Dir, name)))
	if err != nil {
		return m, err
	}
	defer func() { err = cmp.Or(err, node.Shutdown(ctx)) }()
	chosen := []int{r.Query}
	if r.Query == mixed {
		chosen = bulkQueries
	}
	goruntime.GC() // of the loading
	if r.Query == mixed {
		urgent, err := node.Deploy(ctx, urgentQuery(events, &m.DelaysMS))
		if err != nil {
			return m, err
		}
		defer func() { _ = urgent.Drain(ctx) }() // Shutdown reports the context's error
	}
	began, used := time.Now(), cpuTime()
	jobs := map[*runtime.Job]*query{}
	for _, number := range chosen {
		q := newQuery(number, events, filepath.Join(r.Dir, name, "out"), flow.Durable(flow.CheckpointEvery(interval)))
		queries[number](q)
		job, err := node.Deploy(ctx, q.flow)
		if err != nil {
			return m, err
		}
		jobs[job] = q
	}
	for job, q := range jobs {
		if err := job.Wait(ctx); err != nil {
			return m, err
		}
		m.Tally = m.Tally.plus(q.tally)
		m.Checkpoints = max(m.Checkpoints, int64(job.Report().Checkpoint.Number))
	}
	m.Seconds, m.CPUSeconds, m.IntervalMS = time.Since(began).Seconds(), (cpuTime() - used).Seconds(), interval.Milliseconds()
	return m, nil
}

// urgentQuery is q2 at a steady rate. A result's delay counts from when its event was due.
func urgentQuery(events []Event, delaysMS *[]float64) *flow.Flow {
	f, began := flow.New("urgent", qos.Deadline(time.Millisecond, 100)), time.Now()
	due := func(number int64) time.Time { return began.Add(time.Duration(number) * time.Second / urgentRate) }
	paced := flow.Source(f, "events", func(ctx context.Context, out *flow.Emitter[Event]) error {
		for number, e := range events {
			time.Sleep(time.Until(due(int64(number))))
			if err := out.EmitAt(ctx, e, due(int64(number))); err != nil {
				return err
			}
		}
		return nil
	})
	flow.Sink(selected(paced), "delays", func(_ context.Context, b Bid) error {
		*delaysMS = append(*delaysMS, time.Since(due(b.Number)).Seconds()*1000)
		return nil
	})
	return f
}
