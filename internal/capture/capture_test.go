package capture

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

func TestCostsAndNamesAreReadBackAsTheyWere(t *testing.T) {
	const ms = time.Millisecond
	for _, cost := range []qos.Func{
		qos.Linear(1e-9), qos.Constant(3), qos.Convex(2, 1.5), qos.Deadline(1500*time.Microsecond, 1e12), qos.Sigmoid(5, 20*ms, 2*ms), qos.SLO(0.999, 50*ms),
		qos.Sum(qos.Linear(2), qos.Sum(qos.Deadline(10*ms, 4), qos.Constant(1))),
		qos.Custom(func(d time.Duration) float64 { return math.Sqrt(d.Seconds()) }),
	} {
		name := names{}.of("a: [b\n#\"\xff")
		s, err := scenario.Parse("it", []byte("flows: [{name: "+name+", every: 1s, cost: "+costText(cost)+", stages: [{server: a, service: 1ms}]}]"))
		if err != nil {
			t.Fatalf("%v: %v", cost, err)
		}
		for _, delay := range []time.Duration{ms, 15 * ms, 70 * ms, time.Second} {
			if got, want := s.Flows[0].Cost.Cost(delay), cost.Cost(delay); math.Abs(got-want) > 0.02*want {
				t.Errorf("%v costs %v at %v, and %v when read back", cost, want, delay, got)
			}
		}
	}
}

func TestArrivalsKeepTheirPattern(t *testing.T) {
	const length = 20 * time.Second
	chance := rand.New(rand.NewPCG(1, 1))
	record := func(count int, gap func(at time.Duration) float64) (tape stats.Tape) {
		for at := time.Duration(0); at < length; at += time.Duration(gap(at) * float64(time.Millisecond)) {
			for range count {
				tape.Births = append(tape.Births, stats.Births{At: at, Count: 1})
			}
		}
		return tape
	}
	if a := fit(record(1, func(time.Duration) float64 { return 5 * chance.ExpFloat64() }), length); a.Regular || a.Batch != 1 || a.Phases != nil {
		t.Errorf("random and even: %+v", a)
	}
	if a := fit(record(7, func(time.Duration) float64 { return 50 }), length); !a.Regular || a.Batch != 7 || a.Phases != nil {
		t.Errorf("regular batches of 7: %+v", a)
	}
	a := fit(record(1, func(at time.Duration) float64 {
		if at/time.Second == 8 {
			return chance.ExpFloat64()
		}
		return 10 * chance.ExpFloat64()
	}), length)
	if len(a.Phases) != 3 || (a.Phases[1].For-time.Second).Abs() > 100*time.Millisecond || math.Abs(a.Phases[1].Factor/a.Phases[0].Factor-10) > 1.5 {
		t.Errorf("one second at ten times the rate: %+v", a)
	}
}
