package actors

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// The optimizer and the burst predictor reason about whole flows. So nodes that
// share jobs publish surveys of their counters, and each can piece the flows together.

// Topics of a Board.
const (
	topicInterest = "interest" // the node has a use for surveys
	topicSurvey   = "survey"
	topicShares   = "shares"
)

// Board passes the latest word on a topic from each node of a cluster to the others.
type Board interface {
	Publish(topic string, data []byte)
	// Read returns what each other live node last published, by its name.
	Read(topic string) map[string][]byte
	// Active is called some ten times a second while the engine has work, and
	// when a job comes or goes.
	Active()
}

// Part says how a job on this engine fits into one on several nodes.
type Part struct {
	Job   string // the same on every node
	Whole *graph.Graph
	// Originals has, for each of the job's stages, its place in Whole. That of
	// an inlet or an outlet is the place of the stage that it leads to.
	Originals []int
	// Backlog returns the records that wait in the link at an inlet or an outlet.
	Backlog func(*graph.Stage) int
	// Routes names the edge of each inlet and outlet, the same at both ends.
	Routes map[*graph.Stage]string
}

// SetPart is called between Prepare and Start.
func (j *Job) SetPart(part *Part) { j.part = part }

// A survey is one node's cumulative counters.
type survey struct {
	Node      string
	At        time.Duration // on its own clock
	Policy    string
	Optimizes bool
	Servers   []graph.ServerStats
	Jobs      []jobSurvey
	Shared    bool // some of its jobs are parts
}

type jobSurvey struct {
	ID, Flow string
	Share    float64
	Rows     []row
	Costs    map[string]costTable // by sink
}

// A row is a stage on a node. An outlet is a row between the two stages that it joins.
type row struct {
	graph.StageStats
	Order int // inputs have less
	Fan   int // how many edges lead from it
}

// surveyor is the actor that publishes this node's surveys, and takes in others'.
type surveyor struct {
	engine *Engine
	board  Board
	pid    *actor.PID

	// Only the actor uses these.
	next    time.Duration // no survey is published before this
	waiting bool          // a timer is set for then

	mu      sync.Mutex
	tables  map[*Job]map[string]costTable
	costs   map[string]map[string]qos.Func // by job and sink, for jobs that have no part here
	decoded map[string]decoded             // by node
	shared  bool                           // in the last survey published
}

type surveyDue struct{}

// boardChanged tells a surveyor that another node has published.
type boardChanged struct{ topic string }

// Join has the engine share its figures with a cluster. It returns the function
// to call when another node has published on a topic.
func (e *Engine) Join(board Board) (changed func(topic string)) {
	s := &surveyor{engine: e, board: board}
	s.pid = e.Spawn("surveyor", s)
	e.surveyor.Store(s)
	e.listen(s.pid)
	if e.optimizes() || e.config.newGate != nil {
		board.Publish(topicInterest, []byte{1})
	}
	return func(topic string) { e.system.Root.Send(s.pid, boardChanged{topic}) }
}

func (s *surveyor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case nodeActive:
		s.board.Active()
		s.publishSoon()
	case surveyDue:
		s.waiting = false
		s.publishSoon()
	case boardChanged:
		switch m.topic {
		case topicShares:
			s.takeShares()
		case topicSurvey:
			s.engine.wakeListeners(s.pid)
		}
	}
}

// wakeListeners passes on that another node is active.
func (e *Engine) wakeListeners(except *actor.PID) {
	e.lock()
	defer e.mu.Unlock()
	for _, pid := range e.listeners.pids {
		if pid != except {
			e.system.Root.Send(pid, nodeActive{})
		}
	}
}

// publishSoon spaces surveys out, however fast jobs come and go.
func (s *surveyor) publishSoon() {
	if s.waiting || len(s.board.Read(topicInterest)) == 0 {
		return
	}
	now := s.engine.clock.Now()
	if s.waiting = now < s.next; s.waiting {
		time.AfterFunc(s.next-now, func() { s.engine.system.Root.Send(s.pid, surveyDue{}) })
		return
	}
	s.next = now + feedbackInterval
	s.publish()
}

func (s *surveyor) publish() {
	own, _ := s.survey()
	if !own.Shared && !s.shared {
		return
	}
	s.shared = own.Shared
	if data, err := codec.Marshal(own); err == nil { // it is plain data
		s.board.Publish(topicSurvey, data)
	}
}

// survey measures this node. It also returns the whole graph of each job.
func (s *surveyor) survey() (survey, map[string]*graph.Graph) {
	e := s.engine
	e.lock()
	now, jobs := e.now, slices.Clone(e.jobs)
	e.mu.Unlock()
	own := survey{
		Node: e.config.Node, At: now, Servers: e.ServerStats(),
		Policy: e.config.Policy.Name(), Optimizes: e.optimizes(),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wholes, tables := map[string]*graph.Graph{}, map[*Job]map[string]costTable{}
	for _, job := range jobs {
		js, whole := jobSurvey{ID: job.id, Flow: job.graph.Name, Share: job.graph.Share, Rows: job.rows()}, job.graph
		if job.part != nil {
			js.ID, whole, own.Shared = job.part.Job, job.part.Whole, true
		}
		if js.Costs = s.tables[job]; js.Costs == nil {
			js.Costs = map[string]costTable{}
			for name, cost := range sinkCosts(job.graph) {
				js.Costs[name] = tabulate(cost)
			}
		}
		wholes[js.ID], tables[job], own.Jobs = whole, js.Costs, append(own.Jobs, js)
	}
	s.tables = tables
	return own, wholes
}

func sinkCosts(g *graph.Graph) map[string]qos.Func {
	costs := map[string]qos.Func{}
	for _, s := range g.Stages {
		if s.Kind == graph.Sink {
			costs[s.Name] = s.Cost
		}
	}
	return costs
}

func (j *Job) rows() (rows []row) {
	stats := j.Stats(false).Stages
	for i, s := range j.stages {
		if s.Kind == graph.Inlet {
			continue
		}
		r := row{StageStats: stats[i], Order: i, Fan: max(len(s.outputs), 1)}
		if p := j.part; p != nil {
			r.Order, r.Inputs = 2*p.Originals[i], nil
			for _, above := range s.above {
				if above.Kind == graph.Inlet {
					r.Waiting += int64(p.Backlog(above.Stage))
				}
				if name := cmp.Or(p.Routes[above.Stage], above.Name); above.Kind != graph.Inlet || !slices.Contains(r.Inputs, name) {
					r.Inputs = append(r.Inputs, name)
				}
			}
			if s.Kind == graph.Outlet {
				r.Name, r.Kind, r.Order, r.Out = p.Routes[s.Stage], graph.Operator, r.Order-1, r.Done
				r.Waiting += int64(p.Backlog(s.Stage))
				r.Link = s.Below().Paths[0].Stages[0].Link
			}
		}
		rows = append(rows, r)
	}
	return rows
}
