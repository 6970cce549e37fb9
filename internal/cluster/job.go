package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/graph"
)

// stopGrace is how long a cancelled job waits for the last figures of other nodes.
const stopGrace = 2 * time.Second

// A Job is a flow that this node owns and that may run on others. All but done
// is under Node.state.
type Job struct {
	node   *Node
	layout *layout
	plan   plan
	seats  []seat
	hosts  map[*peer]bool // those that are told of changes to the plan
	dirty  bool           // the plan has changed since
	ledger ledger

	err     error
	failure error
	refused bool // err says that no node would take a part
	overAt  time.Duration
	done    chan struct{}
}

// A seat is what the owner knows of one part.
type seat struct {
	host        *peer // nil while it has none
	confirmed   bool  // the host has started it
	ran         bool  // some host has, or may have
	sourcesLive bool  // it is running for the first time
	finished    bool
	state       []byte
	savedAt     time.Duration
	refusals    map[*peer]string
	since       time.Duration // when it last lost its host, or found its host leaving
	leaving     bool
	warned      bool
	work        work
}

// Check returns all that is wrong with a flow that this node is to own.
func (n *Node) Check(g *graph.Graph) error {
	if Local(g, n.config.Node) {
		return n.engine.Check(g)
	}
	if err := CheckGraph(g); err != nil {
		return err
	}
	// The servers of pinned stages are for their nodes to check.
	c := newCut(g, n.config.Node, 1)
	var problems []error
	for i, s := range g.Stages {
		if !s.Kind.First() && len(c.Pins[i]) == 0 && !n.hasServer(s.Server) {
			problems = append(problems, fmt.Errorf("flow %q: stage %q names server %q, which this node lacks; add runtime.WithServer", g.Name, s.Name, s.Server))
		}
	}
	return errors.Join(append(problems, newLayout(g, c).check())...)
}

func (n *Node) hasServer(name string) bool {
	return slices.ContainsFunc(n.engine.ServerStats(), func(s graph.ServerStats) bool { return s.Name == name })
}

