package burst

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"
)

func poisson(random *rand.Rand, mean float64) float64 {
	if mean <= 0 {
		return 0
	}
	return distuv.Poisson{Lambda: mean, Src: random}.Rand()
}

func trained(t testing.TB, config Config, slots int, rate func(slot int) float64) *Forecaster {
	t.Helper()
	f, err := NewForecaster(config)
	if err != nil {
		t.Fatal(err)
	}
	for slot := range slots {
		f.Observe(rate(slot))
		f.Mine()
	}
	return f
}

func squareWave(slot int) float64 {
	if slot%60 < 40 {
		return 10
	}
	return 20
}

func TestForecastSaysWhenAsWellAsWhat(t *testing.T) {
	for name, config := range map[string]Config{
		"period given": {Period: time.Minute},
		"period found": {},
		"bare":         {Period: time.Minute, BarePattern: true},
	} {
		f := trained(t, config, 655, squareWave)
		for ahead := 1; ahead <= 60; ahead++ {
			if got, sure := f.Forecast(ahead); !sure || math.Abs(got-squareWave(654+ahead)) > 0.01 {
				t.Errorf("%s: %d ahead is %v (sure: %v), want %v", name, ahead, got, sure, squareWave(654+ahead))
			}
		}
	}
}

func TestForecastIsUnsureOfLessThanTwoPeriods(t *testing.T) {
	for slots, want := range map[int]bool{0: false, 119: false, 120: true} {
		if _, sure := trained(t, Config{Period: time.Minute}, slots, squareWave).Forecast(1); sure != want {
			t.Errorf("after %d slots sure is %v", slots, sure)
		}
	}
}

func TestPatternsIgnoreOddWindows(t *testing.T) {
	f := trained(t, Config{Period: time.Minute}, 600, func(slot int) float64 {
		if slot/60 == 3 || slot/60 == 8 {
			return 500
		}
		return squareWave(slot)
	})
	patterns := f.Patterns()
	if len(patterns) != 5 {
		t.Fatalf("got %v, want five patterns", patterns)
	}
	if got, want := fmt.Sprint(patterns[3]), "{37 [10 10 10 10 20 20 20 20 20 20 20 20] 8 10}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPeriodIsFoundInNoise(t *testing.T) {
	for _, period := range []int{0, 7, 37, 100} {
		random := rand.New(rand.NewPCG(1, uint64(period)))
		f := trained(t, Config{}, 1500, func(slot int) float64 {
			if period > 0 && slot%period < period/3 {
				return poisson(random, 60)
			}
			return poisson(random, 30)
		})
		if got := int(f.Period() / time.Second); got != period {
			t.Errorf("found a period of %d, want %d", got, period)
		}
	}
}

func TestCalendarPeriodsAreFoundBeforeTheyComeThrice(t *testing.T) {
	const slots = 24 // in a day
	random := rand.New(rand.NewPCG(5, 6))
	rate := func(s int) float64 {
		return poisson(random, (2+math.Sin(2*math.Pi*float64(s)/slots))*float64(300-s/slots%7/5*200))
	}
	for days, want := range map[int]time.Duration{2: day, 15: week} {
		if got := trained(t, Config{Slot: time.Hour, Horizon: 6 * time.Hour}, days*slots, rate).Period(); got != want {
			t.Errorf("after %d days the period is %v, want %v", days, got, want)
		}
	}
}

