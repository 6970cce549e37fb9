// Nexmark runs the queries of the Nexmark benchmark on actord and on Apache Flink, checks that
// their results are equal, and compares their rates. It installs Flink with micromamba if need be.
//
//	go run . [--events N] [--queries 4,5] [--json] [--chart FILE.svg]
//	go run . --mixed [--events N]
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const fewestEvents, mostEvents = 1000, 1_000_000_000

type options struct {
	events             int
	seed               uint64
	queries            []int
	interval           time.Duration
	json, mixed, alone bool
	chart, java, child string
}

func main() {
	var o options
	flag.IntVar(&o.events, "events", 1_000_000, "how many events; each takes about 1 kB of memory")
	flag.Uint64Var(&o.seed, "seed", 1, "which events")
	flag.Func("queries", "run only these `numbers`, such as 4,5,7", o.choose)
	flag.DurationVar(&o.interval, "checkpoint-every", 0, "for both engines (default: a quarter of actord's time for the query)")
	flag.BoolVar(&o.json, "json", false, "print JSON")
	flag.BoolVar(&o.mixed, "mixed", false, "run q2 at a steady rate, while q4, q5 and q7 catch up on all the events")
	flag.BoolVar(&o.alone, "no-flink", false, "run only actord, and compare its results with a plain evaluation")
	flag.StringVar(&o.chart, "chart", "", "draw the ratios in this SVG `file`")
	flag.StringVar(&o.java, "java", "", "the JVM's `options`, in place of the usual collector and heap")
	flag.StringVar(&o.child, "child", "", "be actord's process for one run, which is given as `JSON`")
	if flag.Parse(); flag.NArg() > 0 || o.events < fewestEvents || o.events > mostEvents || o.interval != 0 && o.interval < shortestInterval {
		fmt.Fprintf(os.Stderr, "nexmark: it takes only flags, from %d to %d events, and checkpoints at least %v apart; see --help\n", fewestEvents, mostEvents, shortestInterval)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.execute(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "nexmark:", err)
		os.Exit(1)
	}
}

func (o *options) choose(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		number, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(name), "q"))
		if err != nil || number < 0 || number >= len(queries) {
			return fmt.Errorf("the queries are 0 to %d", len(queries)-1)
		}
		o.queries = append(o.queries, number)
	}
	return nil
}

func (o *options) execute(ctx context.Context) error {
	if o.child != "" {
		var r run
		if err := json.Unmarshal([]byte(o.child), &r); err != nil {
			return err
		}
		m, err := r.onActord(ctx)
		return cmp.Or(err, json.NewEncoder(os.Stdout).Encode(m))
	}
	if o.mixed {
		o.queries = []int{mixed}
	}
	for number, all := 0, o.queries == nil; all && number < len(queries); number++ {
		o.queries = append(o.queries, number)
	}
	results, err := o.race(ctx)
	if len(results) > 0 {
		err = errors.Join(err, o.show(os.Stdout, results))
	}
	for _, r := range results {
		if !r.Agrees {
			err = errors.Join(err, fmt.Errorf("the results of %s differ", r.Query))
		}
	}
	return err
}

// race returns what it has even after an error.
func (o *options) race(ctx context.Context) (results []comparison, err error) {
	dir, err := os.MkdirTemp("", "nexmark")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var rival flink
	if !o.alone {
		if rival, err = installFlink(ctx, os.Stderr, dir); err != nil {
			return nil, err
		} else if o.java != "" {
			rival.options = strings.Fields(o.java)
		}
	}
	r := run{File: filepath.Join(dir, "events"), Dir: filepath.Join(dir, "run"), Events: o.events}
	self, err := os.Executable()
	if err = cmp.Or(err, writeEvents(r.File, o.seed, o.events)); err != nil {
		return nil, err
	}
	expected := o.expect()
	for _, r.Query = range o.queries {
		r.Interval = o.interval
		described, _ := json.Marshal(r) // plain data cannot fail
		ours, err := r.measure(exec.CommandContext(ctx, self, "--child", string(described)))
		var theirs *measured
		if r.Interval = time.Duration(ours.IntervalMS) * time.Millisecond; err == nil && !o.alone && r.Query != 6 { // which Flink's SQL cannot say
			theirs = new(measured)
			*theirs, err = r.measure(rival.command(ctx, r))
		}
		if err != nil {
			return results, fmt.Errorf("%s: %w", nameOf(r.Query), err)
		}
		results = append(results, compare(r, expected[r.Query], ours, theirs))
		fmt.Fprintln(os.Stderr, results[len(results)-1].progress())
	}
	return results, nil
}

// expect evaluates the queries plainly, and then frees the memory for the engines.
func (o *options) expect() map[int]Tally {
	defer debug.FreeOSMemory()
	var events []Event
	generate(o.seed, o.events, func(e Event) { events = append(events, e) })
	p, expected := newPlain(events), map[int]Tally{}
	for _, number := range o.queries {
		parts := []int{number}
		if number == mixed {
			parts = bulkQueries
		}
		for _, part := range parts {
			expected[number] = expected[number].plus(p.evaluate(part))
		}
	}
	return expected
}
