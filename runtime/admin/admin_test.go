package admin

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// virtually runs a test in virtual time, and lets the actors' last timers run out.
func virtually(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(2 * time.Second) })
		test(t)
	})
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	h := New(t.Context(), startNode(t), WithPicture("map", func(w io.Writer) error {
		_, err := io.WriteString(w, "<svg/>")
		return err
	}))
	mux := http.NewServeMux()
	mux.Handle("/", h)
	mux.Handle("/debug/actord/", h)
	mux.Handle("GET /metrics/", h)
	mux.Handle("/a/", http.StripPrefix("/a", h))
	mux.Handle("/b/", http.StripPrefix("/b/", h))
	for _, prefix := range []string{"/", "/debug/actord/", "/metrics/", "/a/", "/b/"} {
		for path, want := range map[string]string{
			"": "<title>actord", "healthz": "ok", "readyz": "ready", "api/status": `"flows":[]`, "metrics": "go_goroutines",
			"assets/dashboard.js": "fetch", "assets/uplot/LICENSE": "MIT", "view/picture/0.svg": "<svg/>",
			"assets": "not found", "assets/": "not found", "nothing/": "not found", "view/picture/1.svg": "not found",
		} {
			if prefix+path == "/metrics" { // the mux sends it to /metrics/
				continue
			}
			if w := get(mux, prefix+path); !strings.Contains(w.Body.String(), want) {
				t.Errorf("%s%s: %d %.80q, want %q", prefix, path, w.Code, w.Body, want)
			}
		}
	}
	if w := get(http.StripPrefix("/x/y", h), "/x/y"); w.Header().Get("Location") != "./y/" {
		t.Errorf("without its slash: %d %v", w.Code, w.Header())
	}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, httptest.NewRequest(method, "/api/status", nil)); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("%s: %d", method, w.Code)
		}
	}
}

func TestReadiness(t *testing.T) {
	node := startNode(t)
	reason := errors.New("warming up")
	h := New(t.Context(), node, WithReadiness(func() error { return reason }))
	check := func(code int, says string) {
		t.Helper()
		w, status := get(h, "/readyz"), getJSON[Status](t, h, "/api/status")
		if w.Code != code || !strings.Contains(w.Body.String(), says) || status.Ready != (code == http.StatusOK) || get(h, "/healthz").Code != http.StatusOK {
			t.Errorf("got %d %q and ready=%v, want %d %q", w.Code, w.Body, status.Ready, code, says)
		}
	}
	check(http.StatusServiceUnavailable, "warming up")
	reason = nil

	cancelled := must(node.Deploy(t.Context(), ticking("cancelled", "sink", func() time.Duration { return 0 })))
	cancelled.Cancel()
	_ = cancelled.Wait(t.Context())
	check(http.StatusOK, "ready")

	for _, failure := range []error{errors.New("disk full"), nil} {
		f := flow.New("saving", qos.Linear(1))
		flow.Sink(flow.FromSlice(f, "values", []int{1}), "save", func(context.Context, int) error { return failure })
		if must(node.Deploy(t.Context(), f)).Wait(t.Context()) != nil {
			check(http.StatusServiceUnavailable, "disk full")
		}
	}
	check(http.StatusOK, "ready")
}

func TestRecentFiguresForgetThePast(t *testing.T) {
	virtually(t, func(t *testing.T) {
		node := startNode(t, runtime.WithServer("db", 1), runtime.WithBurstControl(burst.Config{}))
		h := New(t.Context(), node)
		var work atomic.Int64
		work.Store(int64(time.Millisecond))
		const offset = 3 * time.Millisecond // a tick at the very end of a slot could count in either
		time.Sleep(offset)
		must(node.Deploy(t.Context(), ticking("orders", "store", func() time.Duration { return time.Duration(work.Load()) }, flow.Server("db"))))
		time.Sleep(150*time.Second - offset)
		work.Store(int64(50 * time.Millisecond))
		time.Sleep(12*time.Second + 70*time.Millisecond)

		v := getJSON[view](t, h, "/view/dashboard")
		total, recent, drawn := v.Status.Flows[0], v.Status.Recent.Flows[0], v.Flows[0]
		var charted int64
		for _, b := range drawn.Curve {
			if charted += b.Count; b.Count > 0 && b.Cost != 100 {
				t.Errorf("%+v lies on the cheap side of the deadline", b)
			}
		}
		last := drawn.History[len(drawn.History)-1]
		for name, c := range map[string]struct{ got, want float64 }{
			"p50 in all":  {total.P50.Seconds(), 0.001},
			"p50":         {recent.P50.Seconds(), 0.05},
			"mean":        {recent.Mean.Seconds(), 0.05},
			"cost":        {recent.MeanCost, 100},
			"on time":     {float64(recent.OnTime), 0},
			"rate":        {float64(recent.Emitted) / v.Status.Recent.Elapsed.Seconds(), 10},
			"service":     {recent.Stages[2].MeanService.Seconds(), 0.05},
			"utilization": {v.Status.Recent.Servers[1].Utilization, 0.5},
			"charted":     {float64(charted), float64(recent.Delivered)},
			"points":      {float64(len(drawn.History)), chartedPoints},
			"first p99":   {drawn.History[0].P99, 0.001},
			"last p99":    {last.P99, 0.05},
			"forecast":    {drawn.Forecast[0][1], 10},
			"slowest":     {v.Status.Slowest[0].Delay.Seconds(), 0.05},
		} {
			if tolerance := 0.03 * c.want; math.Abs(c.got-c.want) > tolerance {
				t.Errorf("%s: got %v, want %v", name, c.got, c.want)
			}
		}
	})
}

func TestARedeployedJobCountsAfresh(t *testing.T) {
	virtually(t, func(t *testing.T) {
		node := startNode(t)
		h := New(t.Context(), node)
		f := ticking("orders", "store", func() time.Duration { return time.Millisecond })
		job := must(node.Deploy(t.Context(), f))
		time.Sleep(12 * time.Second)
		if err := job.Drain(t.Context()); err != nil {
			t.Fatal(err)
		}
		must(node.Deploy(t.Context(), job.Flow()))
		time.Sleep(5*time.Second + 50*time.Millisecond)
		if got := getJSON[Status](t, h, "/api/status").Recent.Flows[0]; got.Emitted != 50 || got.Delivered != 50 || got.Stages[2].Done != 50 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTheCurveHoldsEveryDeliveryAndTheKnee(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := rapid.Map(rapid.Int64Range(0, 1<<61), func(n int64) time.Duration { return time.Duration(n) })
		delays := rapid.MapOf(delay, rapid.IntRange(1, 1e9)).Draw(t, "delays")
		knee := time.Duration(rapid.Int64Range(1e4, 1e13).Draw(t, "knee"))
		ledger := stats.NewLedger(qos.Linear(1))
		var missing int64
		for delay, count := range delays {
			ledger.Record([]stats.Deliveries{{Delay: delay, Count: count}})
			missing += int64(count)
		}
		bins := curve(qos.Deadline(knee, 1), ledger.Outcome(0, true).Delays)
		for _, b := range bins {
			missing -= b.Count
		}
		if missing != 0 || bins[0].Cost != 0 || bins[len(bins)-1].Cost != 1 {
			t.Fatalf("%d missing from %+v", missing, bins)
		}
	})
}
