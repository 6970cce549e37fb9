//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/runtime/admin"
)

// startNode runs actord serve until stop, which wants a clean drain.
func startNode(t *testing.T, args ...string) (address, dashboard string, stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	node := exec.CommandContext(ctx, "actord", append([]string{"serve", "--admin", ":0", "--drain-timeout", "1m"}, args...)...)
	node.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	pipe, _ := node.StderrPipe()
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cancel)
	var log strings.Builder
	lines := bufio.NewScanner(pipe)
	for lines.Scan() {
		log.WriteString(lines.Text() + "\n")
		if found := regexp.MustCompile(`address=(\S+) dashboard=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			return found[1], found[2], func() {
				_ = node.Process.Signal(syscall.SIGTERM)
				for lines.Scan() {
					log.WriteString(lines.Text() + "\n")
				}
				if err := node.Wait(); err != nil || !strings.Contains(log.String(), "msg=stopped") {
					t.Errorf("%v after\n%s", err, &log)
				}
			}
		}
	}
	t.Fatalf("%v after\n%s", node.Wait(), &log)
	return
}

func TestServeRunsAScenarioOnTwoNodesUntilSIGTERM(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pair.yaml")
	if err := os.WriteFile(file, []byte(`
messages: 1
servers: {db: {node: b}}
flows:
  - name: ticks
    every: 10ms
    cost: {kind: linear, slope: 1}
    stages: [{name: parse, server: app, service: 10us}, {name: store, server: db, service: 10us}]
`), 0o600); err != nil {
		t.Fatal(err)
	}
	address, dashboard, stopOwner := startNode(t, file, "--node", "a", "--min-nodes", "2")
	_, _, stopOther := startNode(t, file, "--node", "b", "--join", address)

	var status admin.Status
	for len(status.Flows) == 0 || status.Flows[0].Delivered < 5 {
		out, err := exec.Command("actord", "status", "--json", "--admin", dashboard).Output()
		if err != nil || json.Unmarshal(out, &status) != nil {
			t.Fatalf("%v: %s", err, out)
		}
		time.Sleep(100 * time.Millisecond)
	}
	out, _ := exec.Command("actord", "status", "--admin", dashboard).Output()
	for _, want := range []string{`node a: ready`, `ticks +running`, `ticks +parse +app on a`, `ticks +store +db on b`} {
		if !regexp.MustCompile("(?m)^" + want).Match(out) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
	stopOwner()
	stopOther()
}

func TestServeDrainsThoughTheReaderOfItsLogHasGone(t *testing.T) {
	node := exec.CommandContext(t.Context(), "actord", "serve", "alerts", "--admin", "off", "--drain-timeout", "1m")
	pipe, _ := node.StderrPipe()
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(pipe); lines.Scan() && !strings.Contains(lines.Text(), "msg=ready"); { //nolint:revive // the condition is the work
	}
	if err := errors.Join(pipe.Close(), node.Process.Signal(syscall.SIGINT), node.Wait()); err != nil {
		t.Error(err)
	}
}
