// Package model_test checks every feature of package flow together, against a reference interpreter.
//
// Each seed gives a scenario: a random graph, its input, and a history of crashes, drains, upgrades and growing input.
// The real flow plays that in virtual time. Whenever it has settled, and at the end, its committed output and its state
// must be among those that the interpreter allows.
//
//	interpreter_test.go, interpreter_time_test.go    what each operator means: the specification
//	value_test.go, state_test.go                     the user's values, functions and state
//	operators_test.go, operators_time_test.go        how each operator is drawn and built; add new ones here
//	sources_test.go, input_test.go                   the sources, and their slow or silent partitions
//	graph_test.go, build_test.go                     drawing a graph, and making its flow
//	history_test.go, check_test.go                   playing a history, and comparing the results
//	api_test.go                                      that nothing in package flow is left out
//
// To try more seeds:
//
//	go test ./integration/model -run Model -seeds 10000 -timeout 1h
package model_test

import (
	"flag"
	"fmt"
	goruntime "runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/internal/state"
)

const seedsUnderRace = 250

var (
	first    = flag.Uint64("first", 1, "the first seed to try")
	seeds    = flag.Uint64("seeds", race.Choose[uint64](1000, seedsUnderRace), "how many seeds to try")
	patience = flag.Duration("patience", time.Minute, "the real time after which a seed is taken to be spinning")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFlowsDoWhatTheModelAllows(t *testing.T) {
	if race.Enabled {
		// The race detector of Go 1.26 can crash if two cores find timers of one bubble due at once.
		defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	}
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { try(t, seed) })
	}
}

func try(t *testing.T, seed uint64) {
	sc, log := drawScenario(seed), new(fake.Transcript)
	lowerThresholds(t, newDice(seed, 2))
	explain := func() string {
		// Goroutines are scheduled anew each time, so a fault that needs a race may need several tries.
		return fmt.Sprintf("%v\nthresholds: %d keys are not packed, and a train has up to %d messages\nlog:\n%v"+
			"to replay: go test ./integration/model -run Model -first %d -seeds 1 -count 20", sc, state.Objects, plan.LongestTrain, log, seed)
	}
	defer func() {
		if t.Failed() {
			t.Log(explain())
		}
	}()

	// Virtual time stands still while any goroutine runs, so only a real timer can find one that spins.
	watchdog := time.AfterFunc(*patience, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d has not finished in %v of real time\n%s", seed, *patience, explain()))
	})
	defer watchdog.Stop()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(clockTime))
		play(t, sc, log)
	})
}

// lowerThresholds has a few values take the paths that otherwise need thousands.
func lowerThresholds(t *testing.T, d dice) {
	objects, train := state.Objects, plan.LongestTrain
	t.Cleanup(func() { state.Objects, plan.LongestTrain = objects, train })
	state.Objects = pick(d, 1, 2, 8, objects)
	plan.LongestTrain = pick(d, 1, 3, train, train)
}
