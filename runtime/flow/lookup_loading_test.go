package flow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

// deleted is the ID of a row that deletes its key.
const deleted = -1

// lookUp records each value's key, and the ID of its row.
func lookUp(values, rows flow.Keyed[string, event], opts ...flow.Option) *record {
	return recordValues(flow.Lookup(values, rows, "lookup", func(row event) bool { return row.ID == deleted }, func(v, row event, found bool) string {
		if !found {
			return v.Key + " has no row"
		}
		return fmt.Sprint(v.Key, " has ", row.ID)
	}, opts...))
}

func byKey(in flow.Stream[event]) flow.Keyed[string, event] { return flow.KeyBy(in, event.key) }

func TestATableHasLoadedWhenEachPartitionHasReachedItsFirstEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, table := timeFlow(), newScript[event]("0", "1")
		values := newTap(f, "values")
		out := lookUp(byKey(values.Stream), byKey(flow.FromLog(f, "table", table.open, flow.IdleAfter(time.Second))))
		job := startJob(t, f)
		values.send("a", 0)
		table.send("0", 0, event{"a", 0, 1})
		time.Sleep(time.Minute)
		out.expect(t)
		if troubles := fmt.Sprint(job.Report().Troubles); !strings.Contains(troubles, `"lookup" is waiting for its table to load: "table"`) {
			t.Errorf("its troubles are %s", troubles)
		}

		table.send("1", 5, event{"a", 0, 2})
		out.expect(t)
		table.do("1", (*flow.Partition[event, int]).Loaded) // though it is busy, and never has no lag
		out.expect(t, "a has 2")
		if troubles := job.Report().Troubles; troubles != nil {
			t.Errorf("it still has troubles: %q", troubles)
		}
	})
}

func TestAPlainTableHasLoadedWhenItSaysSoOrIsSilentAfterARow(t *testing.T) {
	for name, opts := range map[string][]flow.Option{"CaughtUp": nil, "IdleAfter": {flow.IdleAfter(time.Second)}} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow()
			table := flow.Source(f, "table", func(ctx context.Context, e *flow.Emitter[event]) error {
				time.Sleep(time.Minute) // a slow query
				err := e.Emit(ctx, event{"a", 0, 1})
				if opts == nil {
					e.CaughtUp()
				}
				<-ctx.Done()
				return err
			}, opts...)
			out := lookUp(byKey(flow.FromSlice(f, "values", eventsAt("a", 0))), byKey(table))
			startJob(t, f)
			time.Sleep(time.Minute - 1)
			out.expect(t)
			time.Sleep(2 * time.Second)
			out.expect(t, "a has 1")
		})
	}
}

func TestADrainLooksNothingUpInHalfATable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, table := timeFlow(), newScript[event]("0")
		values := newTap(f, "values")
		out := lookUp(byKey(values.Stream), byKey(flow.FromLog(f, "table", table.open)))
		job := startJob(t, f)
		table.send("0", 1, event{"b", 0, 1})
		values.send("a", 0)
		drainJob(t, job)
		out.expect(t)
		values.acks.expect(t, "0 message dropped")
	})
}

func TestSettingsFromALogAreAllReadBeforeTheFirstValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, settings := timeFlow(), newScript[int]("0")
		out := recordValues(flow.Broadcast(byKey(flow.FromSlice(f, "values", eventsAt("a", 0))), flow.FromLog(f, "limits", settings.open), "check",
			func(_ event, limit int) int { return limit }))
		startJob(t, f)
		settings.send("0", 1, 10)
		settings.send("0", 0, 20)
		out.expect(t, "20")
	})
}

func TestRowsAreNeverLateWhileTheTableLoads(t *testing.T) {
	f := timeFlow()
	snapshot := []event{{"a", 500, 1}, {"b", 10, 2}, {"c", 20, deleted}, {"c", 10, 3}}
	out := lookUp(byEventTime(flow.FromSlice(f, "values", []event{{"b", 100, 0}, {"c", 100, 0}}), 0), byEventTime(flow.FromSlice(f, "table", snapshot), 0))
	runToEnd(t, f)
	if got := fmt.Sprint(out.take()); got != "[b has 2 c has no row]" {
		t.Errorf("got %s", got)
	}
}

