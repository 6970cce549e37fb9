//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"runtime/metrics"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
)

// node is what runs in a child.
type node struct {
	*runtime.Node
	role
	audit    audit
	held     atomic.Bool // the load adds no messages or jobs
	stopLoad func()

	started    time.Time
	goroutines int // before it started
	profiled   int // minutes
}

// obeyIfChild never returns in a child.
func obeyIfChild() {
	if dir := os.Getenv(durableVariable); dir != "" {
		if err := runDurably(dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	encoded, isChild := os.LookupEnv(roleVariable)
	if !isChild {
		return
	}
	orders := make(chan order)
	go func() {
		// The input closes however the conductor ends, so no child outlives it.
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- order(lines.Text())
		}
		os.Exit(0)
	}()
	n := &node{started: time.Now(), goroutines: goruntime.NumGoroutine()}
	err := json.Unmarshal([]byte(encoded), &n.role)
	if n.Profiles != "" {
		goruntime.MemProfileRate = 32 << 10 // fine enough to show a slow leak
	}
	if err == nil {
		n.Node, err = runtime.Start(context.Background(), n.options()...)
	}
	if err == nil && n.Monitored {
		n.Monitor()
	}
	for answers := json.NewEncoder(os.Stdout); err == nil; {
		err = answers.Encode(n.obey(<-orders))
	}
	fmt.Fprintf(os.Stderr, "node %s: %v\n", n.Name, err)
	os.Exit(1)
}

func (r role) options() []runtime.Option {
	opts := []runtime.Option{runtime.WithServer(database, 1)}
	if r.Cluster {
		opts = append(opts, runtime.WithCluster(runtime.ClusterConfig{Node: r.Name, Join: r.Join, FailAfter: r.FailAfter}))
	}
	if r.Burst {
		opts = append(opts, runtime.WithBurstControl(burst.Config{Slot: r.Slot, Period: r.Period}), runtime.WithDataDir(r.DataDir))
	}
	if r.SMBS {
		opts = append(opts, runtime.WithPolicy(policies.SMBS()))
	}
	return opts
}

func (n *node) obey(o order) (s status) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	switch o {
	case orderLoad:
		err = n.startLoad()
	case orderHost:
		err = n.hostIdleFlows()
	case orderIdle:
		err = n.workThenIdle(ctx)
	case orderHold:
		n.checkAccounts()
		n.held.Store(true)
	case orderResume:
		n.held.Store(false)
	case orderWeigh:
		s.Heap, s.Goroutines = liveHeap(), int64(goruntime.NumGoroutine())
		err = n.writeProfiles()
	case orderDrain:
		n.stopLoad()
		n.checkAccounts()
	case orderFinish:
		err = errors.Join(n.Shutdown(ctx), n.awaitNoGoroutines(ctx))
	}
	var usage syscall.Rusage
	if err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &usage)); err != nil {
		n.audit.breach("%s: %v", o, err)
	}
	s.Addr, s.CPU = n.Addr(), time.Duration(usage.Utime.Nano()+usage.Stime.Nano())
	s.Totals, s.Breaches = n.audit.collect()
	return s
}

func (n *node) checkAccounts() {
	report := n.Report()
	for _, f := range report.Flows {
		n.audit.checkStages(f)
	}
	if report.Burst.HistoryErr != "" {
		n.audit.breach("the history is not being saved: %s", report.Burst.HistoryErr)
	}
	n.audit.count(func(t *totals) { t.Limits = int64(report.Burst.Counts[burst.Limit]) })
}

func liveHeap() int64 {
	goruntime.GC()
	goruntime.GC() // which empties sync.Pools
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int64(live[0].Value.Uint64())
}

func (n *node) awaitNoGoroutines(ctx context.Context) error {
	for goruntime.NumGoroutine() > n.goroutines {
		if !pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("goroutines are left after Shutdown:\n%s", profile("goroutine", 1))
		}
	}
	return nil
}

func (n *node) writeProfiles() error {
	minute := int(time.Since(n.started).Minutes())
	if n.Profiles == "" || minute == n.profiled {
		return nil
	}
	n.profiled = minute
	prefix := filepath.Join(n.Profiles, fmt.Sprintf("%s-%dm", n.Name, minute))
	return errors.Join(
		os.WriteFile(prefix+".heap", []byte(profile("heap", 0)), 0o600),
		os.WriteFile(prefix+".goroutines", []byte(profile("goroutine", 1)), 0o600))
}

func profile(name string, debug int) string {
	var text strings.Builder
	_ = pprof.Lookup(name).WriteTo(&text, debug) // a Builder takes all that it is given
	return text.String()
}
