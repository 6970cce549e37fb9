package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"
	_ "time/tzdata" // --zone must work where the system has no zones

	"github.com/actord/actord/burst"
	"github.com/actord/actord/cmd/actord/internal/ratefile"
	"github.com/actord/actord/runtime/tabular"
)

func init() {
	register("forecast", "Find the patterns in a history of rates, and forecast it.", &forecastCommand{})
}

type forecastCommand struct {
	File      string            `arg:"" help:"A table of times and rates, an answer of Prometheus or a web server's log, or - for standard input."`
	Horizon   int               `default:"12" placeholder:"SLOTS" help:"How many slots ahead to forecast (${default})."`
	Backtest  bool              `help:"Measure the error at the horizon over the second half of the file."`
	Period    time.Duration     `help:"The time after which rates repeat, such as 24h. By default it is found."`
	Slot      time.Duration     `help:"Average the rows in slots of this length. By default a slot is a row."`
	Column    map[string]string `mapsep:"none" placeholder:"ROLE=HEADING" help:"Say which column is the time, the value or the series."`
	Series    string            `placeholder:"NAME" help:"Of several series, the one with this in its name. By default they are summed."`
	Bare      bool              `help:"Use the pattern alone, with no correction for the present."`
	Zone      string            `help:"The time zone of times with no offset, such as Europe/Paris (UTC)."`
	DateOrder tabular.DateOrder `placeholder:"dmy|mdy" help:"How to read 01/02/2024, if the file does not show it."`
	Plot      string            `placeholder:"FILE.svg" help:"Draw the history, the forecast and the patterns."`
	JSON      bool              `help:"Print JSON."`
}

type forecastResult struct {
	Slots         int             `json:"slots"`
	Gaps          int             `json:"gaps"`
	SlotSeconds   float64         `json:"slot_seconds"`
	PeriodSeconds float64         `json:"period_seconds"`
	Horizon       int             `json:"horizon"`
	Forecast      []forecastPoint `json:"forecast"`
	Patterns      []ratePattern   `json:"patterns"`
	MAE           *float64        `json:"mae,omitempty"`
	Backtest      *backtest       `json:"backtest,omitempty"`

	series ratefile.Series
	period time.Duration
}

type forecastPoint struct {
	Time time.Time `json:"time"`
	Rate float64   `json:"rate"`
}

type ratePattern struct {
	Support int             `json:"support"`
	Windows int             `json:"windows"`
	Rates   []forecastPoint `json:"rates"`
}

func (c *forecastCommand) Run(ctx context.Context, con *console) error {
	options, err := c.fileOptions()
	if err != nil {
		return usageError{err}
	}
	series, err := readRates(c.File, options)
	if err != nil {
		return err
	}
	for _, note := range series.Notes {
		con.notef("%s: %s", c.File, note)
	}
	config := burst.Config{Slot: series.Slot, Horizon: time.Duration(c.Horizon) * series.Slot, Period: c.Period, BarePattern: c.Bare}
	if config.Horizon/series.Slot != time.Duration(c.Horizon) || config.Horizon > longestForecast {
		return usageError{fmt.Errorf("--horizon %d is more than 50 years in slots of %s", c.Horizon, span(series.Slot))}
	}
	if perYear := 12 / max(series.Months, 1); c.Period == 0 && series.Months > 0 && perYear > 1 && len(series.Rates) >= 2*perYear {
		config.Period = ratefile.Year
	}
	forecaster, err := burst.NewForecaster(config)
	if err != nil {
		return fmt.Errorf("%s has slots of %s: %w", c.File, span(series.Slot), err)
	}
	for _, rate := range series.Rates {
		forecaster.Observe(rate)
	}
	forecaster.Mine()
	if _, sure := forecaster.Forecast(1); !sure {
		con.notef("%s: the history is short, so the forecast is a rough one; it needs two periods, or 60 slots without --period", c.File)
	}
	result := newForecastResult(forecaster, series, c.Horizon)
	if c.Backtest {
		bar := con.progress("backtesting")
		result.Backtest, err = runBacktest(ctx, config, series, forecaster.Period(), bar.set)
		bar.finish()
		if err != nil {
			return fmt.Errorf("%s: %w", c.File, err)
		}
		result.MAE = &result.Backtest.mae
	}
	if c.JSON {
		err = con.printJSON(result)
	} else {
		err = con.print(result.text())
	}
	if err != nil || c.Plot == "" {
		return err
	}
	return writePlot(c.Plot, result.charts()...)
}

const longestForecast = 50 * 366 * 24 * time.Hour

func (c *forecastCommand) fileOptions() (ratefile.Options, error) {
	options := ratefile.Options{Slot: c.Slot, DateOrder: c.DateOrder, Columns: c.Column, Series: c.Series}
	for role, heading := range c.Column {
		if !slices.Contains(ratefile.Roles, role) || heading == "" {
			return options, fmt.Errorf("--column %q must be time=HEADING, value=HEADING or series=HEADING", role+"="+heading)
		}
	}
	switch {
	case c.Horizon < 1 || c.Horizon > 10_000:
		return options, fmt.Errorf("--horizon is %d; it must be from 1 to 10000 slots", c.Horizon)
	case c.Slot < 0 || c.Period < 0:
		return options, errors.New("--slot and --period cannot be negative")
	case sameFile(c.Plot, c.File):
		return options, errors.New("--plot would overwrite the rate file")
	case c.Zone != "":
		var err error
		if options.Zone, err = time.LoadLocation(c.Zone); err != nil {
			return options, fmt.Errorf("--zone %q is not a time zone such as Europe/Paris", c.Zone)
		}
	}
	return options, nil
}

func readRates(path string, options ratefile.Options) (ratefile.Series, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return ratefile.Series{}, err
		}
		defer file.Close() //nolint:errcheck // nothing was written
	}
	series, err := ratefile.Read(file, options)
	if err != nil {
		return series, fmt.Errorf("%s: %w", path, err)
	}
	return series, nil
}

func newForecastResult(f *burst.Forecaster, series ratefile.Series, horizon int) *forecastResult {
	slots := len(series.Rates)
	r := &forecastResult{
		Slots:         slots,
		Gaps:          slots - len(slices.DeleteFunc(slices.Clone(series.Rates), math.IsNaN)),
		SlotSeconds:   series.Slot.Seconds(),
		PeriodSeconds: f.Period().Seconds(),
		Horizon:       horizon,
		Patterns:      []ratePattern{},
		series:        series,
		period:        f.Period(),
	}
	for ahead := 1; ahead <= horizon; ahead++ {
		rate, _ := f.Forecast(ahead)
		r.Forecast = append(r.Forecast, forecastPoint{series.Time(slots - 1 + ahead), rate})
	}
	for _, p := range f.Patterns() {
		pattern := ratePattern{Support: p.Support, Windows: p.Windows}
		for i, rate := range p.Rates {
			if !math.IsNaN(rate) {
				pattern.Rates = append(pattern.Rates, forecastPoint{series.Time(slots - 1 + p.Ahead + i), rate})
			}
		}
		if len(pattern.Rates) > 0 {
			r.Patterns = append(r.Patterns, pattern)
		}
	}
	return r
}
