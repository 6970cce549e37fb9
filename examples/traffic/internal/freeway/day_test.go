package freeway

import (
	"slices"
	"testing"

	"github.com/actord/actord/examples/traffic/internal/gps"
)

func TestTheDayHasItsRushesAndItsBurst(t *testing.T) {
	fixes := Generate(1, 0.2)
	if !slices.IsSortedFunc(fixes, func(a, b gps.Fix) int { return a.Time.Compare(b.Time) }) {
		t.Error("the fixes are out of order")
	}
	var perHalfHour [48]int
	for _, fix := range fixes {
		perHalfHour[fix.Time.Hour()*2+fix.Time.Minute()/30]++
	}
	at := func(hour float64) int { return perHalfHour[int(hour*2)] }
	if at(morningRush) < 2*at(5.5) || at(eveningRush) < 2*at(5.5) || at(burstFrom) < 2*at(burstFrom-0.5) {
		t.Errorf("fixes each half hour: %v", perHalfHour)
	}
}

func TestTheSeedFixesTheDay(t *testing.T) {
	day := Generate(1, 0.02)
	if !slices.Equal(day, Generate(1, 0.02)) || slices.Equal(day, Generate(2, 0.02)) {
		t.Error("want the same day from one seed, and another from another")
	}
}
