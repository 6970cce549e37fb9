package burstcontrol

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
)

var twoSeconds = qos.Deadline(2*time.Second, 1)

// oneStage is a slot of a flow that is offered n messages, and keeps up.
func oneStage(name string, cost qos.Func, n int, service time.Duration) Flow {
	return Flow{Name: name, Cost: cost, Offered: n, Stages: []Stage{
		{Out: n},
		{Inputs: []int{0}, Server: "cpu", In: n, Out: n, Busy: time.Duration(n) * service},
	}}
}

func light(name string, n int) Flow { return oneStage(name, twoSeconds, n, 10*time.Millisecond) }

// bench steps a controller through slots of a second.
type bench struct {
	t interface {
		Helper()
		Fatal(...any)
	}
	*Controller
	servers   []Server
	now       int
	records   []Record
	announced map[string]bool // the flows that the decisions so far say are limited
}

func newBench(t testing.TB, config burst.Config, policy string) *bench {
	c, err := NewController(config)
	if err != nil {
		t.Fatal(err)
	}
	return &bench{t: t, Controller: c, servers: []Server{{"cpu", 1, policy}}, announced: map[string]bool{}}
}

func (b *bench) step(flows ...Flow) Outcome {
	b.t.Helper()
	b.now++
	out, err := b.Step(Measurement{End: time.Unix(int64(b.now), 0), Servers: b.servers, Flows: flows})
	if err != nil {
		b.t.Fatal(err)
	}
	b.records = append(b.records, out.Records...)
	for _, d := range out.Decisions {
		for _, flow := range d.Flows {
			if d.Action == burst.Lift && !b.announced[flow] {
				b.t.Fatal("a limit is lifted that was never announced: ", d)
			}
			b.announced[flow] = d.Action == burst.Limit || d.Action != burst.Lift && b.announced[flow]
		}
	}
	for _, f := range out.Flows {
		if f.Limit > 0 != b.announced[f.Name] {
			b.t.Fatal("the decisions do not account for ", f)
		}
	}
	return out
}

func (b *bench) repeat(slots int, flows ...Flow) {
	b.t.Helper()
	for range slots {
		if out := b.step(flows...); len(out.Decisions) > 0 {
			b.t.Fatal("unexpected decision: ", out.Decisions)
		}
	}
}

func squareWave(slot int) int { return 10 + slot%60/40*10 }

// learnWave has a flow at 30 and then 60 a second, beside one at 10.
func (b *bench) learnWave(until int) {
	for b.now < until {
		b.repeat(1, light("steady", 3*squareWave(b.now)), light("bursty", 10))
	}
}

func expect(t *testing.T, out Outcome, action burst.Action, reason string) {
	t.Helper()
	if len(out.Decisions) != 1 || out.Decisions[0].Action != action || !strings.Contains(out.Decisions[0].Reason, reason) {
		t.Fatalf("got %+v, want %s: %s", out.Decisions, action, reason)
	}
}

func limitsOf(out Outcome) map[string]float64 {
	limits := map[string]float64{}
	for _, f := range out.Flows {
		if f.Limit > 0 {
			limits[f.Name] = f.Limit
		}
	}
	return limits
}

func expectLimits(t *testing.T, out Outcome, want string) {
	t.Helper()
	whole := map[string]float64{}
	for name, limit := range limitsOf(out) {
		whole[name] = math.Round(limit)
	}
	if got := fmt.Sprint(whole); got != "map["+want+"]" {
		t.Fatalf("the limits are %s, want %s", got, want)
	}
}

func waiting(f Flow, n int) Flow {
	f.Stages[1].Waiting = n
	return f
}

func late(f Flow) Flow {
	f.Late = 1
	return f
}

func TestTheSameBurstIsRiddenOutOnlyBeforeALull(t *testing.T) {
	b := newBench(t, burst.Config{Period: time.Minute}, "fifo")
	b.learnWave(654)
	out := b.step(light("steady", 60), waiting(light("bursty", 60), 20))
	expect(t, out, burst.RideOut, "no reaction: backlog on cpu peaks at 1.2 s of a 2 s deadline and clears in 1")
	expectLimits(t, out, "")

	b = newBench(t, burst.Config{Period: time.Minute}, "fifo")
	b.learnWave(640)
	out = b.step(light("steady", 60), waiting(light("bursty", 60), 25))
	expect(t, out, burst.Limit, "limit bursty to 30/s: backlog on cpu would break the 2 s deadline of steady within 9 s; "+
		"bursty is at 60/s against a forecast of 10/s")
}

