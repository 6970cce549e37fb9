//go:build unix

package integration_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A trafficProgram is the path of the traffic monitor's binary.
type trafficProgram string

func TestTrafficMonitor(t *testing.T) {
	program := trafficProgram(filepath.Join(t.TempDir(), "traffic"))
	build := []string{"build", "-buildvcs=false", "-ldflags=-s", "-o", string(program)}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = append(build, "-race")
	}
	if out, err := exec.Command("go", append(build, "../examples/traffic")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	fixes := filepath.Join(t.TempDir(), "fixes.csv")
	if err := os.WriteFile(fixes, trafficFixes(), 0o600); err != nil {
		t.Fatal(err)
	}
	alone := program.start(t, "--input", fixes, "--json").result(t)

	t.Run("three nodes give the cells of one", func(t *testing.T) {
		program.start(t, "--input", fixes, "--json", "--nodes", "3").result(t).want(t, alone, "node-1", "node-2", "node-3")
	})
	t.Run("and so they do for Austin's buses", func(t *testing.T) {
		austin := filepath.Join("..", "..", "shared", "data", "gps", "capmetro_2016-12-16.csv")
		if _, err := os.Stat(austin); err != nil {
			t.Skipf("the real GPS data is not beside the repository: %v", err)
		} else if slices.Contains(build, "-race") {
			t.Skip("too slow under the race detector")
		}
		alone := program.start(t, "--input", austin, "--json").result(t)
		program.start(t, "--input", austin, "--json", "--nodes", "3").result(t).want(t, alone, "node-1", "node-2", "node-3")
	})
	t.Run("killed again and again, it ends with the same map and archive", func(t *testing.T) {
		whole, killed := t.TempDir(), t.TempDir()
		for _, dir := range []string{whole, killed} {
			if err := os.WriteFile(filepath.Join(dir, "archive.key"), bytes.Repeat([]byte("1"), 64), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		program.start(t, "--input", fixes, "--json", "--data-dir", whole).result(t).want(t, alone)
		for range 3 { // the replay takes 6 s, and a checkpoint is taken each second
			before := keptText(killed, "speeds")
			run := program.start(t, "--input", fixes, "--json", "--data-dir", killed, "--speedup", "1000")
			for keptText(killed, "speeds") == before && len(before) < len(keptText(whole, "speeds")) {
				time.Sleep(5 * time.Millisecond)
			}
			_ = run.Process.Kill()
			_ = run.wait(t)
		}
		last := program.start(t, "--input", fixes, "--json", "--data-dir", killed)
		last.await(t, `(going on from)`)
		last.result(t).want(t, alone)
		for _, folder := range []string{"archive", "alerts"} {
			if keptText(killed, folder) != keptText(whole, folder) || keptText(whole, "archive") == "" {
				t.Errorf("the %s differ", folder)
			}
		}
		other := program.start(t, "--data-dir", killed, "--input", "-")
		_, _ = other.stdin.Write(append(trafficFixes(), "car0,1800000000,51.5,0.1,3\n"...))
		_ = other.stdin.Close()
		other.await(t, `(holds a run on other fixes)`)
		_ = other.wait(t)
	})
	t.Run("on three durable nodes it survives the death of each", func(t *testing.T) {
		port, err := os.ReadFile(filepath.Join(os.Getenv("ACTORD_SERVERS"), "port"))
		if err != nil {
			t.Skip("it needs etcd; see .ci/servers")
		}
		first, _ := strconv.Atoi(strings.TrimSpace(string(port)))
		shared, nodes := t.TempDir(), map[string]*trafficRun{"a": nil, "b": nil, "c": nil}
		start := func(name string) {
			nodes[name] = program.start(t, "--input", fixes, "--json", "--speedup", "400", "--node", name, "--fail-after", "2s",
				"--etcd", fmt.Sprint("127.0.0.1:", first+5), "--checkpoints", shared)
		}
		for name := range nodes {
			start(name)
		}
		for name, node := range nodes { // the replay takes 15 s
			before := keptText(shared, "speeds")
			for end := time.Now().Add(5 * time.Second); keptText(shared, "speeds") == before && time.Now().Before(end); {
				time.Sleep(20 * time.Millisecond)
			}
			_ = node.Process.Kill()
			_ = node.wait(t)
			start(name)
		}
		for _, node := range nodes {
			node.result(t).want(t, alone)
		}
	})
	t.Run("a node joins by address", func(t *testing.T) {
		owner := program.start(t, "--input", fixes, "--json", "--node", "a", "--listen", "127.0.0.1:0", "--min-nodes", "2")
		other := program.start(t, "--node", "b", "--join", owner.await(t, `node started.* address=(\S+)`))
		owner.result(t).want(t, alone, "a", "b")
		_ = other.Process.Signal(syscall.SIGTERM)
		if err := other.wait(t); err != nil {
			t.Errorf("%v after\n%s", err, &other.log)
		}
	})
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run("no child is left after "+signal.String(), func(t *testing.T) {
			run := program.start(t, "--live", "--json", "--nodes", "3", "--admin", ":0")
			run.feed(t)
			_ = syscall.Kill(-run.Process.Pid, signal) // the whole group, as a terminal does
			if signal == syscall.SIGINT {
				run.result(t).want(t, alone, "node-1", "node-2", "node-3")
			} else if run.wait(t) == nil {
				t.Error("it was killed, yet succeeded")
			}
		})
	}
	// These two mostly wait, so they do it together.
	t.Run("a child's death ends the run, and the other child", func(t *testing.T) {
		if _, err := exec.LookPath("pgrep"); err != nil {
			t.Skip("no pgrep on PATH, to find a child with")
		}
		t.Parallel()
		run := program.start(t, "--live", "--json", "--nodes", "3", "--admin", ":0")
		run.feed(t)
		children, _ := exec.Command("pgrep", "-P", strconv.Itoa(run.Process.Pid)).Output()
		var child int
		if _, err := fmt.Sscan(string(children), &child); err != nil {
			t.Fatal(err)
		}
		_ = syscall.Kill(child, syscall.SIGKILL)
		run.wantIncomplete(t, `node-\d ended early \(signal: killed\), so the results are incomplete`)
	})
	t.Run("the death of a node that joined is reported", func(t *testing.T) {
		t.Parallel()
		owner := program.start(t, "--live", "--json", "--node", "a", "--min-nodes", "2", "--admin", ":0")
		other := program.start(t, "--node", "b", "--join", owner.await(t, `node started.* address=(\S+)`))
		owner.feed(t)
		_ = other.Process.Kill()
		_ = other.wait(t)
		_ = owner.stdin.Close()
		owner.wantIncomplete(t, `the results are incomplete: flow "map": node "b" died`)
	})
}

func keptText(dir, folder string) (text string) {
	paths, _ := filepath.Glob(filepath.Join(dir, folder, "*.txt"))
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		text += string(data)
	}
	return text
}

