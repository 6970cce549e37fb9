package stats

import (
	"math"
	"sync"
	"time"

	"github.com/actord/actord/qos"
)

// Deliveries is a number of messages that left a sink after the same delay.
type Deliveries struct {
	Delay time.Duration
	Count int
	Class uint8
	// Along says that they are values which came along in a batch. That counts as one message, as late as its oldest.
	Along bool
}

// Outcome is what the messages that ended at a stage cost. It is plain data.
type Outcome struct {
	Delivered int64
	OnTime    int64 // delivered within the knee; all, if the cost has none
	Lost      int64 // dropped or failed, counted once for each sink that they missed
	// Values and LateValues count each value of a batch, as do the figures below.
	Values, LateValues int64
	Close              int64   // values that took longer than the ledger was told to note
	Cost               float64 // of the delivered and the lost
	Seconds            float64 // the sum of the delays
	Min, Max           time.Duration
	Delays             Histogram // empty unless asked for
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
	o.Values += other.Values
	o.LateValues += other.LateValues
	o.Close += other.Close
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
	mu       sync.Mutex
	unpriced []Deliveries
	accounts []account // one for each class
}

type account struct {
	cost       qos.Func
	closeAfter time.Duration
	outcome    Outcome
	delays     Histogram
}

// NewLedger returns an empty ledger, given the sink's own cost and then those of its classes.
func NewLedger(costs ...qos.Func) *Ledger {
	l := new(Ledger)
	for _, cost := range costs {
		l.accounts = append(l.accounts, account{cost: cost, closeAfter: math.MaxInt64})
	}
	return l
}

// NoteClose has the values of a class that take longer than a delay counted as close. It is called before any is recorded.
func (l *Ledger) NoteClose(class int, after time.Duration) { l.accounts[class].closeAfter = after }

// Record notes deliveries, to be priced later.
func (l *Ledger) Record(deliveries []Deliveries) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unpriced = append(l.unpriced, deliveries...)
	if len(l.unpriced) >= maxUnpriced {
		l.price()
	}
}

// Outcome prices what has been recorded and returns the totals of a class, and with
// histogram the distribution of its delays too.
func (l *Ledger) Outcome(class int, histogram bool) Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.price()
	outcome := l.accounts[class].outcome
	if histogram {
		outcome.Delays = Histogram{}.Plus(l.accounts[class].delays, 1)
	}
	return outcome
}

func (l *Ledger) price() {
	for _, d := range l.unpriced {
		a, count := &l.accounts[d.Class], int64(d.Count)
		o := &a.outcome
		knee, hasKnee := a.cost.Knee()
		late := hasKnee && d.Delay > knee
		if o.Values == 0 {
			o.Min = d.Delay
		}
		if o.Values += count; late {
			o.LateValues += count
		}
		if d.Delay > a.closeAfter {
			o.Close += count
		}
		if !d.Along {
			if o.Delivered += count; !late {
				o.OnTime += count
			}
		}
		o.Cost += a.cost.Cost(d.Delay) * float64(count)
		o.Seconds += float64(d.Delay) * float64(count) / float64(time.Second)
		o.Min, o.Max = min(o.Min, d.Delay), max(o.Max, d.Delay)
		a.delays.record(d.Delay, count)
	}
	l.unpriced = l.unpriced[:0]
}
