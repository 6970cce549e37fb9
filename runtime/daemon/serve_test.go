package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/flow"
)

// virtually runs a test in virtual time, and lets the actors' last timers run out.
func virtually(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(2 * time.Second)
		test(t)
	})
}

// deploying returns a setup for a flow that hands five messages to sink.
func deploying(name string, sink func(context.Context) error) func(context.Context, *runtime.Node) error {
	return func(ctx context.Context, node *runtime.Node) error {
		f := flow.New(name, qos.Linear(1))
		flow.Sink(flow.FromSlice(f, "values", make([]int, 5)), "save", func(ctx context.Context, _ int) error { return sink(ctx) })
		return Deploy(ctx, node, f)
	}
}

func aSecondEach(ctx context.Context) error {
	select {
	case <-time.After(time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestStopping(t *testing.T) {
	for name, c := range map[string]struct {
		args    string
		cancel  bool
		signals int
		status  int
		says    string
		after   time.Duration
	}{
		"a signal drains":                  {"", false, 1, 0, "delivered=5", 5 * time.Second},
		"the context drains":               {"", true, 0, 0, "delivered=5", 5 * time.Second},
		"a signal that ends both is one":   {"", true, 1, 0, "delivered=5", 5 * time.Second},
		"a second signal stops it at once": {"", false, 2, 1, `second signal" delivered=1 abandoned=4`, 1600 * time.Millisecond},
		"the drain has a limit":            {"--drain-timeout 2s", false, 1, 1, `--drain-timeout" delivered=3 abandoned=2`, 3500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				start := time.Now()
				p := launch(ctx, "--admin off "+c.args, deploying("orders", aSecondEach))
				time.Sleep(1500 * time.Millisecond)
				if c.cancel {
					cancel()
				}
				for range c.signals {
					p.signals <- syscall.SIGTERM
					time.Sleep(time.Millisecond)
					p.signals <- syscall.SIGTERM // an echo, which does not count
					time.Sleep(100 * time.Millisecond)
				}
				p.wantExit(t, c.status, c.says)
				if took := time.Since(start); (took - c.after).Abs() > 200*time.Millisecond {
					t.Errorf("it took %v, want %v", took, c.after)
				}
			})
		})
	}
}

func TestSetup(t *testing.T) {
	virtually(t, func(t *testing.T) {
		failing := func(context.Context, *runtime.Node) error { return errors.New("no database") }
		launch(t.Context(), "--admin off", failing).wantExit(t, exitFailure, "no database")

		waiting := launch(t.Context(), "--admin off", func(ctx context.Context, _ *runtime.Node) error {
			<-ctx.Done()
			return ctx.Err()
		})
		stuck := launch(t.Context(), "--admin off", func(context.Context, *runtime.Node) error {
			<-t.Context().Done()
			return nil
		})
		time.Sleep(time.Second)
		waiting.signals <- syscall.SIGINT
		waiting.wantExit(t, 0, "stopped")
		stuck.signals <- syscall.SIGINT
		stuck.wantExit(t, 0, "stopped")
	})
}

func TestFlagsOverrideOnlyWhatTheyName(t *testing.T) {
	virtually(t, func(t *testing.T) {
		var report runtime.Report
		setup := func(_ context.Context, node *runtime.Node) error { report = node.Report(); return nil }
		own := WithNodeOptions(runtime.WithPolicy(policies.EDF()), runtime.WithWorkers(5), runtime.WithBurstControl(burst.Config{Slot: time.Minute}))
		launch(t.Context(), "serve --admin off --workers 3 --burst react", setup, own, UntilDone()).wantExit(t, 0, "")
		if report.Policy != "edf" || report.Servers[0].Workers != 3 || report.Burst.Slot != time.Minute {
			t.Errorf("got %#v", report)
		}
		if launch(t.Context(), "--admin off --burst off", setup, own, UntilDone()).wantExit(t, 0, ""); report.Burst != nil {
			t.Error("burst control is on")
		}
	})
}

