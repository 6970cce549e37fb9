package stats

import (
	"sync"
	"time"

	"github.com/actord/actord/qos"
)

// Deliveries is a number of messages that left a sink after the same delay.
type Deliveries struct {
	Delay time.Duration
	Count int
}

// Outcome is what the messages that ended at a stage cost. It is plain data.
type Outcome struct {
	Delivered int64
	OnTime    int64   // delivered within the knee; all, if the cost has none
	Lost      int64   // dropped or failed, counted once for each sink that they missed
	Cost      float64 // of the delivered and the lost
	Seconds   float64 // the sum of the delays
	Min, Max  time.Duration
	Delays    Histogram // empty unless asked for
}

// Add adds another outcome.
func (o *Outcome) Add(other Outcome) {
	if other.Delivered > 0 && (o.Delivered == 0 || other.Min < o.Min) {
		o.Min = other.Min
	}
	o.Max = max(o.Max, other.Max)
	o.Delivered += other.Delivered
	o.OnTime += other.OnTime
	o.Lost += other.Lost
	o.Cost += other.Cost
	o.Seconds += other.Seconds
	o.Delays = o.Delays.Plus(other.Delays, 1)
}

// Percentile returns the delay within which that percentage of messages was
// delivered, to 1% or 64 ns.
func (o Outcome) Percentile(percent float64) time.Duration {
	return min(max(o.Delays.Quantile(percent/100), o.Min), o.Max)
}

// maxUnpriced bounds a ledger that fills faster than its cost calculator ticks.
const maxUnpriced = 1024

// Ledger turns a sink's delays into costs. It is safe for concurrent use.
type Ledger struct {
	cost qos.Func

	mu       sync.Mutex
	unpriced []Deliveries
	outcome  Outcome
	delays   Histogram
}

// NewLedger returns an empty ledger.
func NewLedger(cost qos.Func) *Ledger { return &Ledger{cost: cost} }

// Record notes deliveries, to be priced later.
func (l *Ledger) Record(deliveries []Deliveries) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unpriced = append(l.unpriced, deliveries...)
	if len(l.unpriced) >= maxUnpriced {
		l.price()
	}
}

// Outcome prices what has been recorded and returns the totals, and with
// histogram the distribution of the delays too.
func (l *Ledger) Outcome(histogram bool) Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.price()
	outcome := l.outcome
	if histogram {
		outcome.Delays = Histogram{}.Plus(l.delays, 1)
	}
	return outcome
}

func (l *Ledger) price() {
	if len(l.unpriced) == 0 {
		return
	}
	o := &l.outcome
	if o.Delivered == 0 {
		o.Min = l.unpriced[0].Delay
	}
	knee, hasKnee := l.cost.Knee()
	for _, d := range l.unpriced {
		count := int64(d.Count)
		o.Delivered += count
		if !hasKnee || d.Delay <= knee {
			o.OnTime += count
		}
		o.Cost += l.cost.Cost(d.Delay) * float64(count)
		o.Seconds += float64(d.Delay) * float64(count) / float64(time.Second)
		o.Min, o.Max = min(o.Min, d.Delay), max(o.Max, d.Delay)
		l.delays.record(d.Delay, count)
	}
	l.unpriced = l.unpriced[:0]
}
