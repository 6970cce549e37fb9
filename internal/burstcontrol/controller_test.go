package burstcontrol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
)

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
