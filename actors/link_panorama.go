package actors

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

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
	for _, data := range s.board.Read(topicSurvey) {
		if other, err := codec.Unmarshal[survey](data); err == nil && other.Shared && other.Node != own.Node {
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

// add takes in a part, keeping one row for each stage on each node.
func (w *wholeJob) add(part jobSurvey) {
	maps.Copy(w.Costs, part.Costs)
	for _, r := range part.Rows {
		i := slices.IndexFunc(w.Rows, func(have row) bool { return have.Name == r.Name && have.Node == r.Node })
		if i < 0 {
			w.Rows = append(w.Rows, r)
			continue
		}
		have := &w.Rows[i]
		have.Add(r.Counts)
		have.Outcome.Add(r.Outcome)
		have.Replicas, have.Waiting = have.Replicas+r.Replicas, have.Waiting+r.Waiting
	}
}

// A costTable is a cost function for a node that lacks its code.
type costTable struct {
	Delays []time.Duration
	Costs  []float64
}

// tabulate samples a cost four times a doubling, and on both sides of its knee.
func tabulate(cost qos.Func) (t costTable) {
	t.Delays = []time.Duration{0}
	for d := float64(10 * time.Microsecond); d < float64(time.Hour); d *= math.Sqrt(math.Sqrt2) {
		t.Delays = append(t.Delays, time.Duration(d))
	}
	if knee, ok := cost.Knee(); ok {
		t.Delays = append(t.Delays, knee, knee+1)
	}
	slices.Sort(t.Delays)
	t.Delays = slices.Compact(t.Delays)
	for _, d := range t.Delays {
		t.Costs = append(t.Costs, cost.Cost(d))
	}
	return t
}

// curve joins the samples with straight lines, and carries the last one on.
func (t costTable) curve() qos.Func {
	curve := qos.Custom(func(d time.Duration) float64 {
		i, _ := slices.BinarySearch(t.Delays, d)
		i = min(max(i, 1), len(t.Delays)-1)
		return t.Costs[i-1] + (t.Costs[i]-t.Costs[i-1])*float64(d-t.Delays[i-1])/float64(t.Delays[i]-t.Delays[i-1])
	})
	if curve.Validate() != nil {
		return qos.Linear(0)
	}
	return curve
}
