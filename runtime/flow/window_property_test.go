package flow_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// trial is a flow whose scheduling is drawn at random. Its results must not depend on that.
type trial struct {
	*rapid.T
	flow     *flow.Flow
	lateness int
	owed     atomic.Int64 // done functions that have not been called with nil
}

func newTrial(t *rapid.T) *trial {
	queue := rapid.SampledFrom([]int{1, 3, 1024}).Draw(t, "queue")
	return &trial{T: t, flow: timeFlow(flow.Defaults(flow.Queue(queue))), lateness: rapid.IntRange(0, 12).Draw(t, "lateness")}
}

func (t *trial) parallel() flow.Option {
	return flow.Parallel(rapid.IntRange(1, 4).Draw(t.T, "parallel"))
}

func (t *trial) seconds(name string, least, most int) (int, time.Duration) {
	n := rapid.IntRange(least, most).Draw(t.T, name)
	return n, time.Duration(n) * time.Second
}

// input draws events that are out of order by up to disorder seconds, and gives
// them their times. They then pass a stage that may be replicated and unordered.
func (t *trial) input(name string, disorder int) ([]event, flow.Stream[event]) {
	events := make([]event, rapid.IntRange(0, 40).Draw(t.T, name))
	latest := -40
	for i := range events {
		latest += rapid.IntRange(0, 5).Draw(t.T, "step")
		events[i] = event{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t.T, "key"), latest - rapid.IntRange(0, disorder).Draw(t.T, "behind"), i}
	}
	var in flow.Stream[event]
	if rapid.Bool().Draw(t.T, "acknowledged") && disorder == t.lateness {
		t.owed.Add(int64(len(events)))
		in = flow.Source(t.flow, name, func(ctx context.Context, e *flow.Emitter[event]) error {
			for _, v := range events {
				if err := e.EmitAck(ctx, v, time.Time{}, t.done); err != nil {
					return err
				}
			}
			return nil
		})
	} else {
		in = flow.FromSlice(t.flow, name, events)
	}
	opts := []flow.Option{t.parallel()}
	if rapid.Bool().Draw(t.T, "unordered") {
		opts = append(opts, flow.Unordered())
	}
	timed := flow.EventTime(in, event.time, time.Duration(t.lateness)*time.Second)
	return events, flow.Filter(timed, name+".pass", func(event) bool { return true }, opts...)
}

func (t *trial) done(err error) {
	if err == nil {
		t.owed.Add(-1)
	}
}

// check runs the flow, and compares its results with want, in any order.
func (t *trial) check(out *record, want []string, late int) {
	policy, err := policies.ByName(rapid.SampledFrom(policies.Names()).Draw(t.T, "policy"))
	if err != nil {
		t.Fatal(err)
	}
	report, err := runtime.Run(t.Context(), []*flow.Flow{t.flow},
		runtime.WithPolicy(policy), runtime.WithWorkers(rapid.IntRange(1, 4).Draw(t.T, "workers")))
	if err != nil {
		t.Fatal(err)
	}
	got := out.take()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
	if dropped := report.Flows[0].Dropped; dropped != int64(late) || t.owed.Load() != 0 {
		t.Fatalf("%d dropped, want %d; %d not acknowledged", dropped, late, t.owed.Load())
	}
}

func describeSorted(p secondsPane) string {
	slices.Sort(p.Value)
	return describePane(p)
}

// slidingPanes computes sliding windows plainly. A value misses those that end
// no later than the watermark of its time, and is late if it misses all.
func slidingPanes(size, step, lateness int, inputs ...[]event) (panes []string, late int) {
	byWindow := map[event][]int{}
	for _, events := range inputs {
		latest := -1000
		for _, e := range events {
			latest = max(latest, e.Second)
			missedAll := true
			for start := -200 * step; start <= e.Second; start += step {
				if end := start + size; e.Second < end && latest-lateness < end {
					w := event{Key: e.Key, Second: start}
					byWindow[w], missedAll = append(byWindow[w], e.Second), false
				}
			}
			if missedAll {
				late++
			}
		}
	}
	for w, seconds := range byWindow {
		slices.Sort(seconds)
		panes = append(panes, fmt.Sprintf("%s %d..%d %v", w.Key, w.Second, w.Second+size, seconds))
	}
	return panes, late
}

