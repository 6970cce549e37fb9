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
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
)

// A Job is a flow that this node owns and that may run on others. It carries out
// what its placement decides. All but done is under Node.state.
type Job struct {
	node      *Node
	placement *placement.Job
	hosts     map[uuid.UUID]bool // those that are told of changes
	accounts  *accounts
	done      chan struct{}

	// Of a run of a Succession.
	coordination         *coordination // nil unless it is durable
	redealt, refusedHere bool
	takenOver            error // the store's, if another process has begun to use that
}

// Check returns all that is wrong with a flow that this node is to own.
func (n *Node) Check(g *graph.Graph) error {
	if plan.Local(g, n.config.Node) {
		return n.engine.Check(g)
	}
	if err := CheckGraph(g); err != nil {
		return err
	}
	// The servers of pinned stages are for their nodes to check.
	c, servers := plan.NewCut(g, n.config.Node, 1), n.engine.ServerStats()
	var problems []error
	for i, s := range g.Stages {
		if !s.Kind.First() && len(c.Pins[i]) == 0 && !slices.ContainsFunc(servers, func(own stats.Server) bool { return own.Name == s.Server }) {
			problems = append(problems, fmt.Errorf("flow %q: stage %q names server %q, which this node lacks; add runtime.WithServer", g.Name, s.Name, s.Server))
		}
	}
	return errors.Join(append(problems, plan.NewLayout(g, c).Check())...)
}

// Deploy starts a flow that has passed Check. It returns once the nodes that
// are there have taken their parts; the job waits for those that are not.
func (n *Node) Deploy(ctx context.Context, g *graph.Graph) (*Job, error) {
	var j *Job
	name := nameOf(g)
	n.now(func() {
		if !n.self.status.Leaving {
			j = n.add(placement.New(n.world(), g, name), new(accounts))
		}
	})
	if j == nil {
		return nil, inspect.ErrShutDown
	}
	var refusal error
	err := n.await(ctx, func() bool {
		if j.placement.Refused {
			refusal = j.Err()
		}
		return j.placement.Over || !j.placement.Starting()
	})
	if err = cmp.Or(err, refusal); err != nil {
		j.Cancel()
		<-j.done
		return nil, err
	}
	return j, nil
}

func nameOf(g *graph.Graph) placement.Assignment {
	return placement.Assignment{Job: rand.Uint64N(1 << 56), ID: uuid.NewString(), Flow: g.Name, Fingerprint: plan.Fingerprint(g)}
}

func (n *Node) add(placed *placement.Job, a *accounts) *Job {
	a.abandoned = false
	n.jobs = append(n.jobs, &Job{node: n, placement: placed, accounts: a, hosts: map[uuid.UUID]bool{}, done: make(chan struct{})})
	return n.jobs[len(n.jobs)-1]
}

// hasBegun reports whether the nodes that it had at first have all taken their parts.
func (j *Job) hasBegun() bool {
	if resume := j.placement.Resume; resume != nil {
		return resume.Begun
	}
	return !j.placement.Refused && !j.placement.Starting()
}

// drainOrAbort spares a durable job the rest of its restore.
func (j *Job) drainOrAbort(takesCalls bool, why string) {
	if j.coordination != nil && !j.hasBegun() {
		j.placement.Abort(j.node.clock.Now(), why)
	} else {
		j.placement.Drain(takesCalls)
	}
}

func (n *Node) world() *placement.World {
	w := &placement.World{Now: n.clock.Now(), FailAfter: n.config.FailAfter, Self: n.self.described()}
	for _, p := range n.live() {
		w.Live = append(w.Live, p.described())
	}
	for _, j := range n.jobs {
		w.Jobs = append(w.Jobs, j.placement)
	}
	return w
}

func (p *peer) described() placement.Node {
	return placement.Node{ID: p.Incarnation, Name: p.Name, Status: p.status, Silence: p.silence}
}

// WindDown is Drain for all but the sources that other flows call.
func (j *Job) WindDown() { j.node.now(func() { j.placement.Drain(true) }) }

// Drain stops the job's sources, and lets what they emitted finish.
func (j *Job) Drain() { j.node.now(func() { j.placement.Drain(false) }) }

// Cancel stops the job on every node.
func (j *Job) Cancel() {
	j.node.now(func() {
		j.placement.Stop(j.node.clock.Now(), fmt.Errorf("flow %q: %w", j.placement.Flow, context.Canceled))
	})
}

// CallsOut reports whether a stage of the job has been seen to call a flow on this node.
func (j *Job) CallsOut() bool {
	j.node.state.Lock()
	defer j.node.state.Unlock()
	g := j.node.guests[j.placement.Job]
	return g != nil && slices.ContainsFunc(g.parts, func(p *part) bool { return p.job.CallsOut() })
}

// Done is closed when the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err says, after Done, why the job ended early.
func (j *Job) Err() error { return j.placement.Err }

// Failure is the part of Err that is not the caller's own cancelling.
func (j *Job) Failure() error { return j.placement.Failure }

// reconcile carries out whatever the job's state calls for.
func (j *Job) reconcile(w *placement.World) {
	n, ended := j.node, j.placement.Reconcile(w)
	effects := j.placement.TakeEffects()
	for _, note := range effects.Notes {
		if note.Warning {
			n.logger.Warn(note.Text, note.Attrs...)
		} else {
			n.logger.Info(note.Text, note.Attrs...)
		}
	}
	j.accounts.note(effects.Losses)
	for _, part := range effects.Vacated {
		j.accounts.retire(part)
	}
	for _, s := range effects.Starts {
		host := s.Assignment.Places[s.Part].Host
		j.hosts[host] = true
		n.peers[host].sendStamped(stamped{control{Assignment: s.Assignment, Start: &start{s.Part, s.State, s.Again}}, s.SavedAt})
	}
	if effects.Announce != nil {
		for host := range j.hosts {
			n.peers[host].send(control{Assignment: effects.Announce})
		}
	}
	if ended {
		if j.placement.Upset != "" || j.redealt && j.Err() == nil {
			j.accounts.startOver()
		} else {
			j.accounts.close(j.Err() != nil)
		}
		n.jobs = slices.DeleteFunc(n.jobs, func(other *Job) bool { return other == j })
		close(j.done)
	}
}

// hear takes in a host's report on a part.
func (j *Job) hear(from *peer, r *report, stamp time.Duration) {
	if !j.placement.Runs(from.Incarnation, r.Part, r.Generation) {
		return
	}
	if r.Figures != nil && j.placement.Upset == "" { // what a run drops as it ends will be read again
		j.accounts.record(r.Part, r.Figures)
	}
	if r.Servers != nil && from != j.node.self {
		j.node.farServers[from.Name] = r.Servers
	}
	if s := j.node.successions[j.placement.Flow]; r.Event == placement.Refused && j.coordination != nil && !j.placement.Over {
		s.refused(from, r.Error)
	}
	j.placement.Hear(j.node.clock.Now(), from.described(), r.Report, stamp)
	if stuck := actors.Stuck(r.Err); stuck != nil && !errors.Is(j.Err(), stuck) {
		j.placement.Err = errors.Join(j.Err(), stuck)
	}
}

// lose takes the job's parts off a node that has gone.
func (j *Job) lose(p *peer, clean bool) {
	if j.coordination != nil && j.hosts[p.Incarnation] && !clean && !j.placement.Over {
		j.node.successions[j.placement.Flow].died(p)
	}
	delete(j.hosts, p.Incarnation)
	j.placement.Lose(j.node.clock.Now(), p.described(), clean)
}
