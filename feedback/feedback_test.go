package feedback_test

import (
	"flag"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestModeNames(t *testing.T) {
	for name, want := range map[string]feedback.Mode{"queueing": 0, "service": feedback.Service, "none": feedback.None} {
		if got, err := feedback.ParseMode(name); err != nil || got != want || got.String() != name {
			t.Errorf("ParseMode(%q) = %v, %v", name, got, err)
		}
	}
	if _, err := feedback.ParseMode("all"); err == nil {
		t.Error("ParseMode accepted an unknown name")
	}
	if got := feedback.Mode(7).String(); got != "Mode(7)" {
		t.Errorf("String() = %q", got)
	}
}

func TestDiamondKeepsItsSlowerSide(t *testing.T) {
	sink, quick, slow := feedback.Stage{Server: "sink"}, feedback.Stage{Service: 2 * ms}, feedback.Stage{Link: 3 * ms}
	below := feedback.AtSink("store", qos.Linear(1)).Through(sink)
	other := feedback.AtSink("page", qos.Linear(2)).Through(sink)
	for _, joined := range []feedback.Report{
		feedback.Join(below.Through(quick), other, below.Through(slow)),
		feedback.Join(below.Through(slow), other, below.Through(quick)),
	} {
		if len(joined.Paths) != 2 || joined.Paths[1].Sink != "page" || !slices.Equal(joined.Paths[0].Stages, []feedback.Stage{slow, sink}) {
			t.Errorf("joined %+v", joined)
		}
	}
	if !slices.Equal(below.Paths[0].Stages, []feedback.Stage{sink}) {
		t.Errorf("the report below was modified: %+v", below)
	}
}

// steady is an interval with perMs messages a millisecond, each of which waits twice its service.
func steady(elapsed time.Duration, perMs int64, service time.Duration) feedback.Sample {
	n := perMs * elapsed.Milliseconds()
	total := time.Duration(n) * service
	return feedback.Sample{Elapsed: elapsed, Arrived: n, Served: n, Service: total, Wait: 2 * total}
}

func TestSteadyLoadIsExactAtAnyIntervals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e feedback.Estimator
		service := time.Duration(rapid.IntRange(1, 1e6).Draw(t, "service"))
		for _, length := range rapid.SliceOfN(rapid.IntRange(1, 1e8), 1, 30).Draw(t, "intervals") {
			e.Observe(steady(time.Duration(length)*ms, 3, service))
			e.Observe(feedback.Sample{})
			if e.Service() != service || e.Wait() != 2*service || math.Abs(e.Rate()-3000) > 1e-6 {
				t.Fatalf("service %v, wait %v, rate %v", e.Service(), e.Wait(), e.Rate())
			}
		}
	})
}

func TestFollowsAChangeAlikeAtAnyInterval(t *testing.T) {
	for _, interval := range []time.Duration{ms, 100 * ms, 4500 * ms} {
		var rate, service feedback.Estimator
		rate.Observe(steady(time.Hour, 1, ms))
		service.Observe(steady(time.Hour, 1, ms))
		for range 4500 * ms / interval {
			rate.Observe(steady(interval, 2, ms))
			service.Observe(steady(interval, 1, 2*ms))
		}
		if math.Abs(rate.Rate()-1950) > 1 || (service.Service()-1950*time.Microsecond).Abs() > time.Microsecond {
			t.Errorf("every %v: rate %v and service %v, want 95%% of the way", interval, rate.Rate(), service.Service())
		}
	}
}

func TestSilence(t *testing.T) {
	var e feedback.Estimator
	e.Observe(feedback.Sample{Arrived: 2, Served: 2, Service: 6 * ms})
	if e.Service() != 3*ms || e.Rate() != 0 {
		t.Errorf("before any time has passed: service %v, rate %v", e.Service(), e.Rate())
	}
	e.Observe(feedback.Sample{Elapsed: math.MaxInt64})
	if e.Service() != 3*ms || e.Rate() != 0 {
		t.Errorf("after a silence: service %v, rate %v", e.Service(), e.Rate())
	}
	e.Observe(steady(ms, 1, 7*ms))
	if e.Service() != 7*ms {
		t.Errorf("the first message after a silence: service %v", e.Service())
	}
}
