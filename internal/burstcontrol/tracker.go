package burstcontrol

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/burst"
)

// A rate is a surge when it is both a large ratio above its forecast, and
// further above it than noise would take it. It then stays one, and a flow
// that is late becomes one, at half those margins.
const (
	surgeExcess = 0.5
	// surgeMargin is between square roots of counts, whose Poisson noise is 0.5.
	surgeMargin = 2.0
	// surgeErrors is the margin in mean absolute errors, for noisier flows.
	surgeErrors = 5
	errorMemory = 32 // slots
	// settlingHorizons is how long a burst lasts, with no need of a limit,
	// before it counts as the flow's ordinary state.
	settlingHorizons = 10
	// maxPending is how many slots may await the messages of a held source.
	maxPending = 4096
	maxAhead   = 60 // slots of forecast in a status
)

// tracker is all that is known of one flow.
type tracker struct {
	name       string
	forecaster *burst.Forecaster
	horizon    int       // in slots
	next       int64     // the first slot that the forecaster has not seen
	pending    []float64 // counts from next on, which a held source may yet add to
	stages     []stageMeans
	restored   bool // and not measured since
	meanError  float64

	slot     int64   // the latest measured
	present  float64 // messages offered in it
	expected float64
	sure     bool
	held     bool
	late     bool
	surging  bool
	onset    bool // the surge began in this slot
	burstAge int  // slots for which it has burst with no limit

	limit     float64 // messages a second, or 0
	roomFor   int     // slots for which the limit has not been needed
	decidedAt int64
	decided   bool // its present burst has had a decision
	calmFor   int
}

func (t *tracker) bursting() bool { return t.surging || t.late }

func (t *tracker) status(slot time.Duration) burst.Status {
	s := burst.Status{Name: t.name, Rate: t.present / slot.Seconds(), HasForecast: t.sure, Bursting: t.bursting(), Limit: t.limit}
	if t.sure {
		s.Forecast = t.expected / slot.Seconds()
		s.Ahead = make([]float64, min(t.horizon, maxAhead))
		for k := range s.Ahead {
			count, _ := t.forecast(t.slot + 1 + int64(k))
			s.Ahead[k] = count / slot.Seconds()
		}
	}
	return s
}

func (t *tracker) settled() bool {
	return t.burstAge > settlingHorizons*t.horizon
}

// forecast returns the messages expected in a slot.
func (t *tracker) forecast(slot int64) (float64, bool) {
	return t.forecaster.Forecast(int(slot - t.next + 1))
}

// measure takes in the flow's figures, which cover length slots up to slot.
func (t *tracker) measure(f *Flow, slot int64, length float64, records []Record) []Record {
	first := slot + 1 - max(1, int64(math.Round(length)))
	reached := t.next + int64(len(t.pending))
	if first > reached || slot < reached-1 {
		records = t.flush(len(t.pending), records)
		t.moveTo(first)
	}
	t.slot, t.held, t.late = slot, f.Held, f.Late > 0
	t.present = float64(f.Offered) / length
	t.expected, t.sure = t.forecast(slot)
	t.detect()
	t.measureStages(f.Stages)
	return t.record(f, records)
}

func (t *tracker) moveTo(slot int64) {
	t.forecaster.Skip(slot - t.next)
	t.next = slot
}

func (t *tracker) detect() {
	deviation := math.Sqrt(t.present) - math.Sqrt(t.expected)
	margin, excess := max(surgeMargin, surgeErrors*t.meanError), surgeExcess
	if t.surging || t.late {
		margin, excess = margin/2, excess/2
	}
	was := t.surging
	t.surging = t.sure && deviation > margin && t.present > (1+excess)*t.expected
	t.onset = t.surging && !was
	if !was && !t.held {
		t.meanError += (min(math.Abs(deviation), margin) - t.meanError) / errorMemory
	}
	if t.limit > 0 && t.held {
		t.surging = t.surging || was // the limit hides its true rate
	}

	t.burstAge++
	t.calmFor++
	if t.bursting() {
		t.calmFor = 0
	}
	if !t.bursting() || t.limit > 0 {
		t.burstAge = 0
	}
	if t.onset || t.calmFor > t.horizon {
		t.decided = false
	}
}

// record adds to the history. A limit must not teach it, so while a source is
// held its messages count in the slots of their birth, and a slot is recorded
// only once the source has passed it. Without birth times it is left out.
func (t *tracker) record(f *Flow, records []Record) []Record {
	wasHeld := len(t.pending) > 0
	count := t.present
	if f.Held || wasHeld {
		count = 0
	}
	for t.next+int64(len(t.pending)) <= t.slot {
		t.pending = append(t.pending, count)
	}
	if !f.Held && !wasHeld || len(t.pending) == 0 {
		return t.flush(len(t.pending), records)
	}

	latest := len(t.pending) - 1
	placed, passed := 0, 0
	for ago, n := range f.BornAgo {
		// One slot's grace is for messages born just before the hold began.
		if i := latest - max(ago, 0); i >= -1 {
			t.pending[max(i, 0)] += float64(n)
			placed, passed = placed+n, max(passed, i)
		}
	}
	if placed < f.Offered || len(t.pending) > maxPending || !f.Held && !slices.ContainsFunc(t.pending, isPositive) {
		for i := range t.pending {
			t.pending[i] = math.NaN()
		}
		passed = latest
	}
	if !f.Held {
		passed = len(t.pending)
	}
	return t.flush(passed, records)
}

func isPositive(count float64) bool { return count > 0 }

// flush moves the first n pending slots to the history.
func (t *tracker) flush(n int, records []Record) []Record {
	for _, count := range t.pending[:n] {
		if t.surging && !t.settled() {
			t.forecaster.ObserveBurst(count)
		} else {
			t.forecaster.Observe(count)
		}
		if !math.IsNaN(count) {
			records = append(records, Record{t.name, t.next, count})
		}
		t.next++
	}
	t.pending = slices.Delete(t.pending, 0, n)
	return records
}

// stageMeans has sums that decay, and whose ratios are the stage's means.
type stageMeans struct {
	in, out, busy float64
	waiting       int  // at the end of the latest slot
	neverEmpty    bool // in that slot
}

func (t *tracker) measureStages(stages []Stage) {
	const kept = 0.8 // of the sums, in each slot with messages
	if len(t.stages) != len(stages) {
		t.stages = make([]stageMeans, len(stages))
	}
	for i, s := range stages {
		m := &t.stages[i]
		m.waiting, m.neverEmpty = s.Waiting, s.In > 0 && m.waiting > s.In
		if s.In > 0 || s.Out > 0 || len(s.Inputs) == 0 && t.present > 0 {
			m.in, m.out, m.busy = kept*m.in+float64(s.In), kept*m.out+float64(s.Out), kept*m.busy+s.Busy.Seconds()
		}
	}
}
