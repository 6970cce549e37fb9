package actors

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// stage is a stage of a running job.
type stage struct {
	*graph.Stage
	job     *Job
	engine  *Engine
	above   []*stage // one for each edge in
	outputs []output

	source *source // of a first stage

	server     *server // of any other
	queues     []*queue
	replicas   int
	senders    int // the queues and sources above, counted on each edge
	ledger     *graph.Ledger
	calculator *actor.PID
	probe      graph.Probe

	accounts
}

// output is an edge, seen from above.
type output struct {
	graph.Edge
	to          *stage
	firstSender int // where this edge's senders begin among to's
}

// trainsPerReplica lets replicas work ahead of an older train whose output must go first.
const trainsPerReplica = 4

// wire builds a job's stages and queues. It is called before the job is shared.
func (j *Job) wire() {
	byDefinition := make(map[*graph.Stage]*stage, len(j.graph.Stages))
	for _, definition := range j.graph.Stages {
		s := &stage{Stage: definition, job: j, engine: j.engine, replicas: 1}
		byDefinition[definition] = s
		j.stages = append(j.stages, s)
		for _, edge := range s.Inputs {
			above := byDefinition[edge.From]
			s.above = append(s.above, above)
			above.outputs = append(above.outputs, output{edge, s, s.senders})
			s.senders += max(len(above.queues), 1)
		}
		if !s.Kind.First() {
			s.makeQueues()
		}
	}
	for _, s := range j.stages {
		if s.Kind.First() {
			s.source = newSource(s)
		}
		for _, q := range s.queues {
			q.sizer.limit = s.longestTrain()
			q.view.Later = s.later()
		}
	}
}

func (s *stage) makeQueues() {
	s.server = s.engine.servers[s.Server]
	if s.Parallel > 0 {
		s.replicas = s.Parallel
	} else if s.Server != graph.CPU {
		s.replicas = s.server.workers
	}
	if s.Kind == graph.Sink {
		s.ledger = graph.NewLedger(s.Cost)
	}
	if observer := s.engine.config.Observer; observer != nil {
		s.probe = observer.Probe(s.job.graph, s.Stage)
	}
	queues, operators := 1, s.replicas
	if s.Payload.Keyed() {
		queues, operators = s.replicas, 1
	}
	for i := range queues {
		q := &queue{
			stage: s, index: i, replica: s.NewReplica(), buffer: s.Payload.NewBuffer(),
			inputs: inputs{
				senders: slices.Repeat([]graph.Progress{noProgress}, s.senders),
				merged:  noProgress, reached: noProgress,
			},
			alarm: alarm{at: graph.Never}, sizer: sizer{size: 1}, passed: noProgress, maxTrains: 1,
		}
		if operators > 1 {
			q.maxTrains = trainsPerReplica * operators
		}
		for range operators {
			q.operators = append(q.operators, new(operator))
		}
		// Watermarks count on messages leaving in the order in which they came.
		q.view = policies.Queue{Stage: s.Name, Messages: q, Unordered: s.Unordered && !s.EventTime}
		s.queues = append(s.queues, q)
	}
}

// longestTrain keeps one train from overflowing a dropping queue all by itself.
func (s *stage) longestTrain() int {
	limit := graph.MaxTrain
	for _, out := range s.outputs {
		if out.to.OnFull != graph.Block || s.Kind.First() {
			limit = min(limit, out.to.Capacity)
		}
	}
	return limit
}

// later returns the queues that the policy is to run before this stage's.
func (s *stage) later() (views []*policies.Queue) {
	if len(s.outputs) == 1 && s.outputs[0].to.server == s.server {
		for _, q := range s.outputs[0].to.queues {
			views = append(views, &q.view)
		}
	}
	return views
}

// ancestors returns each stage from which messages can reach this one.
func (s *stage) ancestors() (found []*stage) {
	seen := map[*stage]bool{}
	for pending := slices.Clone(s.above); len(pending) > 0; {
		if next := pop(&pending); !seen[next] {
			seen[next] = true
			found = append(found, next)
			pending = append(pending, next.above...)
		}
	}
	return found
}

// busyAbove reports whether any stage above this one is busy.
func (s *stage) busyAbove() bool { return slices.ContainsFunc(s.ancestors(), (*stage).busy) }

// busy reports whether the stage holds messages, or is held back.
func (s *stage) busy() bool {
	if s.source != nil {
		return s.source.outbox.waiting > 0 || s.source.delayed.Load() > 0 || s.source.cutOff.Load()
	}
	return slices.ContainsFunc(s.queues, func(q *queue) bool { return q.buffer.Len() > 0 || len(q.trains) > 0 })
}