// A copy in another module could not import this one's internal packages.
func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	imports, err := exec.Command("go", "list", "-f", `{{join .Imports "\n"}}`, "../examples/...").Output()
	if err != nil || !bytes.Contains(imports, []byte("/actord/runtime/flow\n")) {
		t.Fatalf("%v: %s", err, imports)
	}
	for path := range strings.FieldsSeq(string(imports)) {
		if strings.Contains(path, "/internal/") && !strings.Contains(path, "/actord/examples/") {
			t.Errorf("an example imports %s", path)
		}
	}
}

// trafficFixes returns a file of 20 vehicles that wander over the same few cells.
func trafficFixes() []byte {
	random := rand.New(rand.NewPCG(1, 1))
	text := []byte("vehicle,time,lat,lon,speed_kmh\n")
	for i := range 1200 {
		text = fmt.Appendf(text, "car%d,%d,%.5f,%.5f,%d\n", i%20, 1700000000+i/20*100, 51.5+random.Float64()/50, 0.1+random.Float64()/50, random.IntN(100))
	}
	return text
}

type trafficRun struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout bytes.Buffer
	stderr *bufio.Scanner
	log    strings.Builder // as far as it has been read
}

func (p trafficProgram) start(t *testing.T, args ...string) *trafficRun {
	const patience = 2 * time.Minute
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	stderr, toStderr, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stderr.Close() })
	_ = stderr.SetReadDeadline(time.Now().Add(patience))
	r := &trafficRun{Cmd: exec.CommandContext(ctx, string(p), args...), stderr: bufio.NewScanner(stderr)}
	r.Env, r.SysProcAttr = []string{"GORACE=atexit_sleep_ms=0"}, &syscall.SysProcAttr{Setpgid: true}
	r.Stdout, r.Stderr = &r.stdout, toStderr
	r.stdin, _ = r.StdinPipe()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	_ = toStderr.Close()
	return r
}

