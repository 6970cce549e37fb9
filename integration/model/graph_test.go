package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for the zone of the calendar windows
)

// step is one operator of a random graph, with all that decides its results.
// What must not change them, such as Parallel, is drawn anew for each run: see builder.tuning.
type step struct {
	name     string
	operator *operator
	inputs   []*step
	size     int // from 1 to 6; each operator makes its own use of it
	traits   []trait
	shape

	partitions []*partition // of a source
	tapped     bool         // its output is committed to a destination, and checked
}

// shape is what the generator knows of a step's output. It decides which operators can read it.
type shape struct {
	timed      bool // it is in event time
	tardy      bool // it may have values that are behind their watermarks
	future     bool // it may have values from the far future
	serial     bool // all its values are in one line
	labelled   bool // it is below Classes or FairBy
	replayable bool // some of it comes from a log or a slice
	terminal   bool // nothing may read it
	volume     int  // roughly how many values it has
}

// trait is an option of a step that the interpreter or the user's function must know of.
type trait string

var traits []trait // all of them

func newTrait(name trait) trait {
	traits = append(traits, name)
	return name
}

var (
	unordered      = newTrait("Unordered")
	retrying       = newTrait("Retry")    // some first attempts fail
	refusing       = newTrait("refusing") // some values fail for good, and are skipped
	slow           = newTrait("slow")
	eventTTL       = newTrait("EventTTL")
	retracting     = newTrait("RetractResult")
	linked         = newTrait("linked") // its state has two pointers to one object
	idling         = newTrait("IdleAfter")
	advancing      = newTrait("AdvanceWhenIdle")
	trustingFuture = newTrait("MaxAhead(a century)")
	sliding        = newTrait("Sliding")
	combining      = newTrait("Combine")
	daily          = newTrait("Daily")
	weekly         = newTrait("Weekly")
	monthly        = newTrait("Monthly")
	offset         = newTrait("Offset")
	overlapping    = newTrait("overlapping") // a sink that has replicas, and must still get the results of a key in order
	broadcast      = newTrait("Broadcast")
	sideOutput     = newTrait("side output") // its late values or failures are committed too
)

func (s *step) has(t trait) bool { return slices.Contains(s.traits, t) }

// give gives a step a trait if a condition holds, and returns that.
func (s *step) give(t trait, condition bool) bool {
	if condition {
		s.traits = append(s.traits, t)
	}
	return condition
}

func (s *step) source() *step {
	for len(s.inputs) > 0 {
		s = s.inputs[0]
	}
	return s
}

func (s *step) String() string {
	var inputs []string
	for _, in := range s.inputs {
		inputs = append(inputs, in.name)
	}
	return fmt.Sprintf("%s(%s) size %d %v", s.name, strings.Join(inputs, ", "), s.size, s.traits)
}

// Event times are whole hours, so many values tie, or lie on a boundary. They begin shortly before a day of 23 hours,
// a new week and a new month. The clock reads some months later.
const hour = int64(time.Hour)

var (
	zone, _   = time.LoadLocation("Europe/Berlin")
	firstTime = time.Date(2025, time.March, 29, 12, 0, 0, 0, time.UTC).UnixNano()
	clockTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	farFuture = time.Date(2062, time.March, 1, 0, 0, 0, 0, time.UTC).UnixNano()
)

func (s *step) span() int64           { return int64(s.size) * hour }
func (s *step) reach() int64          { return int64(s.size/2) * hour }
func (s *step) lateness() int64       { return int64(s.size/2) * hour }
func (s *step) ttl() int64            { return int64(s.size+2) * hour }
func (s *step) slidingSize() int64    { return int64(s.size+3) * hour }
func (s *step) slidingStep() int64    { return int64(s.size/2+2) * hour }
func (s *step) weekday() time.Weekday { return time.Weekday(s.size % 3) }

func (s *step) offset() int64 {
	if s.has(offset) {
		return 5 * hour
	}
	return 0
}

// dice is a seeded source of choices.
type dice struct{ *rand.Rand }

func newDice(seed, purpose uint64) dice { return dice{rand.New(rand.NewPCG(seed, purpose))} }