func TestWorkOnSpareWorkersIsNoOverload(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	calls := func(n int) Flow {
		f := oneStage("calls", twoSeconds, n, 20*time.Millisecond)
		f.Stages[1].Replicas = 16
		return f
	}
	b.repeat(70, calls(250))
	out := b.step(late(calls(250)))
	expect(t, out, burst.RideOut, "peaks at 31%")
	expectLimits(t, out, "")

	flood := waiting(calls(800), 1200)
	flood.Offered, flood.Stages[0].Out = 2000, 2000
	expectLimits(t, b.step(flood), "calls:720")
}

func TestLiteralRuleReactsToAnySlotOverCapacity(t *testing.T) {
	b := newBench(t, burst.Config{Period: time.Minute, Literal: true}, "fifo")
	b.learnWave(654)
	expect(t, b.step(light("steady", 60), light("bursty", 60)), burst.Limit, "load on cpu would be 120% within 1 s")
}

func TestLiteralRuleTestsASlotsWorkAgainstTheDeadline(t *testing.T) {
	tight := func(n int) Flow {
		return oneStage("tight", qos.Deadline(300*time.Millisecond, 1), n, 10*time.Millisecond)
	}
	b := newBench(t, burst.Config{Literal: true}, "fifo")
	b.repeat(70, light("steady", 50), tight(5))
	expect(t, b.step(light("steady", 50), tight(40)), burst.RideOut, "would take tight 800 ms of its 300 ms deadline")
}

func TestLimitFollowsThePatternAndLifts(t *testing.T) {
	b := newBench(t, burst.Config{Period: time.Minute}, "fifo")
	b.learnWave(657)
	expectLimits(t, b.step(light("steady", 60), waiting(light("bursty", 120), 80)), "bursty:30")
	expectLimits(t, b.step(light("steady", 60), light("bursty", 120)), "bursty:37")
	expectLimits(t, b.step(light("steady", 60), light("bursty", 120)), "bursty:67") // the lull is next
	b.repeat(liftAfter-1, light("steady", 30), light("bursty", 10))
	out := b.step(light("steady", 30), light("bursty", 10))
	expect(t, out, burst.Lift, "there is room")
	expectLimits(t, out, "")
}

func TestReactKeepsItsLimitUntilTheNextBurst(t *testing.T) {
	b := newBench(t, burst.Config{Period: time.Minute, Mode: burst.React}, "fifo")
	b.learnWave(654)
	expect(t, b.step(light("steady", 60), light("bursty", 60)), burst.Limit, "limit bursty to 30/s")
	b.learnWave(730)
	expectLimits(t, b.step(light("steady", 30), light("bursty", 10)), "bursty:30")
	expectLimits(t, b.step(light("steady", 30), light("bursty", 90)), "bursty:60")
}

func TestWithoutHistoryOnlyAMissedDeadlineIsABurst(t *testing.T) {
	b := newBench(t, burst.Config{Period: time.Minute}, "fifo")
	b.repeat(5, light("steady", 30), light("bursty", 10))
	b.repeat(2, light("steady", 30), light("bursty", 200))
	out := b.step(late(light("steady", 30)), late(waiting(light("bursty", 200), 300)))
	expect(t, out, burst.Limit, "too little history of steady and bursty")
	expectLimits(t, out, "bursty:60")
}

func TestBurstingFlowsDivideTheRestByCostSaved(t *testing.T) {
	dear := func(n int) Flow { return oneStage("dear", qos.Deadline(2*time.Second, 10), n, 10*time.Millisecond) }
	b := newBench(t, burst.Config{}, "fifo")
	b.repeat(70, light("steady", 27), light("a", 5), light("b", 5), dear(5))
	expectLimits(t, b.step(light("steady", 27), light("a", 90), light("b", 200), dear(50)), "a:10 b:10")
}