// await reads the log up to a line that matches, and returns the pattern's group.
func (r *trafficRun) await(t *testing.T, pattern string) string {
	t.Helper()
	for r.stderr.Scan() {
		r.log.WriteString(r.stderr.Text() + "\n")
		if found := regexp.MustCompile(pattern).FindStringSubmatch(r.stderr.Text()); found != nil {
			return found[1]
		}
	}
	t.Fatalf("no %q in\n%s", pattern, &r.log)
	return ""
}

// feed returns once a live run, which has a dashboard, has taken every fix.
func (r *trafficRun) feed(t *testing.T) {
	t.Helper()
	r.await(t, `msg=(ready)`)
	dashboard := regexp.MustCompile(`dashboard=(\S+)`).FindStringSubmatch(r.log.String())[1]
	if _, err := r.stdin.Write(trafficFixes()); err != nil {
		t.Fatal(err)
	}
	for !strings.Contains(trafficPage(t, dashboard+"view/picture/0.svg"), "from 1,200 fixes") {
		time.Sleep(50 * time.Millisecond)
	}
}

// wantIncomplete checks that the run fails, says why, and still gives what it has.
func (r *trafficRun) wantIncomplete(t *testing.T, why string) {
	t.Helper()
	_ = r.wait(t)
	if r.ProcessState.ExitCode() != 1 || !regexp.MustCompile(why).MatchString(r.log.String()) || !strings.Contains(r.stdout.String(), `"cells"`) {
		t.Errorf("%v after\n%s%s", r.ProcessState, &r.log, &r.stdout)
	}
}

// wait also waits for the children: they share the log, which ends only when all have.
func (r *trafficRun) wait(t *testing.T) error {
	t.Helper()
	for r.stderr.Scan() {
		r.log.WriteString(r.stderr.Text() + "\n")
	}
	if r.stderr.Err() != nil || strings.Contains(r.log.String(), "DATA RACE") {
		t.Fatalf("a process is still running, or has a race (%v):\n%s", r.stderr.Err(), &r.log)
	}
	return r.Wait()
}

type trafficResult struct {
	Cells []json.RawMessage
	Flows []struct {
		Name   string
		Stages []struct {
			Name, Node string
			Done       int
		}
	}
}

func (r *trafficRun) result(t *testing.T) (result trafficResult) {
	t.Helper()
	if err := r.wait(t); err != nil || json.Unmarshal(r.stdout.Bytes(), &result) != nil {
		t.Fatalf("%v after\n%s%s", err, &r.log, &r.stdout)
	}
	return result
}

// want checks that the cells are the same, and that each node did some of the work.
func (r trafficResult) want(t *testing.T, same trafficResult, nodes ...string) {
	t.Helper()
	if len(r.Cells) == 0 || !slices.EqualFunc(r.Cells, same.Cells, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		t.Errorf("%d cells, which differ from the %d of one node", len(r.Cells), len(same.Cells))
	}
	done := map[string]int{}
	for _, f := range r.Flows {
		for _, stage := range f.Stages {
			done[stage.Node] += stage.Done
		}
	}
	for _, node := range nodes {
		if done[node] == 0 {
			t.Errorf("nothing ran on %s: %+v", node, r.Flows)
		}
	}
}

func trafficPage(t *testing.T, url string) string {
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // only read
	page, _ := io.ReadAll(response.Body)
	return string(page)
}
