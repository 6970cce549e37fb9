package burst

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Mode says what a burst leads to.
type Mode int

const (
	// Predict limits sources only if the backlog would break a deadline, and
	// lifts each limit when there is room.
	Predict Mode = iota
	// React allocates rates on every burst, and keeps them until the next.
	React
	// Off ignores bursts.
	Off
)

var modeNames = []string{Predict: "predict", React: "react", Off: "off"}

// String returns "predict", "react" or "off".
func (m Mode) String() string {
	if m < 0 || int(m) >= len(modeNames) {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return modeNames[m]
}

// MarshalText returns the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a burst mode; use off, react or predict", text)
	}
	*m = Mode(i)
	return nil
}

// HistorySlots is the most slots that are remembered of one flow: six days of
// seconds, or about a year of minutes.
const HistorySlots = 1 << 19

const (
	minSlot         = time.Millisecond
	maxSlot         = 366 * 24 * time.Hour
	maxHorizonSlots = 10_000
	maxPeriodSlots  = HistorySlots / 3
)

// Config sets up burst control. The zero value predicts, in slots of a second,
// 20 seconds ahead, and finds each flow's period by itself.
type Config struct {
	Mode Mode
	// Slot is how often rates are measured and decisions are made, at least
	// 1 ms. A burst goes unchecked for up to one slot, so keep it below the
	// deadlines that matter. The default is a second.
	Slot time.Duration
	// Horizon is how far ahead to look, from 1 to 10,000 slots. The default is 20 slots.
	Horizon time.Duration
	// Period is the time after which rates repeat, such as a day: a whole
	// number of slots, from 2 to a third of [HistorySlots]. At 0 it is found
	// from the history.
	Period time.Duration
	// Literal checks a burst as the paper does: it reacts to any slot in which
	// a server is over capacity, or a path takes longer than its deadline over
	// one slot's work.
	Literal bool
	// BarePattern forecasts from the pattern alone, as the paper does, with no
	// correction for the present deviation from it.
	BarePattern bool
	// NewMiner replaces the built-in pattern miner. Each miner that it returns
	// is to remember the given number of windows.
	NewMiner func(windows int) Miner
}

// Resolve returns c with its defaults filled in, or says what is wrong with it.
func (c Config) Resolve() (Config, error) {
	c.Slot = cmp.Or(c.Slot, time.Second)
	c.Horizon = cmp.Or(c.Horizon, 20*c.Slot)
	switch {
	case c.Mode < Predict || c.Mode > Off:
		return c, fmt.Errorf("burst: %v is not a mode; use Predict, React or Off", c.Mode)
	case c.Slot < minSlot || c.Slot > maxSlot:
		return c, fmt.Errorf("burst: the slot is %v; it must be from %v to a year", c.Slot, minSlot)
	case c.Horizon < c.Slot || c.Horizon/c.Slot > maxHorizonSlots:
		return c, fmt.Errorf("burst: the horizon is %v; it must be from 1 to %d slots of %v", c.Horizon, maxHorizonSlots, c.Slot)
	case c.Period == 0:
	case c.Period%c.Slot != 0 || c.Period/c.Slot < 2:
		return c, fmt.Errorf("burst: the period is %v; it must be a whole number of slots of %v, and at least 2", c.Period, c.Slot)
	case c.Period/c.Slot > maxPeriodSlots:
		return c, fmt.Errorf("burst: the period of %v is %d slots of %v, and the limit is %d; use a longer slot",
			c.Period, c.Period/c.Slot, c.Slot, maxPeriodSlots)
	}
	return c, nil
}

func (c Config) horizonSlots() int { return int(c.Horizon / c.Slot) }
