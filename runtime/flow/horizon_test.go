package flow_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/flow"
)

// present is a second of 2026 at which a window of 100 s begins.
const present = 1_780_000_000

func sleepUntilSecond(second int64) { time.Sleep(time.Until(time.Unix(second, 0))) }

func recordCounts(in flow.Keyed[string, event]) *record {
	counts := flow.Window(in, "window", flow.Tumbling(100*time.Second), func(n int, _ event) int { return n + 1 })
	return recordAs(counts, "out", func(p flow.Pane[string, int]) string { return fmt.Sprint(p.Start.Unix()-present, ": ", p.Value) })
}

func TestAValueFromTheFutureMovesNoWatermark(t *testing.T) {
	values := eventsAt("a", present-200, present+3601, present-199, present-50)
	for name, source := range map[string]func(*flow.Flow) flow.Stream[event]{
		"a slice": func(f *flow.Flow) flow.Stream[event] { return flow.FromSlice(f, "in", values) },
		"a log": func(f *flow.Flow) flow.Stream[event] {
			return flow.FromLog(f, "in", fake.NewLog[event]().Append("0", values...).End().Open)
		},
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			sleepUntilSecond(present)
			f := timeFlow()
			out := recordCounts(byEventTime(source(f), 0))
			troubles := fmt.Sprint(runToEnd(t, f).Troubles)
			out.expect(t, "-200: 2", "-100: 1", "3600: 1")
			if !strings.Contains(troubles, `"in.time" has had values from the future: 1 so far`) {
				t.Errorf("its troubles are %s", troubles)
			}

			f = timeFlow()
			out = recordCounts(byEventTime(source(f), 0, flow.MaxAhead(2*time.Hour)))
			troubles = fmt.Sprint(runToEnd(t, f).Troubles)
			out.expect(t, "-200: 1", "3600: 1")
			if !strings.Contains(troubles, `"window" is dropping late values`) {
				t.Errorf("with a longer MaxAhead its troubles are %s", troubles)
			}
		})
	}
}

func TestARestoredWatermarkIsBroughtBackToTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, log, f := t.TempDir(), fake.NewLog[event](), timeFlow(flow.Durable())
		out := recordCounts(byEventTime(flow.FromLog(f, "in", log.Open), 0))
		whileRunningIn(t, dir, f, func() { log.Append("0", eventsAt("a", present+3e8)...) }) // believed, since the clock has not been set
		sleepUntilSecond(present)
		whileRunningIn(t, dir, f, func() {
			sleepUntilSecond(present + 4000)
			log.Append("0", eventsAt("a", present+3700, present+3800)...)
		})
		out.expect(t, "3700: 1")
	})
}

func TestAClockThatWasFastDoesNotHoldUpTheNextRun(t *testing.T) {
	dir := t.TempDir()
	run := func(second int64, want ...string) {
		synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000 again
			sleepUntilSecond(second)
			log, f := fake.NewLog[event](), timeFlow(flow.Durable())
			out := recordCounts(byKey(flow.FromLog(f, "in", log.Open)))
			whileRunningIn(t, dir, f, func() {
				log.Append(fmt.Sprint(second), event{Key: "a"})
				time.Sleep(101 * time.Second)
			})
			out.expect(t, want...)
		})
	}
	run(present+86400, "86400: 1")
	run(present, "0: 1")
}
