package admin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/actord/actord/internal/capture"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

const shortestCapture, longestCapture = 100 * time.Millisecond, time.Hour

func (h *handler) serveCapture(w http.ResponseWriter, r *http.Request) {
	length, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("for"), "10s"))
	if err != nil || length < shortestCapture || length > longestCapture {
		http.Error(w, "a capture is for 100ms to 1h", http.StatusBadRequest)
		return
	}
	if !h.capturing.TryLock() { // each may hold many births
		http.Error(w, "another capture is under way", http.StatusConflict)
		return
	}
	defer h.capturing.Unlock()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + time.Minute)) // not every writer has one
	text, err := h.record(r.Context(), length).Scenario()
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, text) // the client has gone
}

func (h *handler) record(ctx context.Context, length time.Duration) capture.Recording {
	r, began := capture.Recording{RoundTrips: map[string]time.Duration{}}, time.Now()
	finishers := map[*flow.Flow]func(){}
	var flows []*flow.Flow
	for _, job := range h.node.Jobs() {
		before, running := inspect.Figures(job)
		if !running {
			continue
		}
		g, stop := graph.Of(job.Flow()), inspect.Arrivals(job).Record()
		flows, finishers[job.Flow()] = append(flows, job.Flow()), func() {
			tape := stop()
			if after, running := inspect.Figures(job); !running {
				r.Missing = append(r.Missing, fmt.Sprintf("flow %q ended meanwhile", g.Name))
			} else if after.Owner == "" || after.Owner == nameOf(h.node) {
				r.Flows = append(r.Flows, capture.Flow{Graph: g, Before: before, After: after, Tape: tape})
			}
		}
	}
	wake.Sleep(ctx, length)
	r.Length = time.Since(began)
	isSubscriber := func(f *flow.Flow) bool { return graph.Of(f).Stages[0].Topic != "" }
	for _, f := range slices.Concat(slices.DeleteFunc(slices.Clone(flows), isSubscriber), flows) {
		if finish := finishers[f]; finish != nil {
			finish()
			delete(finishers, f)
		}
	}
	report := h.node.Report()
	r.Policy = report.Policy
	for _, f := range report.Flows {
		if !f.Ended && !slices.ContainsFunc(r.Flows, func(c capture.Flow) bool { return c.Graph.Name == f.Name }) {
			r.Missing = append(r.Missing, fmt.Sprintf("flow %q is left out, since it has only just begun, or another node owns it", f.Name))
		}
	}
	for _, s := range report.Servers {
		r.Servers = append(r.Servers, stats.Server{Name: s.Name, Node: s.Node, Workers: s.Workers, Rate: s.Rate})
	}
	for _, m := range h.node.Members() {
		r.RoundTrips[m.Name] = m.RoundTrip
	}
	return r
}
