package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/cmd/actord/internal/ratefile"
)

// A backtest is the error of forecasts that were made from earlier rates only.
type backtest struct {
	Forecasts int          `json:"forecasts"`
	Naive     []naiveError `json:"naive"`

	mae  float64
	made []float64 // the forecast of each slot, or NaN
}

type naiveError struct {
	Name string  `json:"name"`
	MAE  float64 `json:"mae"`
}

// A naiveRule guesses the rate of a slot, or returns NaN. Slots come in order.
type naiveRule struct {
	name  string
	guess func(target int) float64
}

func runBacktest(ctx context.Context, config burst.Config, series ratefile.Series, progress func(float64)) (*backtest, error) {
	forecaster, err := burst.NewForecaster(config)
	if err != nil {
		return nil, err
	}
	rates, horizon := series.Rates, int(config.Horizon/config.Slot)
	b := &backtest{made: slices.Repeat([]float64{math.NaN()}, len(rates))}
	rules := naiveRules(series, horizon)
	for _, rule := range rules {
		b.Naive = append(b.Naive, naiveError{Name: rule.name})
	}
	last := rates[0]
	for now, target := 0, horizon; target < len(rates); now, target = now+1, target+1 {
		if now%1024 == 0 {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			progress(float64(now) / float64(len(rates)))
		}
		forecaster.Observe(rates[now])
		forecaster.Mine()
		if !math.IsNaN(rates[now]) {
			last = rates[now]
		}
		if target < len(rates)/2 || math.IsNaN(rates[target]) {
			continue
		}
		b.made[target], _ = forecaster.Forecast(horizon)
		b.mae += math.Abs(b.made[target] - rates[target])
		b.Forecasts++
		for i, rule := range rules {
			guess := rule.guess(target)
			if math.IsNaN(guess) {
				guess = last
			}
			b.Naive[i].MAE += math.Abs(guess - rates[target])
		}
	}
	if b.Forecasts == 0 {
		return nil, errors.New("the history is no longer than the horizon, so there is nothing to backtest; lower --horizon")
	}
	b.mae /= float64(b.Forecasts)
	for i := range b.Naive {
		b.Naive[i].MAE /= float64(b.Forecasts)
	}
	return b, nil
}

// naiveRules returns the rules that the series is long enough for, and that
// need no rate from within the horizon.
func naiveRules(series ratefile.Series, horizon int) []naiveRule {
	rates := series.Rates
	ago := func(slots int) func(int) float64 { return func(target int) float64 { return rates[target-slots] } }
	fits := func(slots int) bool { return slots >= horizon && slots <= len(rates)/2 }
	rules := []naiveRule{{"the last value", ago(horizon)}}
	if 24*time.Hour%series.Slot != 0 {
		return rules
	}
	day := int(24 * time.Hour / series.Slot)
	if fits(day) {
		rules = append(rules, naiveRule{"a day ago", ago(day)}, naiveRule{"median of earlier days", earlierMedian(rates, day)})
	}
	if fits(7 * day) {
		rules = append(rules, naiveRule{"a week ago", ago(7 * day)})
	}
	return rules
}

func earlierMedian(rates []float64, day int) func(int) float64 {
	sorted := make([][]float64, day)
	taken := 0
	return func(target int) float64 {
		for ; taken <= target-day; taken++ {
			if rate := rates[taken]; !math.IsNaN(rate) {
				i, _ := slices.BinarySearch(sorted[taken%day], rate)
				sorted[taken%day] = slices.Insert(sorted[taken%day], i, rate)
			}
		}
		if same := sorted[target%day]; len(same) > 0 {
			return (same[(len(same)-1)/2] + same[len(same)/2]) / 2
		}
		return math.NaN()
	}
}
