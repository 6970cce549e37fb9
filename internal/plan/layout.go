package plan

import (
	"slices"

	"github.com/actord/actord/internal/graph"
)

// minShards is how many ways a spread stage's replicas are split even in a
// smaller cluster, so that nodes that join later can be given some.
const minShards = 4

// A Cut is the owner's choices, from which every node derives the same layout.
type Cut struct {
	Pins   [][]string // the nodes of each stage; none for the owner, or for any
	Spread []bool     // of each stage
	Dealt  []bool     // of each stage: it runs on every node, beside that node's partitions of the logs
	Width  int        // how many nodes there were to spread over
}

// NewCut returns the choices of an owner that has so many nodes to spread over.
func NewCut(g *graph.Graph, owner string, width int) Cut {
	c := Cut{Width: width}
	for _, s := range g.Stages {
		var pins []string
		if s.Beside != nil {
			s = s.Beside
		}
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
	c.Dealt = dealt(g)
	for i, is := range c.Dealt {
		c.Spread[i] = c.Spread[i] || is
	}
	return c
}

// dealt finds the logs of a durable, spread flow that can be divided, and the stages that follow them one message at a time.
func dealt(g *graph.Graph) []bool {
	all, is, tied := make([]bool, len(g.Stages)), map[*graph.Stage]bool{}, map[*graph.Stage]bool{}
	for again := g.Spread && g.Durable != nil; again; {
		again = false
		for i, s := range g.Stages {
			follows := s.Kind == graph.Operator && (s.OneByOne && s.Key == nil && !s.ByClass() || s.Beside != nil) &&
				!slices.ContainsFunc(s.Inputs, func(e graph.Edge) bool { return !is[e.From] })
			all[i] = (s.Divisible || follows) && len(s.Nodes) == 0 && !tied[s]
			is[s] = all[i]
			for _, edge := range s.Inputs { // it must run with all of them, so none can be dealt
				if s.Beside != nil && !is[s] && is[edge.From] {
					tied[edge.From], again = true, true
				}
			}
		}
	}
	return all
}

func (c Cut) stays(stage int) bool { return !c.Spread[stage] && len(c.Pins[stage]) == 0 }

// Local reports whether all of a flow runs on the node that deploys it.
func Local(g *graph.Graph, owner string) bool {
	c := NewCut(g, owner, 1)
	for i := range g.Stages {
		if !c.stays(i) {
			return false
		}
	}
	return true
}

// A Layout is a graph cut into parts, with a route for each edge between two.
type Layout struct {
	Graph  *graph.Graph
	Index  map[*graph.Stage]int
	Parts  []Part
	Homes  [][]int // the parts of each stage: one, or one a shard
	Routes []Route
}

// A Part is what one node is given: whole stages, or one shard of the replicas of one.
type Part struct {
	Stages        []int
	Shard, Shards int
	Nodes         []string // in order of preference; none for the owner, or for any
	Spread, Dealt bool
	Sources, Fed  bool  // it has sources; it has inlets
	Routes        []int // those that begin or end in it
}

// Stays reports whether the part never leaves the job's owner.
func (p Part) Stays() bool { return !p.Spread && len(p.Nodes) == 0 }

// A Route carries one input of a stage from one part to another.
type Route struct{ Stage, Input, From, To int }

// NewLayout cuts a graph into parts.
func NewLayout(g *graph.Graph, c Cut) *Layout {
	l := &Layout{Graph: g, Index: map[*graph.Stage]int{}, Homes: make([][]int, len(g.Stages))}
	for i, s := range g.Stages {
		l.Index[s] = i
	}
	homes := map[int][]int{}
	for i, group := range l.group(c) {
		if l.Homes[i] = homes[group]; l.Homes[i] != nil {
			for _, part := range l.Homes[i] {
				l.Parts[part].Stages = append(l.Parts[part].Stages, i)
			}
			continue
		}
		shards := l.shards(c, i)
		for shard := range shards {
			nodes := c.Pins[i]
			if len(nodes) > 0 {
				nodes = slices.Concat(nodes[shard:], nodes[:shard])
			}
			l.Homes[i] = append(l.Homes[i], len(l.Parts))
			l.Parts = append(l.Parts, Part{Stages: []int{i}, Shard: shard, Shards: shards, Nodes: nodes, Spread: c.Spread[i], Dealt: c.Dealt[i]})
		}
		homes[group] = l.Homes[i]
	}
	for i, s := range g.Stages {
		for _, part := range l.Homes[i] {
			l.Parts[part].Sources = l.Parts[part].Sources || s.Kind == graph.Source
		}
		if c.Dealt[i] {
			continue
		}
		for input, edge := range s.Inputs {
			for _, from := range l.Homes[l.Index[edge.From]] {
				for _, to := range l.Homes[i] {
					if from != to {
						l.Parts[from].Routes, l.Parts[to].Routes = append(l.Parts[from].Routes, len(l.Routes)), append(l.Parts[to].Routes, len(l.Routes))
						l.Routes = append(l.Routes, Route{i, input, from, to})
						l.Parts[to].Fed = true
					}
				}
			}
		}
	}
	return l
}

// shards returns over how many parts a stage's replicas are dealt. Those of an
// ordered stage with no key stay together, where one queue keeps their order.
func (l *Layout) shards(c Cut, stage int) int {
	s := l.Graph.Stages[stage]
	if c.Dealt[stage] {
		return c.Width
	}
	durable := l.Graph.Durable != nil
	if s.Kind.First() || s.Beside != nil || s.Key == nil && (!s.Unordered || s.EventTime || durable && s.Code.Keeps() != nil) {
		return 1
	}
	places := len(c.Pins[stage])
	if c.Spread[stage] {
		if places = c.Width; !durable { // which is cut again whenever a node joins
			places = max(c.Width, minShards)
		}
	}
	return max(min(s.Parallel, places), 1)
}

// group returns a number for each stage, the same for stages that share a part.
func (l *Layout) group(c Cut) []int {
	stages := l.Graph.Stages
	leader := make([]int, len(stages))
	var find func(int) int
	find = func(i int) int {
		if leader[i] != i {
			leader[i] = find(leader[i])
		}
		return leader[i]
	}
	home, readers := -1, slices.Index(c.Dealt, true)
	for i, s := range stages {
		if leader[i] = i; c.stays(i) {
			if home < 0 {
				home = i
			}
			leader[i] = home
			continue
		}
		if c.Dealt[i] {
			leader[i] = readers
			continue
		}
		for _, edge := range s.Inputs {
			above := l.Index[edge.From]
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
func (l *Layout) chains(c Cut) (chains [][]int) {
	stages := l.Graph.Stages
	readers := make([]int, len(stages))
	for _, s := range stages {
		for _, edge := range s.Inputs {
			readers[l.Index[edge.From]]++
		}
	}
	chainOf, sharded := map[int]int{}, 0
	for i, s := range stages {
		if !c.Spread[i] || c.Dealt[i] {
			continue
		}
		if shards := l.shards(c, i); shards > 1 {
			sharded += shards
			continue
		}
		above := l.Index[s.Inputs[0].From]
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

// Names returns the names of a part's stages.
func (l *Layout) Names(part int) (names []string) {
	for _, i := range l.Parts[part].Stages {
		names = append(names, l.Graph.Stages[i].Name)
	}
	return names
}
