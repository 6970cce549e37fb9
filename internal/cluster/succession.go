package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/trouble"
	"github.com/actord/actord/internal/wake"
)

// A Succession is a deployed flow that outlasts its runs: one whose owner is elected, or that is durable on
// several nodes. Each run is a Job. Between terms as the owner, it stands by.
type Succession struct {
	node      *Node
	graph     *graph.Graph
	name      placement.Assignment
	candidate *election.Candidate // nil if this node is the owner for good
	wanted    context.Context     // ends once no more runs are to begin
	giveUp    context.CancelFunc
	trouble   durable.Trouble
	pauses    backoff.Backoff // between starts that this node's own store fails
	exclusive atomic.Bool     // as a checkpoint.Config has it
	done      chan struct{}

	// Under Node.state.
	term         *election.Term // nil while it stands by, or if there are no elections
	run          *Job           // the latest of this term
	runs         int
	accounts     accounts
	setback      string         // why the last run could not start, until one has
	upsets       int            // the runs in a row that have been cut short
	upset        string         // why the last was
	troubles     *trouble.Board // of this term
	deployed     bool           // Deploy has returned
	err, failure error
	dealing
}

// Succeeds reports whether a flow is to be deployed as a [Succession].
func (n *Node) Succeeds(g *graph.Graph) bool {
	return n.session != nil || g.Durable != nil && !plan.Local(g, n.config.Node)
}

// DeploySuccession starts a flow that has passed Check. It returns once that has been restored, or is another
// node's to own, or has to wait for a node or a server.
func (n *Node) DeploySuccession(ctx context.Context, g *graph.Graph) (*Succession, error) {
	s := &Succession{node: n, graph: g, name: nameOf(g), done: make(chan struct{}), dealing: dealing{bars: map[string]*bar{}}}
	s.troubles = trouble.NewBoard(n.logger.With("flow", g.Name))
	s.pauses = backoff.Backoff{First: 250 * time.Millisecond, Limit: 2 * time.Second}
	if err := n.Register(g); err != nil {
		return nil, err
	}
	s.wanted, s.giveUp = context.WithCancel(context.Background())
	if n.session != nil {
		s.candidate = n.session.Stand(g.StoredName(), s.version())
	}
	n.now(func() { n.successions[g.Name] = s })
	go s.succeed()
	var refusal error
	err := n.await(ctx, func() bool {
		if wake.Happened(s.done) && (s.run == nil || !s.run.hasBegun()) {
			refusal = s.err
		}
		s.deployed = wake.Happened(s.done) || s.run != nil && s.run.hasBegun() || s.standsBy() || s.stalled() != ""
		return s.deployed
	})
	if err = cmp.Or(err, refusal); err != nil {
		s.Cancel()
		<-s.done
		return nil, err
	}
	return s, nil
}

// version tells apart the flows that could not share a run. They may have one state, and yet different names.
func (s *Succession) version() string {
	return fmt.Sprintf("%s%08x", s.name.Fingerprint, crc32.ChecksumIEEE([]byte(s.graph.Name)))
}

func (s *Succession) succeed() {
	n := s.node
	var last *Job
	for again := true; again && s.awaitTerm(); {
		last, again = s.own()
	}
	s.conclude(last)
	if s.candidate != nil {
		s.candidate.Withdraw()
	}
	n.now(func() {
		delete(n.successions, s.graph.Name)
		s.announceTerm(0)
		s.announceBars(nil)
	})
	close(s.done)
	n.now(func() {}) // for those that await it
}

// awaitTerm reports whether this node has become the owner, and should run the flow.
func (s *Succession) awaitTerm() bool {
	var standing election.Standing
	return s.node.await(s.wanted, func() bool {
		if s.candidate == nil {
			return true
		}
		if standing = s.candidate.Standing(); standing.Term != s.term && !standing.Ended {
			s.begin(standing.Term)
		}
		return standing.Term != nil || standing.Ended
	}) == nil && !standing.Ended && s.wanted.Err() == nil
}

// begin follows a change of term, to nil if the node has been deposed.
func (s *Succession) begin(term *election.Term) {
	s.term, s.run, s.dealt = term, nil, nil
	s.setback, s.upsets = "", 0
	s.announceBars(nil)
	s.troubles = trouble.NewBoard(s.node.logger.With("flow", s.graph.Name))
	if term == nil {
		s.trouble.Note(nil)
		s.node.logger.Warn("no longer the owner of a flow, so standing by", "flow", s.graph.Name)
		s.announceTerm(0)
		return
	}
	s.node.logger.Info("elected the owner of a flow", "flow", s.graph.Name, "term", term.Number)
	s.announceTerm(term.Number)
}

// announceTerm lets an earlier owner that cannot reach etcd learn that it has been deposed.
func (s *Succession) announceTerm(term int64) {
	own := &s.node.self.status
	if own.Owns[s.graph.Name] == term {
		return
	}
	owns := map[string]int64{}
	maps.Copy(owns, own.Owns)
	if owns[s.graph.Name] = term; term == 0 {
		delete(owns, s.graph.Name)
	}
	own.Owns = owns
	s.node.tellStatus()
}

