//go:build locktime && unix

package scaling_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/internal/engine"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLock measures the share of CPU time for which the engine's lock is held. No other
// is shared between flows. Its inverse bounds the cores that a node can use, and is not a measurement of them.
func BenchmarkLock(b *testing.B) {
	eachLoad(b, func(b *testing.B, run func()) {
		heldBefore, holdsBefore := engine.LockTime()
		cpuBefore := cpuTime(b)
		run()
		held, holds := engine.LockTime()
		share := float64(held-heldBefore) / float64(cpuTime(b)-cpuBefore)
		b.ReportMetric(100*share, "%-under-lock")
		b.ReportMetric(1/share, "cores-at-most(a-bound)")
		b.ReportMetric(float64(held-heldBefore)/float64(holds-holdsBefore), "ns/hold")
	})
}