func TestAFailedJobIsRestartedWithBackoff(t *testing.T) {
	virtually(t, func(t *testing.T) {
		var runs atomic.Int64
		p := launch(t.Context(), "--admin off", deploying("orders", func(context.Context) error {
			if run := runs.Add(1); run == 8 {
				time.Sleep(healthyAfter + time.Second)
			} else if run >= 10 {
				return nil
			}
			return errors.New("disk full")
		}))
		time.Sleep(10 * time.Minute)
		p.signals <- syscall.SIGTERM
		p.wantExit(t, 0, "delivered=5")
		pauses := regexp.MustCompile(` in=(\S+)`).FindAllStringSubmatch(p.stderr.String(), -1)
		longest := []time.Duration{1, 2, 4, 8, 16, 30, 30, 1, 2}
		if len(pauses) != len(longest) || runs.Load() != 14 {
			t.Fatalf("%d calls, after pauses of %v", runs.Load(), pauses)
		}
		for i, seconds := range longest {
			if pause, _ := time.ParseDuration(pauses[i][1]); pause < seconds*time.Second/2 || pause > seconds*time.Second {
				t.Errorf("pause %d is of %v", i, pause)
			}
		}

		failing := deploying("orders", func(context.Context) error { return errors.New("disk full") })
		launch(t.Context(), "--admin off", failing, UntilDone()).wantExit(t, exitFailure, "disk full")
	})
}

func (p *process) dashboard(t *testing.T) string {
	address := regexp.MustCompile(`dashboard=(\S+)`)
	eventually(t, "the dashboard", func() bool { return address.MatchString(p.stderr.String()) })
	return address.FindStringSubmatch(p.stderr.String())[1]
}

func answer(t *testing.T, url, host string) string {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Host, request.Close = host, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // only read
	body, _ := io.ReadAll(response.Body)
	return response.Status[:4] + string(body)
}

func TestReadinessFollowsTheNodesLife(t *testing.T) {
	begin, finish := make(chan struct{}), make(chan struct{})
	var mended, holding atomic.Bool
	p := launch(t.Context(), "--admin :0", func(ctx context.Context, node *runtime.Node) error {
		<-begin
		return deploying("orders", func(context.Context) error {
			if !mended.Load() {
				return errors.New("disk full")
			}
			holding.Store(true)
			<-finish
			return nil
		})(ctx, node)
	})
	url := p.dashboard(t)
	await := func(pattern string) {
		eventually(t, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(answer(t, url+"readyz", "")) })
	}
	await("503 .*starting")
	close(begin)
	await("503 .*disk full")
	mended.Store(true)
	await("200 ready")
	eventually(t, "a message", holding.Load)

	if !strings.HasPrefix(url, "http://127.0.0.1:") || answer(t, url+"healthz", "localhost:1")[:3] != "200" || answer(t, url+"healthz", "rebound.test")[:3] != "403" {
		t.Errorf("%s is not kept to this machine", url)
	}
	p.signals <- syscall.SIGTERM
	await("503 .*draining")
	close(finish)
	p.wantExit(t, 0, "stopped")
}

func TestATakenAdminPortIsAnError(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close() //nolint:errcheck // never used
	launch(t.Context(), "--admin "+taken.Addr().String(), nil).wantExit(t, exitFailure, "--admin: listen tcp "+taken.Addr().String())
}

func TestATakenDefaultPortIsReplaced(t *testing.T) {
	var log transcript
	logger := slog.New(slog.NewTextHandler(&log, nil))
	defaults := &settings{admin: "127.0.0.1:0", given: func(...string) bool { return false }}
	var urls []string
	for range 2 {
		port, err := openAdminPort(defaults, logger)
		if err != nil {
			t.Fatal(err)
		}
		defer port.close(context.Background())
		defaults.admin, urls = port.listener.Addr().String(), append(urls, port.url())
	}
	if urls[0] == urls[1] || !strings.HasPrefix(urls[1], "http://127.0.0.1:") || strings.Count(log.String(), "is not free") != 1 {
		t.Errorf("got %v, and the log %q", urls, &log)
	}
}

func TestStatusShowsLosses(t *testing.T) {
	report := runtime.Report{Flows: []runtime.FlowReport{{Name: "orders", Losses: []string{"node \x1b[2J died"}}}}
	if text := statusText(admin.Status{Report: report, Recent: report}); !strings.Contains(text, "\n"+`flow "orders": node \x1b[2J died`+"\n") {
		t.Errorf("got %q", text)
	}
}

