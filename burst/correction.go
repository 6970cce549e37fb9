package burst

import "math"

// A forecast is a baseline, plus a smoothed deviation from it that fades with
// the horizon. Every combination of the three is scored on the flow's own
// past, and the best so far is used, so no constant is fitted to any one kind
// of series. The arithmetic is on square roots, where the noise of a count is
// the same at every rate and one spike does not outweigh all else.
const (
	onProfile         = iota
	onSmoothedProfile // for noisy rates
	onScaledProfile   // for a pattern that grows or shrinks
	onLastPeriod      // for a pattern whose shape drifts
	onLevel           // for rates with no pattern
	baselines
)

var (
	smoothings = [...]float64{1, 0.5, 0.25, 0.12, 0.06, 0.03} // weight of the newest deviation
	fades      = [...]float64{0.01, 0.2, 0.4, 0.6, 0.8, 1}    // part left at the horizon
)

const (
	levelMemory = 256  // slots
	scoreMemory = 4096 // slots
	maxScale    = 10
)

// usual is what earlier periods say of one slot, as square roots of rates.
type usual struct{ exact, smoothed, last float64 }

var unknown = usual{math.NaN(), math.NaN(), math.NaN()}

// usualAt reads the profile around slot. last is the rate a period earlier.
func usualAt(slot int, rateAt func(slot int) float64, last float64) usual {
	exact := rateAt(slot)
	if math.IsNaN(last) {
		last = exact
	}
	sum, weight := 0.0, 0.0
	for i, w := range [...]float64{1, 2, 3, 2, 1} {
		if root := math.Sqrt(rateAt(slot + i - 2)); !math.IsNaN(root) {
			sum, weight = sum+w*root, weight+w
		}
	}
	return usual{math.Sqrt(exact), sum / weight, math.Sqrt(last)}
}

type deviations [baselines][len(smoothings)]float64

// outlook is what was known when a slot lay a horizon ahead.
type outlook struct {
	made       bool
	base       [baselines]float64
	deviations deviations
}

type choice struct{ baseline, smoothing, fade int }

type correction struct {
	horizon          int
	seen             int
	level, spread    float64
	actual, profiled float64 // recent means; their ratio scales the profile
	deviations       deviations
	latest           int       // the slot that the deviations are from
	outlooks         []outlook // by slot, modulo the horizon
	scores           [baselines][len(smoothings)][len(fades)]float64
	best             choice
}

func newCorrection(horizon int) *correction {
	return &correction{horizon: horizon, outlooks: make([]outlook, horizon)}
}

func (c *correction) base(u usual) [baselines]float64 {
	if math.IsNaN(u.exact) {
		return [...]float64{c.level, c.level, c.level, c.level, c.level}
	}
	scale := 1.0
	if c.profiled > c.actual/maxScale {
		scale = c.actual / c.profiled
	}
	return [...]float64{u.exact, u.smoothed, u.exact * scale, u.last, c.level}
}

// observe takes each slot in turn, with the profile there and a horizon later.
func (c *correction) observe(slot int, rate float64, now, later usual) {
	earlier := &c.outlooks[slot%c.horizon]
	if math.IsNaN(rate) {
		earlier.made = false
		return
	}
	if earlier.made {
		c.score(earlier, rate)
	}
	root := math.Sqrt(rate)
	c.seen++
	weight := 1 / float64(min(c.seen, levelMemory))
	// Clipping each step makes the level a median rather than a mean.
	c.spread += weight * (math.Abs(root-c.level) - c.spread)
	c.level += weight * max(-c.spread, min(root-c.level, c.spread))
	if !math.IsNaN(now.exact) {
		c.actual += weight * (root - c.actual)
		c.profiled += weight * (now.exact - c.profiled)
	}
	for b, base := range c.base(now) {
		for s, smoothing := range smoothings {
			c.deviations[b][s] += smoothing * (root - base - c.deviations[b][s])
		}
	}
	c.latest = slot
	*earlier = outlook{true, c.base(later), c.deviations}
}

func (c *correction) score(o *outlook, rate float64) {
	least := math.Inf(1)
	for b := range baselines {
		for s := range smoothings {
			for f, fade := range fades {
				root := o.base[b] + fade*o.deviations[b][s]
				score := c.scores[b][s][f]*(1-1.0/scoreMemory) + math.Abs(root*root-rate)
				c.scores[b][s][f] = score
				if score < least {
					least, c.best = score, choice{b, s, f}
				}
			}
		}
	}
}

// bestScore is a sum of recent absolute errors.
func (c *correction) bestScore() float64 {
	return c.scores[c.best.baseline][c.best.smoothing][c.best.fade]
}

func (c *correction) forecast(slot int, u usual) float64 {
	left := math.Pow(fades[c.best.fade], float64(slot-c.latest)/float64(c.horizon))
	root := max(0, c.base(u)[c.best.baseline]+left*c.deviations[c.best.baseline][c.best.smoothing])
	return root * root
}
