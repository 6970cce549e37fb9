package cluster

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/actord/actord/internal/graph"
)

// line returns a flow from a source through the given operators to a sink. A
// name that ends in * is keyed.
func line(spread bool, operators ...*graph.Stage) *graph.Graph {
	source := &graph.Stage{Name: "in", Kind: graph.Source}
	graph.SetProducer(source, func(context.Context, *graph.Emitter[int]) error { return nil })
	g := &graph.Graph{Name: "line", Spread: spread, Stages: []*graph.Stage{source}}
	for _, s := range append(operators, &graph.Stage{Name: "out", Kind: graph.Sink}) {
		in := graph.Input[int]{Feeds: []graph.Feed[int]{graph.Output[int](g.Stages[len(g.Stages)-1])}}
		if strings.HasSuffix(s.Name, "*") {
			in.Hash = func(v int) uint64 { return uint64(v) }
		}
		graph.SetOperator(s, in, func() graph.Handler[int, int] { return graph.Handler[int, int]{} })
		g.Stages = append(g.Stages, s)
	}
	return g
}

func op(name string, parallel int, nodes ...string) *graph.Stage {
	return &graph.Stage{Name: name, Kind: graph.Operator, Settings: graph.Settings{Parallel: parallel, Nodes: nodes}}
}

func TestFlowsAreCutIntoParts(t *testing.T) {
	for name, c := range map[string]struct {
		flow  *graph.Graph
		width int
		want  string
	}{
		"pinned to the owner":   {line(false, op("x", 1, "a")), 3, "[in x out][]"},
		"neighbours together":   {line(false, op("x", 1, "b"), op("y", 1, "b"), op("z", 1, "c")), 3, "[in out][] [x y][b] [z][c]"},
		"ordered replicas":      {line(false, op("x", 4, "b", "c")), 3, "[in out][] [x][b c]"},
		"keyed replicas":        {line(false, op("x*", 4, "b", "c", "b")), 3, "[in out][] [x*][b c] [x*][c b]"},
		"a chain, for one node": {line(true, op("x", 1), op("y", 1), op("z", 1)), 1, "[in out][] [x y z][]"},
		"a chain, for two":      {line(true, op("x", 1), op("y", 1), op("z", 1)), 2, "[in out][] [x][] [y z][]"},
		"a chain and replicas":  {line(true, op("x", 1), op("y", 1), op("z*", 2)), 3, "[in out][] [x y][] [z*][] [z*][]"},
	} {
		l := newLayout(c.flow, newCut(c.flow, "a", c.width))
		var parts []string
		for i, p := range l.parts {
			parts = append(parts, fmt.Sprint(l.names(i))+fmt.Sprint(p.nodes))
		}
		if got := strings.Join(parts, " "); got != c.want {
			t.Errorf("%s: parts = %s, want %s", name, got, c.want)
		}
	}
}

func TestFingerprintFollowsTheGraphAndNotItsPlacement(t *testing.T) {
	base := fingerprint(line(false, op("x", 1, "b")))
	if fingerprint(line(true, op("x", 1))) != base {
		t.Error("placement changed it")
	}
	for _, other := range []*graph.Graph{line(false, op("y", 1)), line(false, op("x", 2)), line(false, op("x", 1), op("y", 1))} {
		if fingerprint(other) == base {
			t.Errorf("a flow of %d stages has the same", len(other.Stages))
		}
	}
}
