package table

import (
	"math"
	"strconv"
	"time"
)

// None fills a cell that has no value.
const None = "-"

// Number formats x to four significant digits, or as a whole number from
// 1,000 up to a million.
func Number(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return None
	case size >= 1e3 && size < 1e6:
		return Count(int64(math.Round(x)))
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

// Count formats n with commas between the thousands.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Bytes formats a size, in powers of 1,000.
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "kB", "MB", "GB", "TB"}
	for ; size >= 999.5 && len(units) > 1; size /= 1000 {
		units = units[1:]
	}
	return strconv.FormatFloat(size, 'g', 3, 64) + " " + units[0]
}

// Percent formats a fraction with one decimal. Only 0 gives "0.0%", and only 1
// gives "100.0%", so that rounding hides no miss.
func Percent(fraction float64) string {
	if math.IsNaN(fraction) {
		return None
	}
	if fraction > 0 && fraction < 1 {
		fraction = min(max(fraction, 0.001), 0.999)
	}
	return strconv.FormatFloat(100*fraction, 'f', 1, 64) + "%"
}

// Duration formats d to three significant digits, or to the second from a minute up.
func Duration(d time.Duration) string {
	step := time.Duration(1)
	for step < time.Second && d.Abs() >= 1000*step {
		step *= 10
	}
	if d.Abs() >= time.Minute {
		step = time.Second
	}
	return d.Round(step).String()
}
