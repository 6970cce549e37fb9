package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
)

type numbers struct{}

func (numbers) Takes() reflect.Type   { return reflect.TypeFor[int]() }
func (numbers) Keeps() []reflect.Type { return nil }

// line returns a flow from a source through the given operators to a sink. A
// name that ends in * is keyed.
func line(spread bool, operators ...*graph.Stage) *graph.Graph {
	g := &graph.Graph{Name: "line", Spread: spread}
	g.Add(&graph.Stage{Name: "in", Kind: graph.Source, Code: numbers{}})
	for _, s := range append(operators, &graph.Stage{Name: "out", Kind: graph.Sink}) {
		if s.Code = (numbers{}); strings.HasSuffix(s.Name, "*") {
			s.Key = reflect.TypeFor[int]()
		}
		s.Read(graph.Edge{From: g.Stages[len(g.Stages)-1]})
		g.Add(s)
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
		l := NewLayout(c.flow, NewCut(c.flow, "a", c.width))
		var parts []string
		for i, p := range l.Parts {
			parts = append(parts, fmt.Sprint(l.Names(i))+fmt.Sprint(p.Nodes))
		}
		if got := strings.Join(parts, " "); got != c.want {
			t.Errorf("%s: parts = %s, want %s", name, got, c.want)
		}
	}
}

func TestFingerprintFollowsTheGraphAndNotItsPlacement(t *testing.T) {
	base := Fingerprint(line(false, op("x", 1, "b")))
	if Fingerprint(line(true, op("x", 1))) != base {
		t.Error("placement changed it")
	}
	for _, other := range []*graph.Graph{line(false, op("y", 1)), line(false, op("x", 2)), line(false, op("x", 1), op("y", 1))} {
		if Fingerprint(other) == base {
			t.Errorf("a flow of %d stages has the same", len(other.Stages))
		}
	}
}

func TestEveryReplicaOfEveryShardGetsItsShareOfKeys(t *testing.T) {
	keys := codec.KeysOf[int]()
	for _, g := range []Groups{{1, 0}, {4, 0}, {7, 3}, {4096, 5}} {
		const each = 400
		counts, replicas := map[[2]int]int{}, 0
		for key := range each * g.Replicas {
			shard, replica := g.Place(keys.Hash(key * 1024))
			if counts[[2]int{shard, replica}]++; replica >= g.ReplicasOf(shard) {
				t.Fatalf("%+v: shard %d has no replica %d", g, shard, replica)
			}
		}
		for shard := range max(g.Shards, 1) {
			replicas += g.ReplicasOf(shard)
		}
		all := slices.Collect(maps.Values(counts))
		if len(all) != g.Replicas || replicas != g.Replicas || slices.Min(all) < each*3/4 || slices.Max(all) > each*5/4 {
			t.Errorf("%+v: %d of %d replicas have %d to %d keys", g, len(all), replicas, slices.Min(all), slices.Max(all))
		}
	}
}
