package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	BestNaive naiveError   `json:"best_naive"`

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

func runBacktest(ctx context.Context, config burst.Config, series ratefile.Series, period time.Duration, progress func(float64)) (*backtest, error) {
	forecaster, err := burst.NewForecaster(config)
	if err != nil {
		return nil, err
	}
	rates, horizon := series.Rates, int(config.Horizon/config.Slot)
	b := &backtest{made: slices.Repeat([]float64{math.NaN()}, len(rates))}
	rules := naiveRules(series, horizon, period)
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
	b.BestNaive = slices.MinFunc(b.Naive, func(a, b naiveError) int { return cmp.Compare(a.MAE, b.MAE) })
	return b, nil
}

// naiveRules returns the rules that the series is long enough for. None needs a rate from within the horizon.
func naiveRules(series ratefile.Series, horizon int, period time.Duration) []naiveRule {
	const day = 24 * time.Hour
	rates := series.Rates
	ago := func(slots int) func(int) float64 { return func(target int) float64 { return rates[target-slots] } }
	rules := []naiveRule{{"the last value", ago(horizon)}}
	type season struct {
		name   string
		length time.Duration
	}
	seasons := []season{{"day", day}, {"week", 7 * day}, {"year", ratefile.Year}}
	if series.Months == 0 && 7*day%series.Slot == 0 {
		seasons[2].length = 52 * 7 * day // the same weekday
	}
	if period > 0 && !slices.ContainsFunc(seasons, func(s season) bool { return s.length == period }) {
		seasons = append(seasons, season{"period", period})
	}
	for _, s := range seasons {
		slots := int(s.length / series.Slot)
		if s.length%series.Slot != 0 || slots == 1 && horizon > 1 {
			continue
		}
		count := (horizon + slots - 1) / slots
		name := fmt.Sprintf("%d %ss ago", count, s.name)
		if count == 1 {
			name = "a " + s.name + " ago"
		}
		if count*slots > len(rates)/2 {
			continue
		}
		if rules = append(rules, naiveRule{name, ago(count * slots)}); len(rates)/slots <= 100_000 { // more would take too long to keep sorted
			rules = append(rules, naiveRule{"median of earlier " + s.name + "s", earlierMedian(rates, slots, count*slots)})
		}
	}
	return rules
}

func earlierMedian(rates []float64, season, lag int) func(int) float64 {
	sorted := make([][]float64, season)
	taken := 0
	return func(target int) float64 {
		for ; taken <= target-lag; taken++ {
			if rate := rates[taken]; !math.IsNaN(rate) {
				i, _ := slices.BinarySearch(sorted[taken%season], rate)
				sorted[taken%season] = slices.Insert(sorted[taken%season], i, rate)
			}
		}
		if same := sorted[target%season]; len(same) > 0 {
			return (same[(len(same)-1)/2] + same[len(same)/2]) / 2
		}
		return math.NaN()
	}
}