func TestOnlyWorkThatRunsAheadCounts(t *testing.T) {
	bulk := waiting(oneStage("bulk", qos.Linear(1), 70, 10*time.Millisecond), 1024)
	bulk.Held = true
	for policy, want := range map[string]burst.Action{"lookahead": burst.RideOut, "edf": burst.RideOut, "sharing": burst.RideOut, "fifo": burst.Limit} {
		b := newBench(t, burst.Config{}, policy)
		b.repeat(70, light("alerts", 10), bulk)
		out := b.step(light("alerts", 45), bulk)
		expect(t, out, want, "alerts is at 45/s")
		if _, limited := limitsOf(out)["alerts"]; limited {
			t.Errorf("%s: the limits are %v", policy, limitsOf(out))
		}
	}
}

func TestAVictimWithAFullQueueIsNotLimited(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	victim := late(waiting(light("victim", 10), 300))
	victim.Held = true
	out := b.step(victim)
	expect(t, out, burst.RideOut, "a limit would not help")
	expectLimits(t, out, "")
}

func TestCheckFollowsSelectivityAcrossNodes(t *testing.T) {
	// Each message becomes three, which cross a link to a server that "far" shares.
	near := func(n int) Flow {
		return Flow{Name: "near", Cost: qos.Linear(1), Offered: n, Stages: []Stage{
			{Out: n},
			{Inputs: []int{0}, Server: "a/cpu", In: n, Out: 3 * n, Busy: time.Duration(n) * time.Millisecond},
			{Inputs: []int{1}, Server: "a>b", In: 3 * n, Out: 3 * n, Busy: time.Duration(3*n) * time.Millisecond, Delay: time.Second},
			{Inputs: []int{2}, Server: "cpu", In: 3 * n, Busy: time.Duration(3*n) * 10 * time.Millisecond},
		}}
	}
	b := newBench(t, burst.Config{}, "fifo")
	b.servers = append(b.servers, Server{"a/cpu", 1, "fifo"}, Server{"a>b", 1, "fifo"})
	b.repeat(70, near(2), light("far", 37))
	out := b.step(near(50), light("far", 37))
	expect(t, out, burst.Limit, "backlog on cpu would break the 2 s deadline of far")
	expectLimits(t, out, "near:20")
}

func TestLinkDelayLeavesLessRoomForBacklog(t *testing.T) {
	for delay, want := range map[time.Duration]burst.Action{0: burst.RideOut, 1500 * time.Millisecond: burst.Limit} {
		linked := func(n int) Flow {
			f := light("linked", n)
			f.Stages = append(f.Stages, Stage{Inputs: []int{1}, In: n, Out: n, Delay: delay})
			return f
		}
		b := newBench(t, burst.Config{}, "fifo")
		b.repeat(70, linked(10))
		expect(t, b.step(linked(105)), want, "backlog on cpu")
	}
}

func TestAStageCannotUseMoreWorkersThanReplicas(t *testing.T) {
	single := func(n int) Flow {
		f := light("single", n)
		f.Stages[1].Replicas = 1
		return f
	}
	b := newBench(t, burst.Config{}, "lookahead")
	b.servers[0].Workers = 8
	b.repeat(70, single(10))
	expectLimits(t, b.step(single(200)), "single:97")
}

func TestLimitFitsWhatAServerReallyGetsDone(t *testing.T) {
	b := newBench(t, burst.Config{}, "fifo")
	b.repeat(70, light("f", 10))
	// With a long queue throughout, it still does only 0.6 s of work a second.
	f := waiting(light("f", 60), 300)
	f.Offered = 200
	expectLimits(t, b.step(f), "f:90")
	for range 20 {
		b.step(f)
	}
	expectLimits(t, b.step(f), "f:54")
}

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

