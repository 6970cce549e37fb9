package actors

import (
	"slices"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
)

// sharedRealm is the realm of an engine that may be in a cluster. Of the nodes
// that share jobs and run an optimizer, the first by name searches for all, so
// that a flow's shares on different nodes are chosen together.
type sharedRealm struct {
	ownNode
	// chosen holds the shares that it has set on other nodes, by node and server.
	chosen map[string]map[string]map[string]float64
}

func (r *sharedRealm) read() (jobs []jobReading, servers []graph.ServerStats) {
	s := r.surveyor.Load()
	if s == nil {
		return r.ownNode.read()
	}
	view, ok := s.look()
	if !ok || view.leader() != r.config.Node {
		if r.chosen != nil {
			r.chosen = nil
			s.board.Publish(topicShares, nil)
		}
		if ok {
			return nil, nil
		}
		return r.ownNode.read()
	}
	for _, node := range view.nodes {
		servers = append(servers, node.Servers...)
	}
	for _, job := range view.jobs {
		reading := jobReading{JobStats: graph.JobStats{ID: job.ID, Name: job.Flow}, costs: job.costs}
		for _, row := range job.Rows {
			reading.Stages = append(reading.Stages, row.StageStats)
		}
		jobs = append(jobs, reading)
	}
	return jobs, servers
}

func (view panorama) leader() string {
	if i := slices.IndexFunc(view.nodes, func(node survey) bool { return node.Optimizes }); i >= 0 {
		return view.nodes[i].Node
	}
	return ""
}

func (r *sharedRealm) setShares(node, server string, shares map[string]float64) {
	if node == r.config.Node {
		r.sendShares(server, shares)
		return
	}
	if r.chosen == nil {
		r.chosen = map[string]map[string]map[string]float64{}
	}
	if r.chosen[node] == nil {
		r.chosen[node] = map[string]map[string]float64{}
	}
	r.chosen[node][server] = shares
	if data, err := codec.Marshal(r.chosen); err == nil { // it is plain data
		r.surveyor.Load().board.Publish(topicShares, data)
	}
}

// takeShares applies what the leading node has chosen for this one.
func (s *surveyor) takeShares() {
	e := s.engine
	view, ok := s.look()
	if !ok || !e.optimizes() {
		return
	}
	chosen, _ := codec.Unmarshal[map[string]map[string]map[string]float64](s.board.Read(topicShares)[view.leader()]) // none, if it has said nothing
	for server, shares := range chosen[e.config.Node] {
		if e.servers[server] != nil {
			e.sendShares(server, shares)
		}
	}
}
