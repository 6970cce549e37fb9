package burst

import (
	"math"
	"slices"
	"time"
)

// Period. The candidates are an hour, a day, a week, and the peaks of the autocorrelation. Each is tried on the
// latest third of the history, and a longer one must do 3% better than a shorter one, or than none. An hour, a day or a week
// can be found once it has come one and a half times, and any other period after three. The search is repeated each time the
// history grows by an eighth or, when it is long, by up to a quarter.
//
// Patterns. The period is cut into windows of 12 slots, and rates into levels 41% apart. An item is a
// slot's position and its level. For each window of the period, a miner keeps its latest 28 occurrences, and finds the
// maximal subsequences that most of them share. The most frequent gives the usual rate of its slots, and any other
// slot takes its median. The miner compares each new window with the earlier ones once, and searches those
// overlaps in a bounded number of steps. Growing prefixes, as PrefixSpan does, would visit all 2ⁿ subsequences of n slots that repeat.
//
// Correction. The forecast is a baseline plus the present deviation from it, smoothed, and fading with the horizon.
// There are five baselines (the usual rates; those smoothed; those scaled; the last period; a flat level), six
// smoothings and six fades. Every combination is scored on the series' own past, and the best so far is used.

const (
	// minSlotsWithoutPeriod is the history that a forecast with no period needs.
	minSlotsWithoutPeriod = 60
	// firstSearch is the length of history at which a period is first sought.
	firstSearch = 12
	// shortHistory is searched each time it grows by an eighth; beyond it that nears a quarter.
	shortHistory = 2048
)

// Forecaster learns one series of rates, slot by slot. Its memory is bounded
// by [HistorySlots]. It is not safe for concurrent use.
type Forecaster struct {
	config     Config
	history    series
	known      int      // slots that were not gaps
	profile    *profile // nil while there is no period
	correction *correction
	nextSearch int // the value of known at which to seek the period again
}

// NewForecaster returns a forecaster with no history. It is at its best
// config.Horizon ahead.
func NewForecaster(config Config) (*Forecaster, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	return newForecaster(config), nil
}

func newForecaster(config Config) *Forecaster {
	f := &Forecaster{
		config:     config,
		history:    series{capacity: HistorySlots},
		correction: newCorrection(config.horizonSlots()),
		nextSearch: firstSearch,
	}
	if period := int(config.Period / config.Slot); period > 0 {
		f.profile = newProfile(period, config.NewMiner)
		f.history.capacity = min(HistorySlots, 2*minedWindows*period)
	}
	return f
}

// Observe takes the rate of the next slot, in any unit. NaN, infinity and
// negative rates stand for a gap.
func (f *Forecaster) Observe(rate float64) { f.observe(rate, true) }

// ObserveBurst is Observe for a rate that is out of the ordinary. It joins the
// history, but does not correct the forecast: one that chased a burst would hide it.
func (f *Forecaster) ObserveBurst(rate float64) { f.observe(rate, false) }

func (f *Forecaster) observe(rate float64, corrects bool) {
	if rate >= 0 && !math.IsInf(rate, 0) {
		f.known++
	} else {
		rate = math.NaN()
	}
	slot := f.history.end()
	f.history.add(rate)
	if !corrects {
		rate = math.NaN()
	}
	f.correction.observe(slot, rate, f.usual(slot), f.usual(slot+f.correction.horizon))
}

func (f *Forecaster) usual(slot int) usual {
	if f.profile == nil {
		return unknown
	}
	return usualAt(slot, f.profile.at, f.history.at(slot-wholePeriods(f.correction.horizon, f.periodSlots())))
}

// Mine brings the period and the patterns up to date with the history. It is
// the costly step: call it when there is time to spare.
func (f *Forecaster) Mine() {
	behind := f.profile != nil && f.history.end()-f.profile.mined > 2*len(f.profile.rates)
	if f.SeeksPeriod() {
		// A short history is cheap to search, and may show its period at any time.
		f.nextSearch = f.known + max(min(f.known, HistorySlots)/4-shortHistory/8, min(f.known, shortHistory)/8, 3)
		period := findPeriod(&f.history, f.config.Slot, f.correction.horizon, f.periodSlots())
		if period != f.periodSlots() {
			f.profile, behind = nil, true
			if period > 0 {
				f.profile = newProfile(period, f.config.NewMiner)
			}
		}
	}
	if f.profile != nil {
		f.profile.mine(&f.history)
	}
	if behind { // the correction has been scored against another profile
		if c := replay(&f.history, f.periodSlots(), f.correction.horizon); c.seen > 0 {
			f.correction = c
		}
	}
}

// SeeksPeriod reports whether the next Mine will seek the period, which is by
// far its slowest part.
func (f *Forecaster) SeeksPeriod() bool { return f.config.Period == 0 && f.known >= f.nextSearch }

// Skip passes over slots in which nothing was measured; their number is
// negative if the clock was set back. Whole cycles are left out, so that a
// long absence keeps both the history and the place in the period.
func (f *Forecaster) Skip(slots int64) {
	if f.history.end() == 0 {
		return
	}
	if slots < 0 || slots > int64(f.correction.horizon) {
		f.Mine()
		cycle := f.cycle()
		slots = (slots%cycle + cycle) % cycle
	}
	for range slots {
		f.Observe(math.NaN())
	}
}

// cycle is a number of slots after which every period that is likely repeats.
func (f *Forecaster) cycle() int64 {
	period := f.Period()
	if f.config.Period == 0 && (period == 0 || period >= time.Hour) {
		for _, calendar := range []time.Duration{week, day} {
			if calendar/f.config.Slot <= maxPeriodSlots && calendar%max(period, f.config.Slot) == 0 {
				return int64(calendar / f.config.Slot)
			}
		}
	}
	return int64(max(f.periodSlots(), 1))
}

func (f *Forecaster) periodSlots() int {
	if f.profile == nil {
		return 0
	}
	return len(f.profile.rates)
}

// Period returns the period that was given or found, or 0 if there is none.
func (f *Forecaster) Period() time.Duration {
	return time.Duration(f.periodSlots()) * f.config.Slot
}

// Forecast returns the rate expected the given number of slots, at least 1,
// after the latest. It is sure once two periods have been mined or, where
// no period was given, 60 slots have been seen. Until then it is a best guess.
func (f *Forecaster) Forecast(ahead int) (rate float64, sure bool) {
	slot := f.history.end() - 1 + max(ahead, 1)
	u := f.usual(slot)
	sure = f.profile != nil && f.profile.known >= 2*len(f.profile.rates) ||
		f.config.Period == 0 && f.known >= minSlotsWithoutPeriod
	switch {
	case !f.config.BarePattern:
		return f.correction.forecast(slot, u), sure
	case math.IsNaN(u.exact):
		return f.correction.level * f.correction.level, sure
	}
	return f.profile.at(slot), sure
}

// Patterns returns the most frequent pattern in each part of the coming
// period that has one, soonest first.
func (f *Forecaster) Patterns() []RatePattern {
	if f.profile == nil {
		return nil
	}
	var patterns []RatePattern
	period := len(f.profile.rates)
	for i, part := range f.profile.parts {
		if p := part.pattern; p.Support > 0 {
			p.Ahead = (i*windowSlots+period-f.history.end()%period)%period + 1
			p.Rates = slices.Clone(p.Rates)
			patterns = append(patterns, p)
		}
	}
	slices.SortFunc(patterns, func(a, b RatePattern) int { return a.Ahead - b.Ahead })
	return patterns
}
