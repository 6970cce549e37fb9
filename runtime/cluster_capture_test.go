package runtime_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/sim"
)

func TestACaptureOfAClusterHasEachNodesStagesAndLinks(t *testing.T) {
	const ms = time.Millisecond
	atSite(t, func(string) *flow.Flow {
		f := flow.New("shop", qos.Deadline(100*ms, 1))
		priced := flow.Map(paced(f, "in", 1200, 10*ms), "price", working(8*ms), flow.On("b", "c"), flow.Server("db"), flow.Parallel(4), flow.Unordered())
		flow.Sink(priced, "store", taking(2*ms), flow.Server("db"))
		return f
	}, func(s *site) {
		s.options = []runtime.Option{runtime.WithServer("db", 3)}
		s.Set(func() { s.Latency = 5 * ms })
		s.start("a", "b", "c")
		time.Sleep(time.Second)
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		port, job, answer := admin.New(ctx, s.nodes["a"]), s.deploy(), httptest.NewRecorder()
		time.Sleep(time.Second)
		port.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/api/capture?for=10s", nil))
		live := s.finish(job)

		captured, err := scenario.Parse("the capture", answer.Body.Bytes())
		s.must(err)
		var stages []string
		for _, stage := range captured.Flows[0].Stages {
			workers := captured.Servers[slices.IndexFunc(captured.Servers, func(server sim.Server) bool { return server.Name == stage.Server })].Workers
			stages = append(stages, fmt.Sprintf("%s: %v on %d of %d, %v away", stage.Name, stage.Service, stage.Parallel, workers, stage.Link.Round(5*ms)))
		}
		want := []string{"price on b: 8ms on 2 of 3, 5ms away", "price on c: 8ms on 2 of 3, 5ms away", "store: 2ms on 3 of 3, 5ms away"}
		if !slices.Equal(stages, want) {
			s.t.Errorf("got %q, want %q, in:\n%s", stages, want, answer.Body)
		}
		captured.Messages = 5000
		result, err := sim.Run(ctx, captured.Model, sim.Config{Policy: captured.Policy, Seed: 1})
		s.must(err)
		if foretold := result.Flows[0].P99; (foretold - live.P99).Abs() > live.P99/4 {
			s.t.Errorf("the capture has a p99 of %v, and the cluster had %v", foretold, live.P99)
		}
	})
}
