// Command peers runs the same work on actord, on goroutines and channels, on
// rill and on plain Proto.Actor, and prints the medians and their ratios.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	actord = peer{"actord", onActord}
	rivals = []peer{{"channels", sideBySide(onChannels)}, {"rill", sideBySide(onRill)}, {"Proto.Actor", onProtoActor}}
	limit  = peer{"batched", sideBySide(onBatchedChannels)}

	channels, all = rivals[:1:1], append(slices.Clip(rivals), limit)
)

// measure runs once on a peer, and returns one value for each of its trial's figures.
type measure func(on peer, s scale) ([]float64, error)

// scale shrinks a trial, for a test of the harness.
type scale float64

func (s scale) count(n int) int                    { return max(int(float64(n)*float64(s)), 1) }
func (s scale) time(d time.Duration) time.Duration { return time.Duration(float64(d) * float64(s)) }

type trial struct {
	key     string
	measure measure
	figures []figure
	// against is the peers that can do the work. Batches would never fill with alerts.
	against []peer
}

func trials() []trial {
	alert, bulk := calibrate(20*time.Microsecond), calibrate(200*time.Microsecond)
	alerts := func(how string) []figure {
		return []figure{{"alert p99, " + how, delay}, {"  bulk rate beside it", perSecond}}
	}
	// Long enough for the collector to run several times.
	realWork := func(customers int, windowed bool) measure {
		return alertsBesideBulk(fromTimer, 4000, alert, ordersOf(customers, windowed))
	}
	return []trial{
		{"orders", realWork(2_000_000, false), alerts("beside JSON into 2 million keys"), channels},
		{"panes", realWork(2_000_000, true), alerts("the same in windows"), channels},
		{"few", realWork(4000, false), alerts("the same with 4,000 keys"), channels},
		{"memory", memory, []figure{{"memory, 10 million int64 keys", bytesEach}, {"  string keys", bytesEach}}, channels},
		{"slice", trivial(true), []figure{{"four trivial stages, from a slice", perSecond}}, all},
		{"emit", trivial(false), []figure{{"the same, one Emit at a time", perSecond}}, all},
		{"windows", windows(false), []figure{{"tumbling windows, 10,000 keys", perSecond}}, all},
		{"fused", windows(true), []figure{{"  the peers with no stage for time", perSecond}}, all},
		{"busy", busyCores(calibrate(10 * time.Microsecond)), []figure{{"stages of 10 µs, all cores busy", perSecond}}, all},
		{"timer", alertsBesideBulk(fromTimer, 1000, alert, twoForEachCore(bulk.step, 1)), alerts("from a timer"), rivals},
		{"socket", alertsBesideBulk(fromSocket, 1000, alert, twoForEachCore(bulk.step, 1)), alerts("from a TCP socket"), rivals},
		{"flood", alertsBesideBulk(fromTimer, 1000, alert, twoForEachCore(increment, 64)), alerts("beside trivial bulk"), rivals},
		{"idle", idleTrips(100_000, 0), []figure{{"one message through an idle flow", delay}}, rivals},
		{"asleep", idleTrips(400, time.Millisecond), []figure{{"  after the process has slept for 1 ms", delay}}, rivals},
		{"flows", manyFlows, []figure{{"10 busy flows", perSecond}, {"1,000 busy flows", perSecond}, {"  1,000 against 10", plain}}, rivals},
	}
}

// medians runs a trial on each peer in turn, several times over, so that a
// change in the machine's mood falls on all alike. It returns figures by peer.
func (t trial) medians(rounds int, s scale) (map[string][]float64, error) {
	samples := map[string][][]float64{}
	for range rounds {
		for _, on := range append([]peer{actord}, t.against...) {
			runtime.GC()
			values, err := t.measure(on, s)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", t.key, on.name, err)
			}
			samples[on.name] = append(samples[on.name], values)
		}
	}
	medians := map[string][]float64{}
	for name, runs := range samples {
		for i := range t.figures {
			slices.SortFunc(runs, func(a, b []float64) int { return cmp.Compare(a[i], b[i]) })
			medians[name] = append(medians[name], runs[len(runs)/2][i])
		}
	}
	return medians, nil
}

func run(args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("peers", flag.ExitOnError)
	rounds := flags.Int("rounds", 5, "runs of each trial on each peer")
	only := flags.String("only", "", "trials to run, such as slice,emit; by default all")
	size := flags.Float64("scale", 1, "multiplies the length of each run")
	_ = flags.Parse(args) // exits by itself
	if *rounds < 1 || !(*size > 0 && *size <= 10) {
		return errors.New("--rounds must be 1 or more, and --scale above 0 and at most 10")
	}
	chosen, err := choose(trials(), *only)
	if err != nil {
		return err
	}

	results := newResults(append([]peer{actord}, all...))
	for _, t := range chosen {
		fmt.Fprintln(stderr, "running", t.key)
		medians, err := t.medians(*rounds, scale(*size))
		if err != nil {
			return err
		}
		results.add(t.figures, medians)
	}
	fmt.Fprintf(stdout, "%s\nMedians of %d runs, on %d cores, %s %s/%s.\n",
		results.table, *rounds, runtime.GOMAXPROCS(0), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}

func choose(trials []trial, keys string) (chosen []trial, err error) {
	if keys == "" {
		return trials, nil
	}
	var known []string
	for _, t := range trials {
		known = append(known, t.key)
	}
	for key := range strings.SplitSeq(keys, ",") {
		i := slices.Index(known, key)
		if i < 0 {
			return nil, fmt.Errorf("there is no trial %q; there are %s", key, strings.Join(known, ", "))
		}
		chosen = append(chosen, trials[i])
	}
	return chosen, nil
}

func main() {
	var err error
	if setting := os.Getenv(senderEnv); setting != "" {
		err = sendAlerts(setting)
	} else {
		err = run(os.Args[1:], os.Stdout, os.Stderr)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}
