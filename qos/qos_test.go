package qos_test

import (
	"flag"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func near(got, want, tolerance float64) bool {
	return math.Abs(got-want) <= tolerance*math.Abs(want)+1e-12
}

func TestKnownValues(t *testing.T) {
	for _, c := range []struct {
		f                 qos.Func
		text              string
		delay             time.Duration
		cost, slope, drop float64
	}{
		{qos.Linear(4), "Linear(4)", 500 * ms, 2, 4, 2},
		{qos.Linear(4), "Linear(4)", -time.Second, 0, 4, 0},
		{qos.Constant(3), "Constant(3)", time.Hour, 3, 0, 3},
		{qos.Convex(2, 3), "Convex(2, 3)", 2 * time.Second, 16, 24, 16},
		{qos.Convex(1, 1.5), "Convex(1, 1.5)", 4 * time.Second, 8, 3, 8},
		{qos.Concave(2, 7, 1), "Concave(2, 7, 1)", time.Second, 3, 7 / (8 * math.Ln2), 3},
		{qos.Sigmoid(10, time.Second, 100*ms), "Sigmoid(10, 1s, 100ms)", time.Second, 5, 25, 10},
		{qos.Sigmoid(10, time.Hour, 1), "Sigmoid(10, 1h0m0s, 1ns)", 0, 0, 0, 10},
		{qos.Deadline(20*ms, 9), "Deadline(20ms, 9)", 20 * ms, 0, 0, 9},
		{qos.Deadline(20*ms, 9), "Deadline(20ms, 9)", 20*ms + 1, 9, 0, 9},
		{qos.Sum(qos.Linear(2), qos.Deadline(time.Hour, 5)), "Sum(Linear(2), Deadline(1h0m0s, 5))", time.Second, 2, 2, 7},
		{qos.Custom(time.Duration.Seconds), "Custom(func)", 3 * time.Second, 3, 1, 3},
		{qos.Custom(qos.Deadline(time.Second, 6).Cost), "Custom(func)", ms, 0, 0, 6},
	} {
		cost, slope, drop := c.f.Cost(c.delay), c.f.Slope(c.delay), c.f.DropCost(c.delay)
		if !near(cost, c.cost, 1e-9) || !near(slope, c.slope, 1e-9) || !near(drop, c.drop, 1e-9) {
			t.Errorf("%v at %v: cost %v, slope %v, drop %v; want %v, %v, %v", c.f, c.delay, cost, slope, drop, c.cost, c.slope, c.drop)
		}
		if err := c.f.Validate(); err != nil || c.f.String() != c.text {
			t.Errorf("%s: String %q, Validate %v", c.text, c.f, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	custom := func(fn func(seconds float64) float64) qos.Func {
		return qos.Custom(func(d time.Duration) float64 { return fn(d.Seconds()) })
	}
	for want, f := range map[string]qos.Func{
		"no cost function":           {},
		"Linear(-1)":                 qos.Linear(-1),
		"Linear(NaN)":                qos.Linear(math.NaN()),
		"Constant(+Inf)":             qos.Constant(math.Inf(1)),
		"the scale":                  qos.Convex(-1, 2),
		"the power":                  qos.Convex(1, 0.5),
		"overflows":                  qos.Convex(1, 500),
		"the base":                   qos.Concave(1, 1, 1),
		"the factor":                 qos.Concave(2, -1, 1),
		"the offset":                 qos.Concave(2, 1, 0),
		"the height":                 qos.Sigmoid(-1, ms, ms),
		"the midpoint":               qos.Sigmoid(1, -ms, ms),
		"the width":                  qos.Sigmoid(1, ms, 0),
		"the deadline":               qos.Deadline(-ms, 1),
		"the penalty":                qos.Deadline(ms, -1),
		"at least one part":          qos.Sum(),
		"part 2: qos.Linear(-2)":     qos.Sum(qos.Linear(1), qos.Linear(-2)),
		"nil":                        qos.Custom(nil),
		"decreases":                  custom(math.Sin),
		"delay of 0s is -Inf":        custom(math.Log),
		"panics at a delay of 0s: !": custom(func(float64) float64 { panic("!") }),
	} {
		if err := f.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Validate() = %v, want it to contain %q", err, want)
		}
		if _, hasKnee := f.Knee(); hasKnee || f.Cost(ms) != 0 || f.Slope(ms) != 0 || f.DropCost(ms) != 0 {
			t.Errorf("%v is not valid, and should cost nothing", f)
		}
	}
}

func TestCustomThatFailsLater(t *testing.T) {
	var fail func() float64
	f := qos.Custom(func(d time.Duration) float64 {
		if fail != nil {
			return fail()
		}
		return d.Seconds()
	})
	for _, fail = range []func() float64{math.NaN, func() float64 { panic("late") }} {
		if cost := f.Cost(time.Second); cost > 1 || !near(cost, 1, 0.05) {
			t.Errorf("Cost(1s) = %v, want just under 1", cost)
		}
		if slope := f.Slope(math.MaxInt64); !(slope >= 0) {
			t.Errorf("Slope = %v", slope)
		}
	}
}

func TestKnees(t *testing.T) {
	const none = -1
	overdue := func(power float64) qos.Func {
		return qos.Custom(func(d time.Duration) float64 { return math.Pow(max(d-50*ms, 0).Seconds(), power) })
	}
	for name, c := range map[string]struct {
		f    qos.Func
		knee time.Duration
	}{
		"earliest of a sum": {qos.Sum(qos.Linear(1), qos.Deadline(90*ms, 9), qos.Sigmoid(1, 30*ms, ms)), 30 * ms},
		"sum without one":   {qos.Sum(qos.Linear(1), qos.Convex(1, 2)), none},
		"step on a line":    {qos.Custom(qos.Sum(qos.Linear(10), qos.Deadline(70*ms, 5)).Cost), 70 * ms},
		"step on a square":  {qos.Custom(qos.Sum(qos.Convex(10, 2), qos.Deadline(70*ms, 5)).Cost), 70 * ms},
		"gentle sigmoid":    {qos.Custom(qos.Sigmoid(100, 1650*ms, 550*ms).Cost), 1650 * ms},
		"free, then linear": {overdue(1), 50 * ms},
		"free, then square": {overdue(2), 50 * ms},
		"constant":          {qos.Custom(qos.Constant(4).Cost), none},
		"line with offset":  {qos.Custom(qos.Sum(qos.Linear(0.001), qos.Constant(1e6)).Cost), none},
		"cube with offset":  {qos.Custom(qos.Sum(qos.Convex(1, 3), qos.Constant(100)).Cost), none},
		"square root":       {qos.Custom(func(d time.Duration) float64 { return math.Sqrt(d.Seconds()) }), none},
		"whole ms":          {qos.Custom(func(d time.Duration) float64 { return float64(d.Milliseconds()) }), none},
		"whole ms, squared": {qos.Custom(func(d time.Duration) float64 { return math.Pow(float64(d.Milliseconds()), 2) }), none},
	} {
		knee, ok := c.f.Knee()
		if ok != (c.knee != none) || ok && !near(float64(knee), float64(c.knee), 0.002) {
			t.Errorf("%s: Knee() = %v, %v; want %v", name, knee, ok, c.knee)
		}
	}
}

func drawFunc(t *rapid.T) qos.Func {
	scale := rapid.Float64Range(0.001, 1e5).Draw(t, "scale")
	knee := time.Duration(rapid.Int64Range(int64(ms), int64(time.Minute)).Draw(t, "knee"))
	return rapid.SampledFrom([]qos.Func{
		qos.Linear(scale),
		qos.Convex(scale, rapid.Float64Range(1, 4).Draw(t, "power")),
		qos.Concave(2, scale, 1),
		qos.Sigmoid(scale, knee, knee/time.Duration(rapid.IntRange(3, 50).Draw(t, "sharpness"))),
		qos.Deadline(knee, scale),
	}).Draw(t, "shape")
}

func TestSlopeIsTheDerivative(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := qos.Sum(drawFunc(t), drawFunc(t))
		delay := time.Duration(rapid.Int64Range(int64(ms), int64(time.Minute)).Draw(t, "delay"))
		step := delay / 10000
		rise := f.Cost(delay+step) - f.Cost(delay-step)
		if rise < 0 {
			t.Fatalf("%v decreases at %v", f, delay)
		}
		want := f.Slope(delay) * 2 * step.Seconds()
		if !strings.Contains(f.String(), "Deadline") && math.Abs(rise-want) > 1e-3*want+1e-12*f.Cost(delay) {
			t.Fatalf("%v rises by %v around %v, but its slope gives %v", f, rise, delay, want)
		}
	})
}

func TestCustomRecoversTheClosedForms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFunc(t)
		custom := qos.Custom(f.Cost)
		if err := custom.Validate(); err != nil {
			t.Fatal(err)
		}
		want, wantOK := f.Knee()
		if got, ok := custom.Knee(); ok != wantOK || !near(float64(got), float64(want), 0.002) {
			t.Fatalf("%v: found knee %v, %v", f, got, ok)
		}
		if got := custom.DropCost(ms); !near(got, f.DropCost(ms), 1e-9) {
			t.Fatalf("%v: drop cost %v, want %v", f, got, f.DropCost(ms))
		}
	})
}

func BenchmarkCost(b *testing.B) {
	for _, f := range []qos.Func{
		qos.Linear(1), qos.Deadline(ms, 1), qos.Convex(1, 2), qos.Concave(2, 1, 1),
		qos.Sigmoid(1, ms, ms), qos.Custom(time.Duration.Seconds),
	} {
		name, _, _ := strings.Cut(f.String(), "(")
		b.Run(name, func(b *testing.B) {
			for delay := time.Duration(0); b.Loop(); delay++ {
				f.Cost(delay)
			}
		})
	}
}
