package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/graph"
)

// minShards is how many ways a spread stage's replicas are split even in a
// smaller cluster, so that nodes that join later can be given some.
const minShards = 4

// A cut is the owner's choices, from which every node derives the same layout.
type cut struct {
	Pins   [][]string // the nodes of each stage; none for the owner, or for any
	Spread []bool     // of each stage
	Width  int        // how many nodes there were to spread over
}

func newCut(g *graph.Graph, owner string, width int) cut {
	c := cut{Width: width}
	for _, s := range g.Stages {
		var pins []string
		for _, node := range s.Nodes {
			if !slices.Contains(pins, node) {
				pins = append(pins, node)
			}
		}
		c.Spread = append(c.Spread, g.Spread && pins == nil && s.Kind == graph.Operator)
		if slices.Equal(pins, []string{owner}) {
			pins = nil
		}
		c.Pins = append(c.Pins, pins)
	}
	return c
}

func (c cut) stays(stage int) bool { return !c.Spread[stage] && len(c.Pins[stage]) == 0 }

// Local reports whether all of a flow runs on the node that deploys it.
func Local(g *graph.Graph, owner string) bool {
	c := newCut(g, owner, 1)
	for i := range g.Stages {
		if !c.stays(i) {
			return false
		}
	}
	return true
}

// A layout is a graph cut into parts, with a route for each edge between two.
type layout struct {
	graph  *graph.Graph
	index  map[*graph.Stage]int
	parts  []piece
	homes  [][]int // the parts of each stage: one, or one a shard
	routes []route
}

// A piece is what one part holds: whole stages, or one shard of the replicas of one.
type piece struct {
	stages        []int
	shard, shards int
	nodes         []string // in order of preference; none for the owner, or for any
	spread        bool
	sources, fed  bool // it has sources; it has inlets
}

func (p piece) stays() bool { return !p.spread && len(p.nodes) == 0 }

// A route carries one input of a stage from one part to another.
type route struct{ stage, input, from, to int }

func newLayout(g *graph.Graph, c cut) *layout {
	l := &layout{graph: g, index: map[*graph.Stage]int{}, homes: make([][]int, len(g.Stages))}
	for i, s := range g.Stages {
		l.index[s] = i
	}
	partOf := map[int]int{}
	for i, group := range l.group(c) {
		if part, ok := partOf[group]; ok {
			l.homes[i] = []int{part}
			l.parts[part].stages = append(l.parts[part].stages, i)
			continue
		}
		partOf[group] = len(l.parts)
		shards := l.shards(c, i)
		for shard := range shards {
			nodes := c.Pins[i]
			if len(nodes) > 0 {
				nodes = slices.Concat(nodes[shard:], nodes[:shard])
			}
			l.homes[i] = append(l.homes[i], len(l.parts))
			l.parts = append(l.parts, piece{stages: []int{i}, shard: shard, shards: shards, nodes: nodes, spread: c.Spread[i]})
		}
	}
	for i, s := range g.Stages {
		if s.Kind == graph.Source {
			l.parts[l.homes[i][0]].sources = true
		}
		for input, edge := range s.Inputs {
			for _, from := range l.homes[l.index[edge.From]] {
				for _, to := range l.homes[i] {
					if from != to {
						l.routes = append(l.routes, route{i, input, from, to})
						l.parts[to].fed = true
					}
				}
			}
		}
	}
	return l
}

// shards returns over how many parts a stage's replicas are dealt. Those of an
// ordered stage with no key stay together, where one queue keeps their order.
func (l *layout) shards(c cut, stage int) int {
	s := l.graph.Stages[stage]
	if s.Kind.First() || !s.Payload.Keyed() && (!s.Unordered || s.EventTime) {
		return 1
	}
	places := len(c.Pins[stage])
	if c.Spread[stage] {
		places = max(c.Width, minShards)
	}
	return max(min(s.Parallel, places), 1)
}