// The disorder may be beyond the lateness: even which values are late must not vary.
func TestSlidingAndTumblingWindowsMatchABatchComputation(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newTrial(rt)
		disorder := t.lateness + rapid.SampledFrom([]int{0, 0, 15}).Draw(rt, "beyond")
		first, one := t.input("first", disorder)
		second, other := t.input("second", disorder)
		size, sizeTime := t.seconds("size", 1, 20)
		step, w := size, flow.Tumbling(sizeTime)
		if rapid.Bool().Draw(rt, "sliding") {
			step, _ = t.seconds("slide", 1, size)
			w = flow.Sliding(sizeTime, time.Duration(step)*time.Second)
		}
		panes := flow.Window(flow.KeyBy(flow.Merge(one, other), event.key), "window", w, listSeconds, t.parallel())
		want, late := slidingPanes(size, step, t.lateness, first, second)
		t.check(recordAs(panes, "out", describeSorted), want, late)
	})
}

func sessionPanes(gap int, events []event) (panes []string) {
	byKey := map[string][]int{}
	for _, e := range events {
		byKey[e.Key] = append(byKey[e.Key], e.Second)
	}
	for key, seconds := range maps.All(byKey) {
		slices.Sort(seconds)
		from := 0
		for i, second := range seconds {
			if i == len(seconds)-1 || seconds[i+1]-second >= gap {
				panes = append(panes, fmt.Sprintf("%s %d..%d %v", key, seconds[from], second+gap, seconds[from:i+1]))
				from = i + 1
			}
		}
	}
	return panes
}

func TestSessionsMatchABatchComputation(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newTrial(rt)
		first, one := t.input("first", t.lateness)
		second, other := t.input("second", t.lateness)
		gap, gapTime := t.seconds("gap", 1, 12)
		out := recordPanes(flow.KeyBy(flow.Merge(one, other), event.key), flow.Session(gapTime), t.parallel())
		t.check(out, sessionPanes(gap, slices.Concat(first, second)), 0)
	})
}

// partners returns the rights of l's key, from before it to after it, in time order.
func partners(l event, rights []event, before, after int) (found []event) {
	for _, r := range rights {
		if r.Key == l.Key && l.Second-before <= r.Second && r.Second <= l.Second+after {
			found = append(found, r)
		}
	}
	slices.SortStableFunc(found, func(a, b event) int { return cmp.Compare(a.Second, b.Second) })
	return found
}

func TestJoinMatchesABatchComputation(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newTrial(rt)
		lefts, left := t.input("left", t.lateness)
		rights, right := t.input("right", t.lateness)
		within, withinTime := t.seconds("within", 0, 15)
		pair := func(l, r event) string { return fmt.Sprint(l, r) }
		var want []string
		for _, l := range lefts {
			for _, r := range partners(l, rights, within, within) {
				want = append(want, pair(l, r))
			}
		}
		t.check(recordValues(flow.Join(flow.KeyBy(left, event.key), flow.KeyBy(right, event.key), "join", withinTime, pair, t.parallel())), want, 0)
	})
}

// A window below the join shows that the join's results are never late.
func TestLeftJoinMatchesABatchComputation(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newTrial(rt)
		lefts, left := t.input("left", t.lateness)
		rights, right := t.input("right", t.lateness)
		before, beforeTime := t.seconds("before", 0, 15)
		after, afterTime := t.seconds("after", 0, 15)
		out := new(record)
		describe := func(l event, found []event) string { return fmt.Sprint(l, listAll(found)) }
		joined := flow.LeftJoin(flow.KeyBy(left, event.key), flow.KeyBy(right, event.key), "join", beforeTime, afterTime,
			func(l event, found []event) event { out.add(describe(l, found)); return l }, t.parallel())
		sessions := flow.Window(flow.KeyBy(joined, event.key), "window", flow.Session(4*time.Second), listSeconds, t.parallel())
		flow.Sink(sessions, "out", func(_ context.Context, p secondsPane) error { out.add(describePane(p)); return nil })

		want := sessionPanes(4, lefts)
		for _, l := range lefts {
			want = append(want, describe(l, partners(l, rights, before, after)))
		}
		t.check(out, want, 0)
	})
}

func listAll(events []event) (seconds []int) {
	for _, e := range events {
		seconds = listSeconds(seconds, e)
	}
	return seconds
}