func (d dice) oneIn(n int) bool          { return d.IntN(n) == 0 }
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) milliseconds(choices ...time.Duration) time.Duration {
	return pick(d, choices...) * time.Millisecond
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// scenario is all that one seed decides: a graph, its input, and what befalls its job.
type scenario struct {
	seed        uint64
	mode        mode
	instalments int  // the input comes in so many parts
	idles       bool // its inputs have IdleAfter
	advances    bool // and AdvanceWhenIdle
	congested   bool // every destination is slow, so backlogs reach up to the sources
	steps       []*step
	history     []action
}

// mode is how a flow is run.
type mode string

const (
	once      mode = "not durable"
	unbroken  mode = "durable, and never stopped"
	following mode = "durable, following its input"
	keptOpen  mode = "durable, with KeepOpen" // each run reads what there is, and ends
)

func (sc *scenario) restarts() bool { return sc.mode == following || sc.mode == keptOpen }

func (sc *scenario) isRead(s *step) bool {
	return slices.ContainsFunc(sc.steps, func(other *step) bool { return slices.Contains(other.inputs, s) })
}

func (sc *scenario) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "graph (%s; congested: %t):\n", sc.mode, sc.congested)
	for _, s := range sc.steps {
		fmt.Fprintf(&text, "  %v\n", s)
		for _, p := range s.partitions {
			fmt.Fprintf(&text, "    %v\n", p)
		}
	}
	fmt.Fprintf(&text, "history: %v", sc.history)
	return text.String()
}

// generator draws a scenario.
type generator struct {
	dice
	*scenario
}

func drawScenario(seed uint64) *scenario {
	g := generator{newDice(seed, 0), &scenario{seed: seed}}
	g.mode = pick(g.dice, once, once, unbroken, following, following, following, following, following, keptOpen, keptOpen)
	g.instalments = g.between(1, 3)
	g.idles = g.oneIn(4)
	g.advances = g.idles && g.oneIn(3)
	if g.idles && !g.restarts() {
		g.instalments = 1 // see drawHistory
	}

	var readable []*step
	timed, labelled := !g.oneIn(4), g.oneIn(3)
	g.congested = g.oneIn(6) || labelled && g.oneIn(2)
	for range pick(g.dice, 1, 2, 2, 3) {
		in := g.drawInput(timed != g.oneIn(6))
		if labelled {
			in = g.add(pick(g.dice, classing, classing, sharing), in)
		}
		readable = append(readable, in)
	}
	for wanted := len(readable) + g.between(3, 7); len(readable) < wanted; {
		op := pick(g.dice, operators...)
		inputs := []*step{pick(g.dice, readable[len(readable)-1], pick(g.dice, readable...)), pick(g.dice, readable...)}
		switch s := g.add(op, inputs[:op.inputs]...); {
		case s == nil:
		case s.terminal:
			wanted--
		default:
			readable = append(readable, s)
		}
	}
	g.drawTaps()
	g.drawHistory()
	return g.scenario
}

// drawInput adds a source, and perhaps an EventTime, and returns the last of the steps.
func (g generator) drawInput(timed bool) *step {
	var s *step
	for s == nil {
		s = g.add(pick(g.dice, sources...))
	}
	if !timed {
		return s
	}
	// A value from the far future must not be the first to get a time. With no watermark
	// yet, its EventTTL would count from whichever one reached its stage next.
	if g.oneIn(3) && !s.future {
		s = g.add(orderedFilter, s)
	}
	return g.add(eventTime, s)
}

// add adds a step, unless its operator does not suit those inputs.
func (g generator) add(op *operator, inputs ...*step) *step {
	const maxVolume = 400
	s := &step{name: fmt.Sprint(op.name, len(g.steps)), operator: op, inputs: inputs, size: g.between(1, 6)}
	for i, in := range inputs {
		if i == 0 {
			s.shape = in.shape
			continue
		}
		s.serial = false
		s.tardy = s.tardy || in.tardy
		s.future = s.future || in.future
		s.replayable = s.replayable || in.replayable
		s.labelled = s.labelled || in.labelled
	}
	if !op.draw(g, s) || s.volume > maxVolume {
		return nil
	}
	g.steps = append(g.steps, s)
	return s
}

// drawTaps leaves some streams with one reader, since only those can be fused.
func (g generator) drawTaps() {
	for _, s := range g.steps {
		s.tapped = !g.isRead(s) || s.operator.chooses || g.oneIn(4)
	}
}
