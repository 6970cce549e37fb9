//go:build unix

package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/runtime"
)

// A rig is a cluster of real processes, each behind a proxy that can cut its connections.
type rig struct {
	t       *testing.T
	spec    nodeSpec
	proxies map[string]*proxy
	nodes   map[string]*nodeProcess

	mu      sync.Mutex
	arrived []numbered
	report  *runtime.FlowReport
	log     strings.Builder
}

type nodeProcess struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

func newRig(t *testing.T, spec nodeSpec) *rig {
	t.Parallel()
	r := &rig{t: t, spec: spec, proxies: map[string]*proxy{}, nodes: map[string]*nodeProcess{}}
	for _, name := range []string{"a", "b", "c"} {
		r.proxies[name] = newProxy(t)
	}
	t.Cleanup(func() {
		if strings.Contains(r.logged(), "DATA RACE") || t.Failed() {
			t.Errorf("the nodes said:\n%s", r.logged())
		}
	})
	return r
}

// A nodeLog labels what one node writes.
type nodeLog struct {
	rig  *rig
	name string
}

func (l nodeLog) Write(text []byte) (int, error) {
	l.rig.mu.Lock()
	defer l.rig.mu.Unlock()
	for line := range strings.Lines(string(text)) {
		fmt.Fprintf(&l.rig.log, "%s: %s", l.name, line)
	}
	return len(text), nil
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) start(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.startAs(name, r.spec)
	}
}

// startAs starts a node. Only b and c are told of another: of a, and of b.
func (r *rig) startAs(name string, spec nodeSpec) {
	r.t.Helper()
	spec.Cluster.Node, spec.Cluster.Advertise = name, r.proxies[name].addr()
	if seed, ok := map[string]string{"b": "a", "c": "b"}[name]; ok {
		spec.Cluster.Join = []string{r.proxies[seed].addr()}
	}
	// The port is free when it is chosen, and another test may take it before the node does.
	for range 5 {
		tcp, udp := listenOnBoth(r.t)
		spec.Cluster.Listen = tcp.Addr().String()
		_, _ = tcp.Close(), udp.Close()
		if r.launch(name, spec) {
			r.proxies[name].lead(spec.Cluster.Listen)
			return
		}
		<-r.nodes[name].done
	}
	r.t.Fatalf("node %s does not start", name)
}

func (r *rig) launch(name string, spec nodeSpec) (ready bool) {
	text, _ := json.Marshal(spec)
	p := &nodeProcess{cmd: exec.Command(os.Args[0]), done: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), nodeVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
	p.cmd.Stderr = nodeLog{r, name}
	_, _ = p.cmd.StdinPipe() // neither fails before Start
	stdout, _ := p.cmd.StdoutPipe()
	if err := p.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.nodes[name] = p
	r.t.Cleanup(func() { _ = p.cmd.Process.Kill(); <-p.done })
	lines := json.NewDecoder(stdout)
	var first nodeLine
	_ = lines.Decode(&first) // then it is not ready
	go func() {
		for line := (nodeLine{}); lines.Decode(&line) == nil; line = (nodeLine{}) {
			r.mu.Lock()
			if r.report = line.Report; line.Arrived != nil {
				r.arrived = append(r.arrived, *line.Arrived)
			}
			r.mu.Unlock()
		}
		p.err = p.cmd.Wait()
		r.proxies[name].lead("") // its port may soon be another test's
		close(p.done)
	}()
	return first.Ready
}

func (r *rig) signal(signal syscall.Signal, names ...string) {
	r.t.Helper()
	for _, name := range names {
		if err := r.nodes[name].cmd.Process.Signal(signal); err != nil {
			r.t.Fatalf("node %s: %v", name, err)
		}
	}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 90*time.Second {
			for _, p := range r.nodes {
				_ = p.cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
			}
			time.Sleep(time.Second)
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) awaitExit(name string) error {
	r.t.Helper()
	r.await("node "+name+" to exit", func() bool {
		select {
		case <-r.nodes[name].done:
			return true
		default:
			return false
		}
	})
	return r.nodes[name].err
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	r.await("a log of "+text, func() bool { return strings.Contains(r.logged(), text) })
}

// stop shuts nodes down together, and expects that to go well.
func (r *rig) stop(names ...string) {
	r.t.Helper()
	r.signal(syscall.SIGTERM, names...)
	for _, name := range names {
		if err := r.awaitExit(name); err != nil {
			r.t.Fatalf("node %s: %v", name, err)
		}
	}
}

func (r *rig) kill(name string) {
	r.signal(syscall.SIGKILL, name)
	_ = r.awaitExit(name)
}

func (r *rig) sunk() []numbered {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.arrived)
}

// awaitFlow waits until more numbers, counted by that node, have reached the sink.
func (r *rig) awaitFlow(by string) {
	r.t.Helper()
	from := len(r.sunk())
	r.await("numbers counted by "+by, func() bool {
		return len(slices.DeleteFunc(slices.Clone(r.sunk()[from:]), func(v numbered) bool { return v.By != by })) >= 25
	})
}

// finish drains the job, unless its owner has already stopped.
func (r *rig) finish() runtime.FlowReport {
	r.t.Helper()
	_ = r.nodes["a"].cmd.Process.Signal(syscall.SIGTERM)
	if err := r.awaitExit("a"); err != nil {
		r.t.Fatalf("the owner: %v", err)
	}
	return *r.report
}

// wantExactlyOnce checks that each number came once, in its key's order, with no state lost.
func (r *rig) wantExactlyOnce() {
	r.t.Helper()
	report := r.finish()
	var seen [numberKeys]int
	for _, v := range r.sunk() {
		key := v.N % numberKeys
		if v.N != key+numberKeys*seen[key] || v.Count != seen[key]+1 {
			r.t.Fatalf("got %+v after %d of its key", v, seen[key])
		}
		seen[key]++
	}
	if int64(len(r.sunk())) != report.Emitted || len(report.Losses) > 0 {
		r.t.Errorf("%d of %d came, with losses %q", len(r.sunk()), report.Emitted, report.Losses)
	}
}

// wantAtLeastOnce checks that each number came, and that the report owns up to c's state.
func (r *rig) wantAtLeastOnce() {
	r.t.Helper()
	report, seen := r.finish(), map[int]bool{}
	for _, v := range r.sunk() {
		seen[v.N] = true
	}
	if int64(len(seen)) != report.Emitted || slices.Max(slices.Collect(maps.Keys(seen))) != len(seen)-1 {
		r.t.Errorf("%d of %d came", len(seen), report.Emitted)
	}
	if !strings.Contains(strings.Join(report.Losses, "\n"), `node "c" died: the state that stage "count" kept there was lost`) {
		r.t.Errorf("losses = %q", report.Losses)
	}
}
