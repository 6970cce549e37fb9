package plan

import (
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// Job is what one node runs of a flow.
type Job struct {
	Graph   *graph.Graph
	Stages  []*Stage // in the graph's order
	Servers int      // how many its stages use
}

// Stage is how a stage will run.
type Stage struct {
	*graph.Stage
	Index   int
	Above   []*Stage // one for each edge in
	Outputs []Output

	// The replicas of a keyed stage have an inbox each. Those of any other share
	// one, so that no message waits for a busy replica while another is free.
	Replicas, Inboxes int
	Groups            Groups
	// Senders counts the inboxes and sources above, on each edge.
	Senders int
	// LongestTrain keeps one train from overflowing an inbox that drops all by itself.
	LongestTrain int
	// Lines is how many lines each inbox sorts its messages into. It is 0 for a plain one, which is quicker.
	Lines int
	// Later is the next stage, if the policy is to run that before this one.
	Later *Stage
	// Fuses is the next stage, if the two may run in one train.
	Fuses *Stage
}

// Output is an edge, seen from above.
type Output struct {
	graph.Edge
	To          *Stage
	FirstSender int // where this edge's senders begin among To's
}

// LongestTrain is the most messages that a stage takes at once. Tests lower it, before they deploy a flow.
var LongestTrain = message.MaxTrain

// maxLater bounds the inboxes that a policy looks through, down a chain, at each
// decision. Further down, messages are older and have less to go, so win anyway.
const maxLater = 64

// New plans a graph that has passed its check, given each server's workers, and the rates of those that have one.
func New(g *graph.Graph, workers func(server string) int, rates map[string]float64) *Job {
	j := &Job{Graph: g}
	planned, servers := make(map[*graph.Stage]*Stage, len(g.Stages)), map[string]bool{}
	for i, described := range g.Stages {
		s := &Stage{Stage: described, Index: i, Replicas: 1, LongestTrain: LongestTrain}
		planned[described], j.Stages = s, append(j.Stages, s)
		switch rated := rates[s.Server] > 0; {
		case s.Kind.First():
		case rated:
			s.LongestTrain = 1
			fallthrough
		case s.Labelled || s.SortsByKey() || g.DropExpired || g.CallerContext && s.Answers:
			if s.Lines = 1; s.ByClass() {
				s.Lines += len(g.Classes)
			}
		}
		for _, edge := range s.Inputs {
			s.read(planned[edge.From], edge)
		}
		if !s.Kind.First() {
			s.replicate(workers)
			servers[s.Server] = true
		}
	}
	j.Servers = len(servers)

	later := make([]int, len(j.Stages)) // inboxes down each stage's chain
	for i := len(j.Stages) - 1; i >= 0; i-- {
		s := j.Stages[i]
		if s.Kind.First() || len(s.Outputs) != 1 {
			continue
		}
		next := s.Outputs[0].To
		if s.mayFuse(next) {
			s.Fuses = next
		}
		if next.Server == s.Server && next.Lines == s.Lines && !s.Outputs[0].SetsClass && later[next.Index]+next.Inboxes <= maxLater {
			s.Later, later[i] = next, later[next.Index]+next.Inboxes
		}
	}
	return j
}

func (s *Stage) read(above *Stage, edge graph.Edge) {
	s.Above = append(s.Above, above)
	above.Outputs = append(above.Outputs, Output{edge, s, s.Senders})
	s.Senders += max(above.Inboxes, 1)
	if s.OnFull != graph.Block || above.Kind.First() || s.Labelled {
		above.LongestTrain = min(above.LongestTrain, s.Capacity)
	}
	if (s.MaxBytes > 0 || edge.Relabels()) && above.Kind.First() { // a source cannot wait within a batch
		above.LongestTrain = 1
	}
}

// mayFuse is asked of a stage that feeds only next.
func (s *Stage) mayFuse(next *Stage) bool {
	return s.Server == graph.CPU && next.Server == graph.CPU && s.Replicas == 1 && next.Replicas == 1 &&
		next.Senders == 1 && !next.OwnQueue && next.Kind != graph.Outlet && s.Lines+next.Lines == 0 &&
		(!s.SetsAside() || s.Retries == 0) && (!next.SetsAside() || next.Retries == 0)
}

func (s *Stage) replicate(workers func(string) int) {
	shard := s.Shard
	if s.Groups = (Groups{max(s.Parallel, 1), s.Shards}); s.Dealt {
		s.Groups.Shards, shard = 0, 0
	}
	if s.Parallel == 0 && s.Server != graph.CPU {
		s.Groups.Replicas = workers(s.Server)
	}
	if s.Replicas, s.Inboxes = s.Groups.ReplicasOf(shard), 1; s.Key != nil {
		s.Inboxes = s.Replicas
	}
}