// No one naive forecast suits all of these, and the forecaster must come close
// to the best for each, or beat it.
func TestForecastSuitsOtherKindsOfSeries(t *testing.T) {
	const day, days, ahead = 48, 42, 6
	random := rand.New(rand.NewPCG(3, 4))
	wave := func(slot int) float64 { return 2 + math.Sin(2*math.Pi*float64(slot)/day) }
	walk, drift := 1000.0, 0.0
	kinds := []struct {
		name string
		rate func(slot int) float64
		most float64 // of the best naive error
	}{
		{"noise", func(int) float64 { return poisson(random, 20) }, 1},
		{"random walk", func(int) float64 { walk += 5 * random.NormFloat64(); return walk }, 1.03},
		{"growth", func(s int) float64 { return poisson(random, wave(s)*float64(100+s/4)) }, 0.85},
		{"wandering level", func(s int) float64 {
			drift = 0.98*drift + 0.05*random.NormFloat64()
			return poisson(random, 200*wave(s)*math.Exp(drift))
		}, 0.7},
		{"quiet weekends", func(s int) float64 { return poisson(random, wave(s)*float64(100-s/day%7/5*70)) }, 0.9},
	}
	for _, kind := range kinds {
		f := trained(t, Config{Slot: 30 * time.Minute, Horizon: ahead * 30 * time.Minute}, 0, nil)
		past := series{capacity: HistorySlots}
		for slot := range day * days {
			past.add(kind.rate(slot))
		}
		var ours float64
		var naive [4]float64
		for slot := range day*days - ahead {
			f.Observe(past.at(slot))
			f.Mine()
			if target := slot + ahead; target >= day*days/2 {
				got, _ := f.Forecast(ahead)
				ours += math.Abs(got - past.at(target))
				usual := median(past.samePosition(nil, target-day, day))
				for i, guess := range []float64{past.at(slot), past.at(target - day), past.at(target - 7*day), usual} {
					naive[i] += math.Abs(guess - past.at(target))
				}
			}
		}
		ratio := ours / min(naive[0], naive[1], naive[2], naive[3])
		t.Logf("%s: %.3f of the best naive error, period %v", kind.name, ratio, f.Period())
		if ratio > kind.most {
			t.Errorf("%s: want at most %v", kind.name, kind.most)
		}
	}
}

func TestForecastIsARateWhateverWasObserved(t *testing.T) {
	rate := rapid.OneOf(rapid.Float64Range(0, 1e15), rapid.SampledFrom([]float64{0, math.NaN(), -1, math.Inf(1), 5e-324}))
	rapid.Check(t, func(t *rapid.T) {
		f := newForecaster(Config{
			Slot:        time.Second,
			Period:      rapid.SampledFrom([]time.Duration{0, 2, 5, 13}).Draw(t, "period") * time.Second,
			Horizon:     time.Duration(rapid.IntRange(1, 9).Draw(t, "horizon")) * time.Second,
			BarePattern: rapid.Bool().Draw(t, "bare"),
		})
		for _, r := range rapid.SliceOfN(rate, 20, 60).Draw(t, "rates") {
			f.Observe(r)
			if rapid.Bool().Draw(t, "mine") {
				f.Mine()
			}
			if got, _ := f.Forecast(3); !(got >= 0) || math.IsInf(got, 0) {
				t.Fatalf("forecast %v", got)
			}
		}
	})
}

func TestHistoryIsBounded(t *testing.T) {
	f := trained(t, Config{Period: 4 * time.Second}, 1000, squareWave)
	if n := len(f.history.rates); n > 2*minedWindows*4 {
		t.Errorf("%d slots are kept", n)
	}
	if n := len(f.profile.parts[0].miner.(*overlapMiner).windows); n != minedWindows {
		t.Errorf("%d windows are kept, want %d", n, minedWindows)
	}
}

type silentMiner struct{ added *int }

func (m silentMiner) Add(Sequence)          { *m.added++ }
func (m silentMiner) Maximal(int) []Pattern { return nil }

func TestMinerCanBeReplaced(t *testing.T) {
	added := 0
	f := trained(t, Config{Period: time.Minute, NewMiner: func(int) Miner { return silentMiner{&added} }}, 180, squareWave)
	if added != 15 || len(f.Patterns()) != 0 {
		t.Errorf("%d windows were added, and the patterns are %v", added, f.Patterns())
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	for want, config := range map[string]Config{
		"not a mode":        {Mode: 7},
		"the slot is -1s":   {Slot: -time.Second},
		"the horizon is 1m": {Horizon: time.Millisecond},
		"whole number":      {Period: 2500 * time.Millisecond},
		"use a longer slot": {Period: 7 * 24 * time.Hour},
	} {
		if _, err := NewForecaster(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// BenchmarkMineYear mines after every slot, as a node does, and reports the
// memory that the forecaster then holds.
func BenchmarkMineYear(b *testing.B) {
	const day = 24 * 60
	for _, years := range []int{1, 2} {
		b.Run(fmt.Sprint(years), func(b *testing.B) {
			var f *Forecaster
			for b.Loop() {
				random := rand.New(rand.NewPCG(1, 2))
				f = trained(b, Config{Slot: time.Minute}, years*365*day, func(s int) float64 {
					return poisson(random, (2+math.Sin(2*math.Pi*float64(s)/day))*float64(100-s/day%7/5*70))
				})
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			b.ReportMetric(float64(stats.HeapAlloc)/1e6, "MB-held")
			b.ReportMetric(f.Period().Hours(), "period-hours")
		})
	}
}
