package burstcontrol

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/burst"
)

func TestALastingRiseBecomesOrdinary(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	b.repeat(100, light("risen", 10))
	expect(t, b.step(light("risen", 50)), burst.RideOut, "load on cpu peaks at 50%")
	b.repeat(300, light("risen", 50))
	if tr := b.trackers["risen"]; tr.surging || math.Abs(tr.expected-50) > 5 {
		t.Errorf("surging is %v, and the forecast is %v", tr.surging, tr.expected)
	}
}

type countingMiner struct{ added *int }

func (m countingMiner) Add(burst.Sequence)          { *m.added++ }
func (m countingMiner) Maximal(int) []burst.Pattern { return nil }

func TestNothingIsMinedDuringABurst(t *testing.T) {
	added := 0
	b := newBench(t, burst.Config{Period: 12 * time.Second, NewMiner: func(int) burst.Miner { return countingMiner{&added} }}, "fifo")
	b.repeat(36, light("f", 10))
	for range 36 {
		b.step(light("f", 50))
	}
	during := added
	b.step(light("f", 10))
	if during != 3 || added != 6 {
		t.Errorf("%d windows were mined by the burst's end and %d after it, want 3 and 6", during, added)
	}
}

func TestALimitDoesNotTeachTheHistory(t *testing.T) {
	slot := func(held bool, offered int, bornAgo map[int]int) Flow {
		f := light("f", offered)
		f.Held, f.BornAgo = held, bornAgo
		return f
	}
	for want, slots := range map[string][]Flow{
		// Thirty messages are born in slot 1, and get through ten at a time.
		"[{f 0 4} {f 1 30} {f 2 4} {f 3 4} {f 4 4} {f 5 4}]": {
			slot(false, 4, map[int]int{0: 4}), slot(true, 10, map[int]int{0: 10}), slot(true, 10, map[int]int{1: 10}),
			slot(true, 12, map[int]int{2: 10, 1: 2}), slot(false, 10, map[int]int{2: 2, 1: 4, 0: 4}), slot(false, 4, nil),
		},
		"[{f 0 4} {f 4 5}]": {slot(false, 4, nil), slot(true, 10, nil), slot(true, 10, nil), slot(false, 9, nil), slot(false, 5, nil)},
		// Birth times from long ago say nothing of these slots.
		"[{f 0 7}]": {slot(false, 7, map[int]int{900: 7}), slot(true, 10, map[int]int{800: 10}), slot(true, 10, map[int]int{700: 10})},
	} {
		b := newBench(t, burst.Config{}, "fifo")
		for _, f := range slots {
			b.step(f)
		}
		if got := fmt.Sprint(b.records); got != want {
			t.Errorf("recorded %s, want %s", got, want)
		}
	}
}

func TestRestoredHistoryKeepsItsPlaceInThePeriod(t *testing.T) {
	for _, config := range []burst.Config{{Period: time.Minute}, {}} {
		for _, downtime := range []int{0, 3600, 90 * 86400, -600} {
			before := newBench(t, config, "fifo")
			before.learnWave(640)
			b := newBench(t, config, "fifo")
			for _, r := range before.records {
				b.Restore(r)
			}
			b.now = 653 + downtime
			b.step() // a node's first slot has no flows
			expect(t, b.step(light("steady", 60), waiting(light("bursty", 60), 20)), burst.RideOut, "peaks at 1.2 s")
		}
	}
}

func TestOnlyFlowsThatRanToTheEndOfTheLastRunAreAllKept(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	const each = 2 * maxAbsent
	for i := range each {
		b.Restore(Record{Flow: fmt.Sprint("long gone ", i), Slot: 0, Messages: 1})
		b.Restore(Record{Flow: fmt.Sprint("drained ", i), Slot: int64(1000 + i%2), Messages: 1})
	}
	b.now = 5000
	b.step()
	drained := 0
	for name := range b.trackers {
		if strings.HasPrefix(name, "drained") {
			drained++
		}
	}
	if drained != each || len(b.trackers) != each+maxAbsent {
		t.Errorf("%d flows are remembered, of which %d ran to the end", len(b.trackers), drained)
	}
}

func TestStoppedFlowsAreForgottenInTheEnd(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	for i := range 2 * maxAbsent {
		b.step(light(fmt.Sprint(i), 1))
	}
	if len(b.trackers) != maxAbsent+1 {
		t.Errorf("%d flows are remembered", len(b.trackers))
	}
}
