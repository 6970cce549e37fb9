package admin

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

// Status is what /api/status returns.
type Status struct {
	Node string    `json:"node,omitempty"` // empty outside a cluster
	Time time.Time `json:"time"`
	// Ready is what /readyz says, and NotReady its reason.
	Ready    bool   `json:"ready"`
	NotReady string `json:"not_ready,omitempty"`

	// Report covers the time since the node started.
	runtime.Report
	// Recent has the same flows and servers over the last 10 seconds or so: its
	// Elapsed. It has percentiles and costs for the running jobs that this node owns.
	Recent runtime.Report `json:"recent"`
	// Health has an entry for each of those flows.
	Health []Health `json:"health"`

	Members []runtime.Member    `json:"members"`
	Slowest []runtime.Waterfall `json:"slowest"`
}

func (h *handler) status(from, to sample) Status {
	s := Status{
		Node: nameOf(h.node), Health: []Health{}, Time: to.at, Ready: true, Report: to.report, Recent: between(from, to),
		Members: append([]runtime.Member{}, h.node.Members()...), Slowest: h.monitor.Slowest(),
	}
	if err := h.readiness(to.report); err != nil {
		s.Ready, s.NotReady = false, err.Error()
	}
	for _, f := range s.Recent.Flows {
		s.Health = append(s.Health, healthOf(f, to.owned[f.Name].since(from.owned[f.Name]), s.Node))
	}
	return s
}

func (h *handler) readiness(report runtime.Report) error {
	for _, check := range h.checks {
		if err := check(); err != nil {
			return err
		}
	}
	for _, job := range h.node.Jobs() {
		if err := inspect.Failure(job); err != nil {
			return fmt.Errorf("a job has failed: %w", err)
		}
	}
	for _, f := range report.Flows {
		if f.Stalled != "" {
			return fmt.Errorf("flow %q is stalled: %s", f.Name, f.Stalled)
		}
	}
	return nil
}
