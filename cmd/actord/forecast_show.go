package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/cmd/actord/internal/ratefile"
	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/internal/display/table"
)

// shownPatterns is how many patterns the text has room for. JSON has them all.
const shownPatterns = 4

func (r *forecastResult) text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s slots of %s, %s of them gaps. ", table.Count(int64(r.Slots)), span(r.series.Slot), table.Count(int64(r.Gaps)))
	if r.period == 0 {
		out.WriteString("No period was found.\n")
	} else {
		fmt.Fprintf(&out, "The period is %s, with %d patterns.\n", span(r.period), len(r.Patterns))
	}
	layout := "Mon 2006-01-02 15:04"
	if r.series.Months > 0 {
		layout = time.DateOnly
	} else if r.series.Slot%time.Second != 0 {
		layout += ":05.000"
	} else if r.series.Slot%time.Minute != 0 {
		layout += ":05"
	}

	if len(r.Patterns) > 0 {
		patterns := table.New("longest patterns", "until", "slots", "lowest", "highest", "seen in").Labels(2)
		longest := slices.SortedStableFunc(slices.Values(r.Patterns), func(a, b ratePattern) int { return len(b.Rates) - len(a.Rates) })
		for _, p := range longest[:min(len(longest), shownPatterns)] {
			rates := pointsOf("", p.Rates).Y
			patterns.Add(p.Rates[0].Time.Format(layout), p.Rates[len(rates)-1].Time.Format(layout), fmt.Sprint(len(rates)),
				table.Number(slices.Min(rates)), table.Number(slices.Max(rates)), fmt.Sprintf("%d of %d", p.Support, p.Windows))
		}
		out.WriteString("\n" + patterns.String())
	}

	forecast := table.New("time", "forecast")
	for _, p := range r.Forecast {
		forecast.Add(p.Time.Format(layout), table.Number(p.Rate))
	}
	out.WriteString("\n" + forecast.String())

	if r.Backtest != nil {
		scores := table.New(fmt.Sprintf("%s forecasts, %s ahead", table.Count(int64(r.Backtest.Forecasts)), r.lead()), "mean absolute error")
		for _, bar := range r.Backtest.bars() {
			scores.Add(bar.Name, table.Number(bar.Value))
		}
		out.WriteString("\n" + scores.String())
		if best := r.Backtest.BestNaive; best.MAE > 0 {
			fmt.Fprintf(&out, "\nThe best naive forecast is %s. This one has %s of its error.\n", best.Name, table.Percent(r.Backtest.mae/best.MAE))
		}
	}
	return out.String()
}

func (r *forecastResult) lead() string { return span(time.Duration(r.Horizon) * r.series.Slot) }

func (b *backtest) bars() []chart.Bar {
	bars := []chart.Bar{{Name: "this forecast", Value: b.mae}}
	for _, naive := range b.Naive {
		bars = append(bars, chart.Bar{Name: naive.Name, Value: naive.MAE})
	}
	return bars
}

// span spells d in its largest whole unit.
func span(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{ratefile.Year, "year"}, {ratefile.Month, "month"}, {24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if d == unit.length {
			return "1 " + unit.name
		} else if d%unit.length == 0 {
			return fmt.Sprintf("%d %ss", d/unit.length, unit.name)
		}
	}
	return d.String()
}

func (r *forecastResult) charts() []chart.Chart {
	const fewestShown, mostShown = 48, 600
	periodSlots := int(r.period / r.series.Slot)
	shown := min(r.Slots, max(fewestShown, 8*r.Horizon))
	forecast := pointsOf("forecast", r.Forecast)
	forecast.Dashed = true
	charts := []chart.Chart{r.lines("The forecast, to "+r.lead()+" ahead", shown, r.latest("history", r.series.Rates, shown), forecast)}

	if len(r.Patterns) > 0 {
		var points []forecastPoint
		for _, p := range r.Patterns {
			points = append(points, p.Rates...)
		}
		// The patterns lie ahead; move each back to where the last period had it.
		for i := range points {
			for points[i].Time.After(r.series.Time(r.Slots - 1)) {
				points[i].Time = points[i].Time.Add(-r.period)
			}
		}
		slices.SortFunc(points, func(a, b forecastPoint) int { return a.Time.Compare(b.Time) })
		charts = append(charts, r.lines("The last period of "+span(r.period)+", and the patterns", periodSlots,
			r.latest("history", r.series.Rates, periodSlots), pointsOf("patterns", points)))
	}
	if r.Backtest != nil {
		shown = min(r.Slots/2+1, max(shown, min(2*periodSlots, mostShown)))
		charts = append(charts,
			r.lines("The end of the backtest, "+r.lead()+" ahead", shown,
				r.latest("history", r.series.Rates, shown), r.latest("forecast", r.Backtest.made, shown)),
			chart.Bars{Title: "The whole backtest", Label: "mean absolute error", Bars: r.Backtest.bars()})
	}
	return charts
}

func (r *forecastResult) lines(title string, slots int, series ...chart.Series) chart.Lines {
	layout := "Jan 2 15:04"
	switch width := time.Duration(slots) * r.series.Slot; {
	case width < time.Hour:
		layout = time.TimeOnly
	case width > 30*24*time.Hour:
		layout = time.DateOnly
	}
	return chart.Lines{Title: title, YLabel: "rate", XTime: layout, Series: series}
}

// latest returns the last n of the slots' values.
func (r *forecastResult) latest(name string, values []float64, n int) chart.Series {
	var points []forecastPoint
	for i := max(0, len(values)-n); i < len(values); i++ {
		if !math.IsNaN(values[i]) {
			points = append(points, forecastPoint{r.series.Time(i), values[i]})
		}
	}
	return pointsOf(name, points)
}

// pointsOf plots times as the file's clock showed them.
func pointsOf(name string, points []forecastPoint) chart.Series {
	series := chart.Series{Name: name}
	for _, p := range points {
		_, offset := p.Time.Zone()
		series.X, series.Y = append(series.X, float64(p.Time.UnixMilli())/1000+float64(offset)), append(series.Y, p.Rate)
	}
	return series
}