// Deploy starts a flow that has passed Check. It returns once the nodes that
// are there have taken their parts; the job waits for those that are not.
func (n *Node) Deploy(ctx context.Context, g *graph.Graph) (*Job, error) {
	j := &Job{node: n, hosts: map[*peer]bool{}, done: make(chan struct{})}
	j.plan = plan{Job: rand.Uint64N(1 << 56), ID: uuid.NewString(), Flow: g.Name, Fingerprint: fingerprint(g)}
	err := errStopped
	n.now(func() {
		if n.self.status.Leaving {
			return
		}
		width := len(slices.DeleteFunc(n.live(), func(p *peer) bool { return !j.suits(p) }))
		j.plan.Cut = newCut(g, n.config.Node, width)
		j.layout = newLayout(g, j.plan.Cut)
		err = nil
		j.plan.Places, j.seats = make([]place, len(j.layout.parts)), make([]seat, len(j.layout.parts))
		for i := range j.seats {
			j.seats[i] = seat{refusals: map[*peer]string{}, since: n.clock.Now()}
		}
		n.jobs = append(n.jobs, j)
		for i, s := range g.Stages {
			if piece := j.layout.parts[j.layout.homes[i][0]]; s.Parallel > 1 && piece.shards == 1 && (piece.spread || len(piece.nodes) > 1) {
				n.logger.Info("a stage's replicas share one node, to keep their order; if it is keyed or Unordered they can use several",
					"flow", g.Name, "stage", s.Name)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var refusal error
	err = n.await(ctx, func() bool {
		if j.plan.Over && j.refused {
			refusal = j.err
		}
		return j.plan.Over || !j.starting()
	})
	if err = cmp.Or(err, refusal); err != nil {
		j.Cancel()
		<-j.done
		return nil, err
	}
	return j, nil
}

// starting reports whether a part has been given to a node that has yet to answer.
func (j *Job) starting() bool {
	return slices.ContainsFunc(j.seats, func(s seat) bool { return s.host != nil && !s.confirmed })
}

// Drain stops the job's sources, and lets what they emitted finish.
func (j *Job) Drain() { j.node.now(j.drain) }

func (j *Job) drain() {
	if !j.plan.Draining {
		j.plan.Draining, j.dirty = true, true
	}
}

// Cancel stops the job on every node.
func (j *Job) Cancel() {
	j.node.now(func() { j.stop(fmt.Errorf("flow %q: %w", j.plan.Flow, context.Canceled)) })
}

func (j *Job) fail(err error) {
	j.noteFailure(err)
	j.stop(err)
}

func (j *Job) noteFailure(err error) {
	if j.err == nil {
		j.err, j.failure = err, err
	}
}

func (j *Job) stop(err error) {
	if !j.plan.Over {
		j.plan.Over, j.dirty, j.overAt = true, true, j.node.clock.Now()
		j.err = cmp.Or(j.err, err)
	}
}

// Done is closed when the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err says, after Done, why the job ended early.
func (j *Job) Err() error { return j.err }

// Failure is the part of Err that is not the caller's own cancelling.
func (j *Job) Failure() error { return j.failure }

// reconcile does whatever the job's state calls for.
func (j *Job) reconcile() {
	if !j.plan.Over {
		j.place()
	}
	if !slices.ContainsFunc(j.seats, func(s seat) bool { return !s.finished }) {
		j.stop(nil)
	}
	if j.dirty {
		j.dirty = false
		for host := range j.hosts {
			host.send(message{Plan: j.copyPlan()})
		}
	}
	n := j.node
	patient := n.clock.Now()-j.overAt < stopGrace
	if j.plan.Over && !slices.ContainsFunc(j.seats, func(s seat) bool { return !s.finished && s.host != nil && (patient || s.host == n.self) }) {
		j.ledger.close(j.err != nil)
		j.seats = nil
		n.jobs = slices.DeleteFunc(n.jobs, func(other *Job) bool { return other == j })
		close(j.done)
	}
}

func (j *Job) copyPlan() *plan {
	p := j.plan
	p.Places = slices.Clone(p.Places)
	return &p
}

func (j *Job) assign(part int, host *peer) {
	s, at := &j.seats[part], &j.plan.Places[part]
	s.host, s.confirmed, s.leaving, s.warned = host, false, false, false
	*at = place{Host: host.Incarnation, Generation: at.Generation + 1}
	j.hosts[host], j.dirty = true, true
	host.sendStamped(stamped{message{Plan: j.copyPlan(), Start: &start{Part: part, State: s.state, Again: s.ran}}, s.savedAt})
	if s.ran {
		j.node.logger.Info("moving stages", "flow", j.plan.Flow, "stages", j.layout.names(part), "to", host.Name)
	}
}

func (j *Job) unseat(part int) {
	s, at := &j.seats[part], &j.plan.Places[part]
	s.host, s.since, s.work = nil, j.node.clock.Now(), work{target: s.work.target}
	at.Host, at.Suspend, at.Gone = uuid.Nil, false, s.finished
	j.dirty = true
	j.ledger.retire(part)
}

// hear takes in a host's report on a part.
func (j *Job) hear(from *peer, r *report, stamp time.Duration) {
	if r.Part < 0 || r.Part >= len(j.seats) || j.seats[r.Part].host != from || j.plan.Places[r.Part].Generation != r.Generation {
		return
	}
	s := &j.seats[r.Part]
	if r.Figures != nil {
		j.ledger.record(r.Part, r.Figures)
	}
	if r.Servers != nil && from != j.node.self {
		j.node.farServers[from.Name] = *r.Servers
	}
	err := r.err
	if err == nil && r.Error != "" {
		err = fmt.Errorf("on node %q: %s", from.Name, r.Error)
	}
	if (r.Event == suspended || r.Event == finished) && s.sourcesLive && j.plan.Places[r.Part].Suspend && !j.plan.Draining {
		j.ledger.noteStop(j.layout, r.Part, from.Name)
	}
	switch r.Event {
	case started:
		s.confirmed, s.sourcesLive, s.ran, s.state = true, !s.ran, true, nil
	case refused:
		s.refusals[from] = fmt.Sprintf("node %q refused it: %s", from.Name, r.Error)
		j.node.logger.Warn("a node refused a job", "flow", j.plan.Flow, "peer", from.Name, "reason", r.Error)
		j.unseat(r.Part)
	case declined:
		j.unseat(r.Part)
	case failed:
		j.fail(err)
	case faltered:
		j.noteFailure(err)
		j.drain()
	case suspended:
		s.state, s.savedAt, s.sourcesLive = r.State, stamp, false
		j.unseat(r.Part)
	case finished, stopped:
		s.finished = true
		if stuck := actors.Stuck(err); stuck != nil && !errors.Is(j.err, stuck) {
			j.err = errors.Join(j.err, stuck)
		}
	}
}

// forgive lets a node that has refused the job be asked again.
func (j *Job) forgive(p *peer) {
	for _, s := range j.seats {
		delete(s.refusals, p)
	}
}

// lose takes the job's parts off a node that has gone.
func (j *Job) lose(p *peer, clean bool) {
	delete(j.hosts, p)
	j.forgive(p)
	for part := range j.seats {
		s := &j.seats[part]
		if s.host != p {
			continue
		}
		// A node that said goodbye without starting a part never touched it.
		// One that died may have, and state can be continued from only once.
		if !s.finished && (s.confirmed || !clean) && !j.plan.Over {
			j.node.logger.Warn("stages were not handed over, so their state is lost and messages may be repeated",
				"flow", j.plan.Flow, "stages", j.layout.names(part), "peer", p.Name)
			j.ledger.noteLoss(j.layout, part, p.Name, clean, !s.ran || s.sourcesLive)
			s.ran, s.state, s.sourcesLive = true, nil, false
			s.finished = !j.layout.parts[part].fed
		}
		j.unseat(part)
	}
}