// own makes one run, if it can, and reports whether another should follow.
func (s *Succession) own() (run *Job, again bool) {
	term := context.Background()
	if s.term != nil {
		term = s.term.Context
	}
	storing, stopStoring := context.WithCancel(term)
	defer stopStoring()
	var err error
	if s.graph.Durable == nil {
		s.node.now(func() { run = s.start(placement.New(s.node.world(), s.graph, s.nextName()), nil) })
	} else {
		run, err = s.runDurably(storing, stopStoring)
	}
	if run != nil {
		<-run.done
		err = cmp.Or(run.Failure(), run.takenOver)
		if run.placement.Upset == "" && err == nil && !s.wasRedealt(run) {
			return run, false
		}
	}
	switch {
	// A store that this node has used, and that now lacks the state, is probably not mounted for the moment.
	case run == nil && (errors.Is(err, checkpoint.ErrAway) || errors.Is(err, checkpoint.ErrMissing) && s.runs > 0):
		s.node.now(func() { s.setBack(err) })
		s.pauses.Wait(s.wanted)
	case err != nil && storing.Err() != nil && run == nil, err != nil && s.isDeposed(err):
	case err != nil:
		s.node.now(func() { s.err, s.failure = cmp.Or(s.err, err), err })
		return run, false
	case run != nil && run.placement.Upset != "":
		s.node.logger.Warn("a run of a job has ended, and another will go on from its last checkpoint", "flow", s.graph.Name, "because", run.placement.Upset)
		s.node.now(func() { s.noteUpset(run) })
		if run.refusedHere {
			s.pauses.Wait(s.wanted)
		} else {
			s.pauses.Reset()
		}
	}
	return nil, true
}

// runDurably returns when the run has ended. There is none if it could not begin.
func (s *Succession) runDurably(ctx context.Context, stop context.CancelFunc) (run *Job, err error) {
	n := s.node
	untie := context.AfterFunc(s.wanted, stop) // a run that has begun needs its store in order to drain
	defer untie()
	if err := n.await(ctx, s.hasNodes); err != nil {
		return nil, err
	}
	config := checkpoint.Config{
		Place: n.config.Checkpoints, Flow: s.graph.StoredName(), Trouble: s.trouble.Note, Troubles: s.troubles,
		Exclusive: &s.exclusive,
	}
	if s.term != nil {
		config.Fence = s.term
	}
	store, err := checkpoint.Open(ctx, config)
	if err != nil {
		return nil, durable.Explain(s.graph.Name, err)
	}
	defer store.Close()
	n.now(func() {
		if s.canDeal(n.world()) && untie() {
			run = s.start(s.takeDeal(), store)
		}
	})
	if run == nil {
		return nil, nil //nolint:nilnil // nothing is wrong
	}
	go func() {
		<-run.done
		stop()
	}()
	run.coordinate(ctx)
	<-run.done
	return run, nil
}

// start is given a store if the job is durable. It returns nil if no more runs are wanted.
func (s *Succession) start(placed *placement.Job, store *checkpoint.Store) *Job {
	if s.wanted.Err() != nil {
		return nil
	}
	s.run, s.runs = s.node.add(placed, &s.accounts), s.runs+1
	if store != nil {
		s.node.logger.Info("starting a run of a durable job", "flow", s.graph.Name, "checkpoint", store.Number, "nodes", placed.Resume.Names)
		s.run.beginCoordinating(store)
	}
	return s.run
}

// isDeposed tells a failure from what an owner meets once another has taken its place.
func (s *Succession) isDeposed(failure error) bool {
	if s.term == nil {
		return false
	}
	if errors.Is(failure, checkpoint.ErrTakenOver) { // most likely by a successor, so it is worth waiting for etcd's word
		return s.term.Check(s.wanted) != nil
	}
	ctx, cancel := context.WithTimeout(s.wanted, s.node.config.FailAfter)
	defer cancel()
	return errors.Is(s.term.Check(ctx), election.ErrDeposed)
}

// conclude takes the last run, or nil if the succession has ended between two.
func (s *Succession) conclude(last *Job) {
	if last == nil {
		return
	}
	s.node.now(func() { s.err = cmp.Or(last.Err(), s.err) })
	if s.term != nil && last.Err() == nil && last.takenOver == nil && !last.placement.Draining {
		ctx, cancel := context.WithTimeout(context.Background(), s.node.config.FailAfter)
		defer cancel()
		_ = s.term.End(ctx) // or else the next owner finds that out for itself
	}
}

// review ends the run if it should not go on.
func (s *Succession) review(w *placement.World) {
	if s.term != nil {
		for _, other := range w.Live {
			if other.Owns[s.graph.Name] > s.term.Number && s.term.Context.Err() == nil {
				s.term.Depose()
			}
		}
	}
	switch run := s.run; {
	case run == nil || run.placement.Over:
	case s.term != nil && s.term.Context.Err() != nil:
		run.placement.Abort(w.Now, election.ErrDeposed.Error())
	default:
		s.noteProgress(w.Now)
		if run.coordination != nil {
			s.redealIfDue(w)
		}
	}
}
