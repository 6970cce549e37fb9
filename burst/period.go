package burst

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"gonum.org/v1/gonum/dsp/fourier"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	correlatedSlots = 1 << 15 // the most that are searched for repeats
	replayedSlots   = 1 << 14 // the most that a period is tried on
	correlatedPeaks = 4
	// A longer period takes longer to learn, so it must be this much better.
	longerPeriodGain = 0.97
)

// findPeriod returns the period in slots that would have given the best
// forecasts of the latest third of history, or 0 if none beats having none.
func findPeriod(history *series, slot time.Duration, horizon, present int) int {
	if !slices.ContainsFunc(history.rates[replayStart(history)-history.first:], func(rate float64) bool { return rate > 0 }) {
		return 0 // silence is forecast exactly with none
	}
	candidates := append(repeats(history.rates[max(0, len(history.rates)-correlatedSlots):]), present)
	// The calendar's periods need not be discovered, so they are tried as soon
	// as the latest third of the history has one before it.
	for _, calendar := range []time.Duration{time.Hour, day, week} {
		if calendar%slot == 0 && calendar/slot <= maxPeriodSlots {
			candidates = append(candidates, int(calendar/slot))
		}
	}
	for i, period := range candidates {
		// Noise moves a broad peak a little, and people keep to whole days.
		exact := time.Duration(period) * slot
		if days := exact.Round(day); days%slot == 0 && (days-exact).Abs() < exact/100 {
			candidates[i] = int(days / slot)
		}
	}
	slices.Sort(candidates)
	best, least := 0, replay(history, 0, horizon).bestScore()
	for _, period := range slices.Compact(candidates) {
		if period < 2 || 3*period > 2*len(history.rates) {
			continue
		}
		if score := replay(history, period, horizon).bestScore(); score < longerPeriodGain*least {
			best, least = period, score
		}
	}
	return best
}

// replay trains a correction on the latest third of history. Each slot's
// profile is its median in earlier periods, as it would have been at the time.
func replay(history *series, period, horizon int) *correction {
	const margin = 2 // slots that smoothing looks at on each side
	start := replayStart(history)
	medians := series{first: start - margin}
	at := func(int) usual { return unknown }
	if period > 0 {
		lag := wholePeriods(horizon+margin, period)
		at = func(slot int) usual { return usualAt(slot, medians.at, history.at(slot-lag)) }
		var rates []float64
		for slot := medians.first; slot < history.end()+horizon+margin; slot++ {
			rates = history.samePosition(rates[:0], slot-lag, period)
			medians.rates = append(medians.rates, median(rates))
		}
	}
	c := newCorrection(horizon)
	for slot := start; slot < history.end(); slot++ {
		c.observe(slot, history.at(slot), at(slot), at(slot+horizon))
	}
	return c
}

func replayStart(history *series) int {
	return history.end() - min(replayedSlots, (len(history.rates)+2)/3)
}

// wholePeriods rounds slots up to a multiple of period.
func wholePeriods(slots, period int) int { return (slots + period - 1) / period * period }

// repeats returns the lags at which rates are most like themselves, and the
// fractions of the best that may be the true period.
func repeats(rates []float64) []int {
	r := autocorrelation(rates)
	// A peak is the top of a rise, and is ranked by its height above the
	// trough before it, so that a trend does not favour the shortest lags.
	type peak struct {
		lag    int
		height float64
	}
	var peaks []peak
	trough := math.Inf(1)
	for lag := 1; lag <= len(rates)/3; lag++ {
		trough = min(trough, r[lag])
		if r[lag] > r[lag-1] && r[lag] >= r[lag+1] {
			peaks = append(peaks, peak{lag, r[lag] - trough})
		}
	}
	slices.SortStableFunc(peaks, func(a, b peak) int { return cmp.Compare(b.height, a.height) })
	var lags []int
	for _, p := range peaks {
		if len(lags) < correlatedPeaks {
			lags = append(lags, p.lag)
		} else if lags[0]%p.lag == 0 && p.height > peaks[0].height/2 && len(lags) < 2*correlatedPeaks {
			lags = append(lags, p.lag)
		}
	}
	return lags
}

// autocorrelation is unscaled, and of the ranks, which spikes do not sway.
func autocorrelation(rates []float64) []float64 {
	sorted := slices.DeleteFunc(slices.Clone(rates), math.IsNaN)
	slices.Sort(sorted)
	ranks := make([]float64, 2<<bits.Len(uint(len(rates)-1)))
	for i, rate := range rates {
		if !math.IsNaN(rate) {
			below, _ := slices.BinarySearch(sorted, rate)
			through, _ := slices.BinarySearch(sorted, math.Nextafter(rate, math.Inf(1)))
			ranks[i] = float64(below + through - len(sorted))
		}
	}
	fft := fourier.NewFFT(len(ranks))
	spectrum := fft.Coefficients(nil, ranks)
	for i, c := range spectrum {
		spectrum[i] = complex(real(c)*real(c)+imag(c)*imag(c), 0)
	}
	return fft.Sequence(ranks, spectrum)
}