// group returns a number for each stage, the same for stages that share a part.
func (l *layout) group(c cut) []int {
	stages := l.graph.Stages
	leader := make([]int, len(stages))
	var find func(int) int
	find = func(i int) int {
		if leader[i] != i {
			leader[i] = find(leader[i])
		}
		return leader[i]
	}
	home := -1
	for i, s := range stages {
		if leader[i] = i; c.stays(i) {
			if home < 0 {
				home = i
			}
			leader[i] = home
			continue
		}
		for _, edge := range s.Inputs {
			above := l.index[edge.From]
			if !c.Spread[i] && slices.Equal(c.Pins[above], c.Pins[i]) && l.shards(c, above) == 1 && l.shards(c, i) == 1 {
				leader[find(above)] = find(i)
			}
		}
	}
	for _, chain := range l.chains(c) {
		for _, i := range chain {
			leader[i] = chain[0]
		}
	}
	for i := range leader {
		leader[i] = find(i)
	}
	return leader
}

// chains groups the spread stages that are not sharded. A stage that is fed by
// one other, and is all that it feeds, talks to it more than to any: the two
// stay together, unless a node would otherwise have nothing to do.
func (l *layout) chains(c cut) (chains [][]int) {
	stages := l.graph.Stages
	readers := make([]int, len(stages))
	for _, s := range stages {
		for _, edge := range s.Inputs {
			readers[l.index[edge.From]]++
		}
	}
	chainOf, sharded := map[int]int{}, 0
	for i, s := range stages {
		if !c.Spread[i] {
			continue
		}
		if shards := l.shards(c, i); shards > 1 {
			sharded += shards
			continue
		}
		above := l.index[s.Inputs[0].From]
		chain, ok := chainOf[above]
		if !ok || len(s.Inputs) > 1 || readers[above] > 1 {
			chain, chains = len(chains), append(chains, nil)
		}
		chainOf[i], chains[chain] = chain, append(chains[chain], i)
	}
	for len(chains) > 0 && len(chains)+sharded < c.Width {
		slices.SortStableFunc(chains, func(a, b []int) int { return len(b) - len(a) })
		longest := chains[0]
		if len(longest) < 2 {
			break
		}
		chains[0] = longest[:len(longest)/2]
		chains = append(chains, longest[len(longest)/2:])
	}
	return chains
}

// check returns whatever may have to travel and would not survive it. What it
// asks of a spread flow does not depend on how many nodes there are today.
func (l *layout) check() error {
	var problems []error
	for i, s := range l.graph.Stages {
		if s.Kind.First() {
			continue
		}
		part := l.parts[l.homes[i][0]]
		crossed := slices.ContainsFunc(s.Inputs, func(e graph.Edge) bool { return l.homes[l.index[e.From]][0] != l.homes[i][0] })
		if crossed || part.spread {
			if err := graph.WireOf(s).Check(); err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may take its input from another node, but %w", l.graph.Name, s.Name, err))
			}
		}
		if state := stateOf(s); state != nil && !part.stays() {
			err := state.Check()
			if s.Payload.Keyed() {
				err = cmp.Or(state.CheckKey(), err)
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may have to move its state to another node, but %w", l.graph.Name, s.Name, err))
			}
		}
	}
	return errors.Join(problems...)
}

// stateOf returns an empty state of a stage, or nil if it keeps none.
func stateOf(s *graph.Stage) graph.State {
	if s.Kind.First() {
		return nil
	}
	return s.NewReplica().State()
}

// names returns the names of a part's stages.
func (l *layout) names(part int) (names []string) {
	for _, i := range l.parts[part].stages {
		names = append(names, l.graph.Stages[i].Name)
	}
	return names
}

// fingerprint sums up what two nodes must agree on to share a job: the stages,
// their edges, and the types that travel. It cannot see into functions.
func fingerprint(g *graph.Graph) string {
	h := sha256.New()
	for _, s := range g.Stages {
		fmt.Fprintf(h, "%q %v %d %t %t %q\n", s.Name, s.Kind, s.Parallel, s.Unordered, s.EventTime, s.Ports)
		for _, edge := range s.Inputs {
			fmt.Fprintf(h, "from %q %d\n", edge.From.Name, edge.Port)
		}
		if !s.Kind.First() {
			fmt.Fprintln(h, "takes", s.Payload.Keyed(), graph.WireOf(s).Shape())
		}
		if state := stateOf(s); state != nil {
			fmt.Fprintln(h, "keeps", state.Shape())
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
