package burstcontrol

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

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
