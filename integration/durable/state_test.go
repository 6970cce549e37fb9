package durable_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/runtime/flow"
)

type leg struct{ Metres int64 }

// journey reaches each of its numbers in two ways.
type journey struct {
	Legs          []*leg
	Current       *leg
	Totals        [2]int64
	Total         *int64
	ByKey, Counts map[int]int64
}

func (j *journey) add(e event) string {
	if j.Current == nil {
		j.Current, j.Total, j.ByKey = new(leg), &j.Totals[1], map[int]int64{}
		j.Legs, j.Counts = []*leg{j.Current}, j.ByKey
	}
	j.Current.Metres += e.Amount
	*j.Total += e.Amount
	j.ByKey[0] += e.Amount
	return fmt.Sprint(e.Key, j.Legs[0].Metres, j.Totals[1], j.Counts[0])
}

func TestPointersWithinAStateStayShared(t *testing.T) {
	const keys = 10
	defer func(usual state.ID) { state.Objects = usual }(state.Objects)
	state.Objects = 2
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event](), new(fake.Destination[string])
		build := func(replicas int) *flow.Flow {
			f := durableFlow()
			in := flow.KeyBy(flow.FromLog(f, "in", log.Open), event.key)
			plain := flow.Process(in, "plain", func(_ context.Context, _ int, j *journey, e event, emit func(string)) error {
				emit(j.add(e))
				return nil
			}, flow.Parallel(replicas))
			timed := flow.ProcessTimed(in, "timed", func(_ context.Context, s *flow.Slot[int, journey], e event, emit func(string)) error {
				emit(s.State.add(e))
				return nil
			}, func(context.Context, *flow.Slot[int, journey], func(string)) error { return nil })
			flow.CommitTo(flow.Merge(plain, timed), "out", out.Open)
			return f
		}
		var want []string
		for run := range 3 {
			log.Append("a", events(0, 2*keys, keys)...)
			job := start(t, d.Root, build(run+1))
			time.Sleep(time.Minute)
			kill(job)
			for i := range 2 * keys {
				n := 2*run + i/keys + 1
				line := fmt.Sprint(i%keys, n, n, n)
				want = append(want, line, line)
			}
		}
		mustHave(t, out.Values(), want...)
	})
}

func TestWhatIsLeftOutOfACheckpointLastsHoweverManyKeysThereAre(t *testing.T) {
	type cached struct {
		Recent []int64
		Calls  int `cbor:"-"`
	}
	defer func(usual state.ID) { state.Objects = usual }(state.Objects)
	state.Objects = 2
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		f := durableFlow()
		discard(flow.Process(flow.KeyBy(flow.FromSlice(f, "in", events(0, 30, 10)), event.key), "cache",
			func(_ context.Context, _ int, c *cached, e event, _ func(int)) error {
				if c.Recent == nil {
					c.Recent = make([]int64, 0, 5)
				}
				c.Recent = append(c.Recent, e.Second)
				c.Calls++
				if c.Calls != len(c.Recent) || cap(c.Recent) != 5 {
					return fmt.Errorf("the state is %+v, with room for %d", *c, cap(c.Recent))
				}
				return nil
			}))
		mustRun(t, d.Root, f)
	})
}

// bankOnly is a key whose own encoding drops a field.
type bankOnly struct{ Bank, Number int }

func (k bankOnly) MarshalBinary() ([]byte, error)  { return []byte{byte(k.Bank)}, nil }
func (k *bankOnly) UnmarshalBinary(b []byte) error { k.Bank = int(b[0]); return nil }

func countBy[K comparable](key func(event) K, out *fake.Destination[flow.Change[K, int64]]) *flow.Flow {
	f := durableFlow()
	flow.CommitTo(flow.Aggregate(flow.KeyBy(flow.FromSlice(f, "in", events(0, 3, 3)), key), "counts", sum), "out", out.Open)
	return f
}

func TestKeysThatACheckpointWouldMergeAreRefused(t *testing.T) {
	type account struct {
		Bank   int
		Number int `cbor:"-"`
	}
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		_, err := run(d.Root, countBy(func(e event) account { return account{1, e.Key} }, new(fake.Destination[flow.Change[account, int64]])))
		mustSay(t, err, "account.Number", "stored as one")

		out := new(fake.Destination[flow.Change[bankOnly, int64]])
		_, err = run(d.Root, countBy(func(e event) bankOnly { return bankOnly{1, e.Key} }, out))
		mustSay(t, err, "bankOnly", "a restart would lose its state")
		if len(out.Values()) > 0 {
			t.Errorf("%v were committed", out.Values())
		}
	})
}

func TestAClockThatWasAheadHoldsUpNeitherTimersNorStateTTL(t *testing.T) {
	dir, out, read := t.TempDir(), new(fake.Destination[string]), []event(nil)
	// Each bubble starts at the same time, which is what sets the clock back.
	runFor := func(from, length time.Duration, values ...event) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(from)
			read = append(read, values...)
			f := durableFlow()
			in := flow.FromLog(f, "in", fake.NewLog[event]().Append("a", read...).Open)
			alarms := flow.ProcessTimed(flow.KeyBy(in, event.key), "alarms", func(_ context.Context, s *flow.Slot[int, int], _ event, _ func(string)) error {
				s.WakeAt(s.Now().Add(time.Hour))
				return nil
			}, func(_ context.Context, _ *flow.Slot[int, int], emit func(string)) error {
				emit("alarm at " + time.Now().UTC().Format("Jan 2 15:04"))
				return nil
			})
			flow.CommitTo(flow.Merge(totals(in, "totals", flow.StateTTL(time.Hour)), alarms), "out", out.Open)
			job := start(t, dir, f)
			time.Sleep(length)
			must(t, job.Drain(t.Context()))
		})
	}
	runFor(24*time.Hour, 10*time.Minute, event{1, 0, 1})
	runFor(0, 40*time.Minute)
	runFor(40*time.Minute, 30*time.Minute)
	runFor(70*time.Minute, time.Minute, event{1, 0, 1})
	mustHave(t, out.Values(), "1=1", "alarm at Jan 1 01:00", "1=1")
}

func TestTheEndOfInputDeletesNoState(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", event{1, 0, 1}, event{2, 100, 1}).End(), new(fake.Destination[string])
		build := func() *flow.Flow {
			f := durableFlow()
			in := flow.EventTime(flow.FromLog(f, "in", log.Open, flow.AllowRestartLoss()), event.time, time.Hour)
			timed := flow.ProcessTimed(flow.KeyBy(in, event.key), "timed", func(_ context.Context, s *flow.Slot[int, int], _ event, emit func(string)) error {
				s.State++
				s.WakeAt(s.Now().Add(time.Hour))
				emit(fmt.Sprint(s.Key, " has ", s.State))
				return nil
			}, func(context.Context, *flow.Slot[int, int], func(string)) error { return nil })
			flow.CommitTo(flow.Merge(timed, totals(in, "totals", flow.EventTTL(time.Minute))), "out", out.Open)
			return f
		}
		mustRun(t, d.Root, build())
		log.Append("a", event{1, 30, 1})
		mustRun(t, d.Root, build())
		mustHave(t, out.Values(), "1 has 1", "2 has 1", "1 has 2", "1=1", "2=1", "1=2")
	})
}
