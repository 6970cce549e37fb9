package main

import (
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/cmd/actord/internal/ratefile"
)

func backtestSixAhead(t *testing.T, series ratefile.Series) *backtest {
	t.Helper()
	b, err := runBacktest(t.Context(), burst.Config{Slot: series.Slot, Horizon: 6 * series.Slot}, series, 0, func(float64) {})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestForecastBeatsNaiveOnRealSeries(t *testing.T) {
	known := map[string]float64{"nyc_taxi.csv": 1753, "Twitter_volume_AAPL.csv": 61.8, "Twitter_volume_AMZN.csv": 14.0}
	meanGain := 0.0
	for name, want := range known {
		series, err := readRates("../../../shared/data/rates/"+name, ratefile.Options{})
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("the real series are not in ../shared")
		} else if err != nil {
			t.Fatal(err)
		}
		b := backtestSixAhead(t, series)
		naive := math.Inf(1)
		for _, n := range b.Naive {
			naive = min(naive, n.MAE)
		}
		if math.Abs(naive/want-1) > 0.01 || b.mae >= naive {
			t.Errorf("%s: the error is %v and the best naive one %v, which should be %v", name, b.mae, naive, want)
		}
		meanGain += (1 - b.mae/naive) / float64(len(known))
	}
	if meanGain < 0.12 {
		t.Errorf("the mean gain is %.3f, want 0.12 or more", meanGain)
	}
}

func TestForecastsUseOnlyEarlierRates(t *testing.T) {
	const changed = 500
	random := rand.New(rand.NewPCG(1, 2))
	series := ratefile.Series{Slot: time.Hour}
	for slot := range 600 {
		series.Rates = append(series.Rates, float64(slot%24*5+random.IntN(30)))
	}
	before := backtestSixAhead(t, series).made
	for slot := changed; slot < len(series.Rates); slot++ {
		series.Rates[slot] *= 3
	}
	after := backtestSixAhead(t, series).made
	if !slices.Equal(before[300:changed+6], after[300:changed+6]) {
		t.Error("a forecast changed with rates that came after it was made")
	}
	if slices.Equal(before[changed+6:], after[changed+6:]) {
		t.Error("no forecast changed with the rates")
	}
}

func TestTheBestNaiveForecastOfDailyRatesIsByTheWeekday(t *testing.T) {
	series := ratefile.Series{Slot: 24 * time.Hour}
	for day := range 140 {
		series.Rates = append(series.Rates, float64(100*(day%7)))
	}
	b, err := runBacktest(t.Context(), burst.Config{Slot: series.Slot, Horizon: 12 * series.Slot}, series, 0, func(float64) {})
	if err != nil || b.BestNaive != (naiveError{"2 weeks ago", 0}) {
		t.Errorf("got %+v, %v", b, err)
	}
}
