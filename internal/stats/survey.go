package stats

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
)

// A Survey is one node's counters since it started.
type Survey struct {
	Node      string
	At        time.Duration // on its own clock
	Policy    string
	Optimizes bool
	Servers   []Server
	Jobs      []JobSurvey // a job may be listed once for each of its parts
	Shared    bool        // some of them are parts
}

// A JobSurvey is the counters of a job's stages, each after those that feed it.
type JobSurvey struct {
	ID, Flow  string
	Share     float64
	NeverHeld bool
	Rows      []Row
	Costs     Costs `cbor:"-"`
}

// A Row is a stage on a node. An edge between nodes is a row between the two stages that it joins.
type Row struct {
	Stage
	Order int // inputs have less
	Fan   int // how many edges lead from it
}

// ServerKey returns a name for a server that is unique among all nodes.
func ServerKey(node, server string) string {
	if node == "" {
		return server
	}
	return node + "/" + server
}

// A View is the jobs and servers of a node, and of those with which it shares jobs.
type View struct {
	Nodes []Survey    // by name
	Jobs  []JobSurvey // each whole, with one row for each stage on each node
}

// Combine pieces together a node's own survey and the latest of the others.
func Combine(own Survey, others []Survey) View {
	if !own.Shared {
		return View{[]Survey{own}, own.Jobs}
	}
	view := View{Nodes: []Survey{own}}
	for _, other := range others {
		if other.Shared && other.Node != own.Node {
			view.Nodes = append(view.Nodes, other)
		}
	}
	jobs := map[string]JobSurvey{}
	for _, node := range view.Nodes { // its own first, since it has the cost functions themselves
		for _, part := range node.Jobs {
			job, known := jobs[part.ID]
			if !known {
				job, job.Rows = part, nil
			}
			job.Rows = append(job.Rows, part.Rows...)
			jobs[part.ID] = job
		}
	}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		job := jobs[id]
		job.Rows = MergeRows(job.Rows, func(r *Row) *Stage { return &r.Stage })
		slices.SortStableFunc(job.Rows, func(a, b Row) int { return cmp.Or(a.Order-b.Order, cmp.Compare(a.Node, b.Node)) })
		view.Jobs = append(view.Jobs, job)
	}
	slices.SortFunc(view.Nodes, func(a, b Survey) int { return cmp.Compare(a.Node, b.Node) })
	return view
}

type rowKey struct{ name, node string }

// MergeRows returns one row for each stage on each node, in the order in which they first come.
func MergeRows[R any](rows []R, stage func(*R) *Stage) (merged []R) {
	places := map[rowKey]int{}
	for i := range rows {
		s := stage(&rows[i])
		if place, ok := places[rowKey{s.Name, s.Node}]; ok {
			stage(&merged[place]).Merge(*s)
		} else {
			places[rowKey{s.Name, s.Node}], merged = len(merged), append(merged, rows[i])
		}
	}
	return merged
}

// sentSurvey is a survey between nodes, with its costs by job and sink.
type sentSurvey struct {
	Survey
	Tables map[string]map[string]CostTable
}

// An Encoder encodes one node's surveys. The zero value is ready.
type Encoder struct {
	tables map[string]map[string]CostTable
}

// Encode returns the bytes of a survey.
func (e *Encoder) Encode(s Survey) ([]byte, error) {
	tables := map[string]map[string]CostTable{}
	for _, job := range s.Jobs {
		if e.tables[job.ID] != nil {
			tables[job.ID] = e.tables[job.ID]
		} else if tables[job.ID] == nil {
			tables[job.ID] = map[string]CostTable{}
			for sink, cost := range job.Costs {
				tables[job.ID][sink] = Tabulate(cost)
			}
		}
	}
	e.tables = tables
	return codec.Marshal(sentSurvey{s, tables})
}

// Decode reads a survey. It takes the costs of the jobs in an earlier one from that.
func Decode(data []byte, earlier Survey) (Survey, error) {
	sent, err := codec.Unmarshal[sentSurvey](data)
	known := map[string]Costs{}
	for _, job := range earlier.Jobs {
		known[job.ID] = job.Costs
	}
	for i, job := range sent.Jobs {
		if known[job.ID] == nil {
			known[job.ID] = Costs{}
			for sink, table := range sent.Tables[job.ID] {
				known[job.ID][sink] = table.Curve()
			}
		}
		sent.Jobs[i].Costs = known[job.ID]
	}
	return sent.Survey, err
}