func TestMalformedMeasurementIsRefused(t *testing.T) {
	cpu := []Server{{"cpu", 1, ""}}
	for want, m := range map[string]Measurement{
		"was not measured": {Flows: []Flow{light("f", 1)}},
		"no workers":       {Servers: []Server{{Name: "cpu"}}},
		"is repeated":      {Servers: cpu, Flows: []Flow{light("f", 1), light("f", 1)}},
		"after its inputs": {Flows: []Flow{{Stages: []Stage{{Inputs: []int{0}}}}}},
		"negative":         {Servers: cpu, Flows: []Flow{waiting(light("f", 1), -1)}},
	} {
		if _, err := newBench(t, burst.Config{}, "").Step(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamesCannotActOnATerminal(t *testing.T) {
	if got, want := list([]string{"a", "\x1b[2J", "b, c"}), `a, "\x1b[2J" and "b, c"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEveryLimitAndLiftIsAnnounced(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t, burst.Config{Mode: rapid.SampledFrom([]burst.Mode{burst.React, burst.Predict}).Draw(rt, "mode")}, "fifo")
		b.t = rt
		for range 40 {
			var flows []Flow
			for _, name := range []string{"a", "b", "c"} {
				f := light(name, rapid.SampledFrom([]int{5, 5, 30, 200}).Draw(rt, "offered"))
				f.Late = rapid.IntRange(0, 1).Draw(rt, "late")
				flows = append(flows, f)
			}
			b.step(flows...)
		}
	})
}

func TestLimitedRatesFitEveryServer(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t, burst.Config{}, "fifo")
		b.t, b.servers = rt, append(b.servers, Server{"db", 2, "fifo"})
		flows := make([]Flow, rapid.IntRange(1, 6).Draw(rt, "flows"))
		for i := range flows {
			n := rapid.IntRange(1, 400).Draw(rt, "offered")
			cost := qos.Deadline(time.Second, rapid.Float64Range(1, 9).Draw(rt, "penalty"))
			flows[i] = Flow{Name: fmt.Sprint(i), Cost: cost, Offered: n, Late: 1, Stages: []Stage{{Out: n}}}
			for j := range rapid.IntRange(1, 3).Draw(rt, "stages") {
				flows[i].Stages = append(flows[i].Stages, Stage{
					Inputs: []int{j}, Server: rapid.SampledFrom(b.servers).Draw(rt, "server").Name,
					In: n, Out: n, Busy: time.Duration(n*rapid.IntRange(1, 20).Draw(rt, "service")) * time.Millisecond,
				})
			}
		}
		limits := limitsOf(b.step(flows...))
		load := map[string]float64{}
		for _, f := range flows {
			passed := 1.0
			if limit, ok := limits[f.Name]; ok {
				passed = limit / float64(f.Offered)
			}
			for _, s := range f.Stages {
				load[s.Server] += passed * s.Busy.Seconds()
			}
		}
		for _, s := range b.servers {
			if load[s.Name] > (clearedFill+leastFill+1e-6)*float64(s.Workers) {
				rt.Fatalf("the load on %s is %v under %v", s.Name, load[s.Name], limits)
			}
		}
		// Nothing is wasted: a flow is limited only by a server that is full.
		for _, f := range flows {
			if _, limited := limits[f.Name]; limited && !slices.ContainsFunc(b.servers, func(s Server) bool {
				return load[s.Name] > (clearedFill-1e-6)*float64(s.Workers) &&
					slices.ContainsFunc(f.Stages, func(stage Stage) bool { return stage.Server == s.Name })
			}) {
				rt.Fatalf("%s is limited at loads %v", f.Name, load)
			}
		}
	})
}

// BenchmarkDecision times the two halves of a reaction, on flows of four
// stages of which one bursts.
func BenchmarkDecision(b *testing.B) {
	for _, count := range []int{4, 64} {
		bench := newBench(b, burst.Config{Period: time.Minute}, "fifo")
		flows := make([]Flow, count)
		for bench.now < 655 {
			for i := range flows {
				n := squareWave(bench.now)
				if i == 0 && bench.now == 654 {
					n = 60
				}
				flows[i] = Flow{Name: fmt.Sprint(i), Cost: twoSeconds, Offered: n, Stages: []Stage{{Out: n}}}
				for j := range 4 {
					busy := time.Duration(n) * 10 * time.Millisecond / time.Duration(count)
					flows[i].Stages = append(flows[i].Stages, Stage{Inputs: []int{j}, Server: "cpu", In: n, Out: n, Busy: busy})
				}
			}
			bench.step(flows...)
		}
		servers, _ := serversOf(Measurement{Servers: bench.servers})
		var models []*flowModel
		for i := range flows {
			models = append(models, newFlowModel(bench.trackers[flows[i].Name], &flows[i], servers))
		}
		g := groupsOf(bench.config, models)[0]
		b.Run(fmt.Sprintf("decide/%d", count), func(b *testing.B) {
			for b.Loop() {
				g.project()
				if v := g.check(); !v.holds {
					b.Fatal(v.reason)
				}
			}
		})
		b.Run(fmt.Sprintf("allocate/%d", count), func(b *testing.B) {
			g.project()
			for b.Loop() {
				g.allocate().impose((*claim).cut)
			}
		})
	}
}
