package stats

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	m.Run()
}

func TestLedgersAddUpToTheExactFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const deadline = 20 * time.Millisecond
		delays := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 2000).Draw(t, "delays")
		ledgers := []*Ledger{NewLedger(qos.Deadline(deadline, 3)), NewLedger(qos.Deadline(deadline, 3))}
		var late int64
		for i, delay := range delays {
			ledgers[i%2].Record([]Deliveries{{Delay: time.Duration(delay), Count: 1}})
			if delay > int64(deadline) {
				late++
			}
		}
		sum := ledgers[0].Outcome(0, true)
		sum.Add(ledgers[1].Outcome(0, true))
		slices.Sort(delays)
		n := len(delays)
		if sum.Delivered != int64(n) || sum.OnTime != int64(n)-late || sum.Cost != float64(3*late) ||
			int64(sum.Min) != delays[0] || int64(sum.Max) != delays[n-1] {
			t.Fatalf("%+v", sum)
		}
		median := float64(delays[(n-1)/2])
		if got := float64(sum.Percentile(50)); math.Abs(got-median) > max(0.01*median, 64) {
			t.Fatalf("the median is %v, want %v", got, median)
		}
	})
}
