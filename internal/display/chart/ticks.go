package chart

import (
	"math"
	"time"

	"gonum.org/v1/plot"

	"github.com/actord/actord/internal/display/table"
)

// mostTicks is how many labels an axis has room for.
const mostTicks = 8

// roundStep returns the least of 1, 2 or 5 times a power of ten that is no less than x.
func roundStep(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, digit := range []float64{1, 2, 5} {
		if digit*power >= x {
			return digit * power
		}
	}
	return 10 * power
}

func multiples(low, high, step float64, label func(float64) string) []plot.Tick {
	var ticks []plot.Tick
	first := math.Ceil(low/step - 1e-9)
	for i := range mostTicks + 1 {
		if value := (first + float64(i)) * step; value <= high+1e-9*step {
			ticks = append(ticks, plot.Tick{Value: min(max(value, low), high), Label: label(value)})
		}
	}
	return ticks
}

func roundTicks(low, high float64) []plot.Tick {
	return multiples(low, high, roundStep((high-low)/mostTicks), table.Number)
}

// timeTicks marks whole minutes, hours or days, given Unix seconds.
func timeTicks(layout string) plot.TickerFunc {
	const minute, hour, day = 60, 3600, 86400
	return func(low, high float64) []plot.Tick {
		least := (high - low) / (mostTicks - 2) // dates are wide
		step := roundStep(least/day) * day
		for _, shorter := range []float64{12 * hour, 6 * hour, 3 * hour, hour, 30 * minute, 15 * minute, 5 * minute, minute, 15, 5, 1} {
			if shorter >= least {
				step = shorter
			}
		}
		if least > 12*hour {
			step = max(step, day)
		}
		return multiples(low, high, step, func(seconds float64) string { return time.Unix(int64(seconds), 0).UTC().Format(layout) })
	}
}

// decades labels the powers of ten, or 1, 2 and 5 times them where they are few.
func decades(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	bottom, top := math.Floor(math.Log10(low)), math.Log10(high)
	for power := bottom; power <= top; power += max(math.Ceil((top-bottom)/mostTicks), 1) {
		for _, digit := range []float64{1, 2, 5} {
			if value := digit * math.Pow(10, power); value <= high && (digit == 1 || top-bottom < 3) {
				ticks = append(ticks, plot.Tick{Value: value, Label: table.Number(value)})
			}
		}
	}
	return ticks
}