func TestStatus(t *testing.T) {
	const name = "<b>\x1b[2J"
	node := launch(t.Context(), "--admin :0 --policy edf", deploying(name, func(context.Context) error { return errors.New("\x1b[2Jfull") }))
	url := node.dashboard(t)
	eventually(t, "a failure", func() bool { return strings.Contains(answer(t, url+"readyz", ""), "full") })

	writeConfig(t, "their-flag: 1\nadmin: "+strings.Trim(url, "htp:/"))
	tables := launch(t.Context(), "status --config c.yaml", nil)
	if tables.wantExit(t, 0, `"<b>\x1b[2J"`); strings.Contains(tables.stdout.String(), "\x1b") {
		t.Errorf("got %q", &tables.stdout)
	}

	watch := launch(t.Context(), "status --watch --json --admin "+url, nil)
	eventually(t, "two lines", func() bool { return strings.Count(watch.stdout.String(), "\n") >= 2 })
	node.signals <- syscall.SIGTERM
	node.wantExit(t, 0, "")
	eventually(t, "a complaint", func() bool { return strings.Contains(watch.stderr.String(), "no node answers") })
	watch.signals <- syscall.SIGINT
	watch.wantExit(t, 0, "")
	for line := range strings.Lines(watch.stdout.String()) {
		var s admin.Status
		if err := json.Unmarshal([]byte(line), &s); err != nil || s.Policy != "edf" || s.Flows[0].Name != name {
			t.Errorf("%v in %s", err, line)
		}
	}

	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer other.Close()
	launch(t.Context(), "status --admin "+other.URL, nil).wantExit(t, exitFailure, "is not an admin port")
}

func TestStatusSaysWhatHeldAMessage(t *testing.T) {
	for want, step := range map[string]runtime.Step{
		"waiting for store on b": {Stage: "store", Node: "b", Wait: 9, Service: 2},
		"working in store":       {Stage: "store", Wait: 2, Service: 9},
		"on the link a → b":      {Stage: "a → b", Kind: "link", Link: 9},
		"on the link b → a":      {Stage: "b → a", Kind: "link", Node: "a", Wait: 9},
	} {
		if got, longest := heldBy(runtime.Waterfall{Steps: []runtime.Step{{Wait: 5}, step, {Service: 5}}}); got != want || longest != 9 {
			t.Errorf("got %q for %v, want %q", got, longest, want)
		}
	}
}

func TestAJobThatFailsWhileDrainingMakesTheStatus1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := launch(t.Context(), "--admin off", func(ctx context.Context, node *runtime.Node) error {
			f := flow.New("orders", qos.Linear(1))
			flow.Sink(flow.FromSlice(f, "in", []int{1, 2}), "store", func(context.Context, int) error {
				time.Sleep(2 * time.Second)
				return errors.New("the database has gone")
			})
			return Deploy(ctx, node, f)
		})
		time.Sleep(time.Second)
		p.signals <- os.Interrupt
		p.wantExit(t, 1, `prog: flow "orders": stage "store": the database has gone`)
	})
}

func TestASignalDuringSetupIsNoFailure(t *testing.T) {
	for _, args := range []string{"", "--node b --owner=false", "--node a --min-nodes 2"} {
		entered := make(chan struct{})
		p := launch(t.Context(), "--admin off "+args, func(ctx context.Context, node *runtime.Node) error {
			f := flow.New("f", qos.Linear(1))
			flow.Sink(flow.FromSlice(f, "in", []int{1}), "out", func(context.Context, int) error { return nil })
			close(entered)
			<-ctx.Done()
			_ = node.Shutdown(context.WithoutCancel(ctx)) // as the daemon soon would
			return Deploy(context.WithoutCancel(ctx), node, f)
		})
		<-entered
		p.signals <- os.Interrupt
		p.wantExit(t, 0, "msg=stopped")
	}
}

func TestStatusShowsCheckpointsAndPartitions(t *testing.T) {
	flows := []runtime.FlowReport{
		{Name: "old", Checkpoint: &runtime.CheckpointReport{Number: 3, Restoring: true, Restored: 0.25, Records: 5, Stored: 2e9}},
		{Name: "new", Checkpoint: &runtime.CheckpointReport{Number: 9, Age: time.Second, Written: 1500, Took: time.Millisecond, Err: "down\x1b[2J"},
			Partitions: []runtime.PartitionReport{{Stage: "in", Name: "a\x1b[2J", State: "ahead", Lag: 1234}}},
	}
	text := statusText(admin.Status{Report: runtime.Report{Flows: flows}, Recent: runtime.Report{Flows: flows}})
	for _, want := range []string{`old +restoring`, `25.0% restored of checkpoint 3.* 2 GB`, `checkpoint 9, 1s old.* 1.5 kB in 1ms; error: "down`, `new +in +"a\S+ +ahead +1,234`} {
		if !regexp.MustCompile(want).MatchString(text) || strings.Contains(text, "\x1b") {
			t.Errorf("no %q, or an escape, in:\n%s", want, text)
		}
	}
}
