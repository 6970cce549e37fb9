package sim_test

import (
	"testing"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func TestEachLastStageHasTheObjectiveToItself(t *testing.T) {
	model := sim.Model{For: 200 * time.Second, Flows: []sim.Flow{{
		Name: "f", Cost: qos.SLO(0.99, 50*ms), Arrivals: sim.Arrivals{Every: ms},
		Stages: []sim.Stage{
			{Name: "totals", Server: "a", Service: ms / 100},
			{Name: "check", Server: "b", Service: ms / 100, After: []int{sim.Source}, Takes: 0.005, Fails: 0.2},
			{Name: "alerts", Server: "b", Service: ms / 100},
		},
	}}}
	parts := run(t, model, policies.Lookahead()).Parts
	if len(parts) != 2 {
		t.Fatalf("got the parts %+v, want one for each last stage", parts)
	}
	for _, part := range parts {
		failed := float64(part.Failed) / float64(part.Failed+part.Delivered)
		if part.Stage == "totals" && (failed > 0 || part.Unmet) || part.Stage == "alerts" && (failed < 0.15 || failed > 0.25) {
			t.Errorf("%s has lost %.3f of its messages; unmet: %v", part.Stage, failed, part.Unmet)
		}
	}
}
