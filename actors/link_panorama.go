package actors

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/qos"
)

// A panorama is the jobs and servers of the nodes that share jobs.
type panorama struct {
	nodes []survey // by name
	jobs  []wholeJob
}

type wholeJob struct {
	jobSurvey
	costs map[string]qos.Func
}

// look pieces together this node's survey and the latest of the others. It
// reports false if this node shares no job, and so need look no further than itself.
func (s *surveyor) look() (view panorama, ok bool) {
	own, wholes := s.survey()
	if !own.Shared {
		return view, false
	}
	view.nodes = []survey{own}
	for _, other := range s.others() {
		if other.Shared && other.Node != own.Node {
			view.nodes = append(view.nodes, other)
		}
	}
	slices.SortFunc(view.nodes, func(a, b survey) int { return cmp.Compare(a.Node, b.Node) })

	jobs := map[string]*wholeJob{}
	for _, node := range view.nodes {
		for _, part := range node.Jobs {
			if jobs[part.ID] == nil {
				jobs[part.ID] = &wholeJob{jobSurvey: jobSurvey{ID: part.ID, Flow: part.Flow, Share: part.Share, Costs: map[string]costTable{}}}
			}
			jobs[part.ID].add(part)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := map[string]map[string]qos.Func{}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		job := jobs[id]
		if whole := wholes[id]; whole != nil {
			job.costs = sinkCosts(whole)
		} else if job.costs = s.costs[id]; len(job.costs) != len(job.Costs) {
			job.costs = map[string]qos.Func{}
			for sink, table := range job.Costs {
				job.costs[sink] = table.curve()
			}
		}
		slices.SortStableFunc(job.Rows, func(a, b row) int { return a.Order - b.Order })
		known[id], view.jobs = job.costs, append(view.jobs, *job)
	}
	s.costs = known
	return view, true
}

// A decoded survey is kept, since that of an idle node stays on the board.
type decoded struct {
	data   []byte
	survey survey
}

// others returns the latest surveys of the other nodes, which must not be changed.
func (s *surveyor) others() (surveys []survey) {
	posts := s.board.Read(topicSurvey)
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := map[string]decoded{}
	for node, data := range posts {
		d := s.decoded[node]
		if !bytes.Equal(d.data, data) {
			other, err := codec.Unmarshal[survey](data)
			if err != nil {
				continue
			}
			d = decoded{data, other}
		}
		latest[node], surveys = d, append(surveys, d.survey)
	}
	s.decoded = latest
	return surveys
}

// add takes in a part, keeping one row for each stage on each node.
func (w *wholeJob) add(part jobSurvey) {
	maps.Copy(w.Costs, part.Costs)
	for _, r := range part.Rows {
		i := slices.IndexFunc(w.Rows, func(have row) bool { return have.Name == r.Name && have.Node == r.Node })
		if i < 0 {
			w.Rows = append(w.Rows, r)
			continue
		}
		w.Rows[i].Merge(r.StageStats)
	}
}