func TestAValueIsNeverLateForATableThatHasNoEventTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		values := newTap(f, "values")
		out := lookUp(byEventTime(values.Stream, 0), byKey(flow.FromSlice(f, "table", []event{{"a", 0, 1}})))
		startJob(t, f)
		values.send("a", 600, 300)
		out.expect(t, "a has 1", "a has 1")
	})
}

func TestALateRowDoesNotBringADeletedOneBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow(flow.Durable())
		values, rows := flowtest.NewInput(f, "values", event.time), flowtest.NewInput(f, "rows", event.time)
		out := lookUp(byKey(values.Stream), byKey(rows.Stream))
		job := flowtest.Start(t, f)
		advance := func(second int64) {
			rows.Watermark(time.Unix(second, 0))
			values.Watermark(time.Unix(second, 0))
		}
		rows.Send(event{"a", 20, deleted})
		advance(1e6)
		job.Checkpoint()
		job.Crash()
		rows.Send(event{"a", 10, 1}, event{"b", 10, 2})
		values.Send(event{Key: "a", Second: 2e6}, event{Key: "b", Second: 2e6})
		advance(3e6)
		out.expect(t, "a has no row", "b has 2")
	})
}

func TestOldVersionsOfARowDoNotPileUp(t *testing.T) {
	for _, timed := range []bool{false, true} {
		inVirtualTime(t, fmt.Sprint("timed ", timed), func(t *testing.T) {
			f, table := timeFlow(flow.Durable()), newScript[event]("0")
			values, rows := newTap(f, "values"), flow.FromLog(f, "table", table.open)
			if timed {
				rows = flow.EventTime(rows, event.time, 0)
			}
			out := lookUp(byEventTime(values.Stream, 0), byKey(rows))
			job := flowtest.Start(t, f)
			values.send("a", 1e6)
			versions := make([]event, 5000)
			for i := range versions {
				versions[i] = event{"a", i, i}
			}
			table.send("0", 1, versions...)
			job.Checkpoint()
			if records := job.Report().Checkpoint.Records; records > 10 {
				t.Errorf("while the table loads, the checkpoint has %d records", records)
			}
			out.expect(t)
		})
	}
}

func TestARowHasALimitOfVersionsThatWait(t *testing.T) {
	f := timeFlow()
	updates := flow.FromSeq(f, "table", func(yield func(event) bool) {
		for i := 0; yield(event{"a", i, i}); i++ { //nolint:revive // yielding is the work
		}
	})
	lookUp(byEventTime(newTap(f, "values").Stream, 0), byEventTime(updates, 0))
	_, err := runIn(t, t.TempDir(), f)
	errorSays(t, err, "1048576 versions", "IdleAfter")
}

func TestATableWhoseInputHadEndedLoadsAgain(t *testing.T) {
	for name, opts := range map[string][]flow.DurableOption{"flushing": nil, "KeepOpen": {flow.KeepOpen()}} {
		inVirtualTime(t, name, func(t *testing.T) {
			dir, values, table := t.TempDir(), fake.NewLog[event]().End(), fake.NewLog[event]().End()
			table.Pause = time.Second
			for id, key := range []string{"a", "b"} {
				f := timeFlow(flow.Durable(opts...))
				values.Append("0", event{Key: key})
				table.Append("0", event{key, 0, id})
				out := lookUp(byKey(flow.FromLog(f, "values", values.Open)), byKey(flow.FromLog(f, "table", table.Open)))
				mustRunIn(t, dir, f)
				out.expect(t, fmt.Sprint(key, " has ", id))
			}
		})
	}
}

func TestATableThatWasLoadedStaysSoAfterADrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, values, table := t.TempDir(), fake.NewLog[event](), newScript[event]("0")
		f := timeFlow(flow.Durable())
		out := lookUp(byKey(flow.FromLog(f, "values", values.Open)), byKey(flow.FromLog(f, "table", table.open)))
		whileRunningIn(t, dir, f, func() { table.send("0", 0, event{"a", 0, 1}) })
		whileRunningIn(t, dir, f, func() { values.Append("0", event{Key: "a"}) })
		out.expect(t, "a has 1")
	})
}
