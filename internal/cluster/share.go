package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// severedAfter is how long a share puts up with a fellow that it cannot reach. If that has died, the owner knows by then.
const severedAfter = time.Second

// A share is a guest's part in the checkpoints of one run of a durable job.
type share struct {
	stop     context.CancelFunc
	begun    chan struct{}
	trouble  durable.Trouble
	progress atomic.Pointer[stats.Checkpoint] // of the restore

	// Under Node.state.
	running *durable.Share // nil until the parts have started
	told    shareState
	severed time.Duration // since when it has been unable to reach a fellow, or 0
}

// resume restores and runs all this node's parts of a run, once any earlier run of the flow has ended here.
func (g *guest) resume() error {
	n, a := g.node, g.assignment
	if n.config.Checkpoints.Bucket == nil {
		return errors.New("it has no store for shared checkpoints; add runtime.WithCheckpoints, or --checkpoints")
	}
	for _, other := range n.guests {
		if other.share != nil && other.assignment.Flow == a.Flow {
			if other.assignment.Resume.Epoch > a.Resume.Epoch {
				return errors.New("it has been given a later run of the flow")
			}
			other.end()
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	g.share, n.guests[a.Job] = &share{stop: stop, begun: make(chan struct{}, 1)}, g
	g.share.told.Checkpoint.Restoring = true // as the owner assumes, however soon it is over
	g.share.progress.Store(&stats.Checkpoint{Restoring: true})
	earlier, done := n.lastRuns[a.Flow], make(chan struct{})
	n.lastRuns[a.Flow] = done
	n.watchers.Go(func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		g.runShare(ctx, a)
	})
	return nil
}

func (g *guest) runShare(ctx context.Context, a *placement.Assignment) {
	n := g.node
	answer := func(event placement.Event, err error) { n.now(func() { n.answer(g.owner, a, 0, event, err) }) }
	parts, err := g.prepareParts(ctx)
	event := placement.Refused
	var restored *durable.Share
	if err == nil {
		if restored, err = g.restore(ctx, a, parts); !errors.Is(err, checkpoint.ErrAway) {
			event = placement.Failed // no other node would do better
		}
	}
	var running sync.WaitGroup
	if err == nil {
		answer(placement.Started, nil)
		wake.Await(ctx, g.share.begun)
		n.now(func() {
			if ctx.Err() != nil {
				return
			}
			for _, p := range parts {
				p.job.Start()
				running.Go(p.watch)
			}
			g.parts, g.share.running, parts = parts, restored, nil
			g.obey()
		})
	} else if ctx.Err() == nil {
		answer(event, err)
	}
	if err != nil || parts != nil {
		for _, p := range parts {
			p.job.Abandon()
		}
		answer(placement.Stopped, nil)
		return
	}
	if err := restored.Run(ctx); err != nil && ctx.Err() == nil {
		answer(placement.Failed, durable.Explain(a.Flow, err))
	}
	running.Wait()
}

func (g *guest) prepareParts(ctx context.Context) (parts []*part, err error) {
	err = context.Canceled
	g.node.now(func() {
		err = ctx.Err()
		for i := 0; i < len(g.assignment.Places) && err == nil; i++ {
			if g.assignment.Places[i].Host != g.node.self.Incarnation {
				continue
			}
			var p *part
			if p, err = preparePart(g, &start{Part: i}, &partState{}); err == nil {
				parts = append(parts, p)
			}
		}
	})
	return parts, err
}

func (g *guest) restore(ctx context.Context, a *placement.Assignment, parts []*part) (*durable.Share, error) {
	n := g.node
	config := checkpoint.Config{
		Place: n.config.Checkpoints, Flow: g.layout.Graph.StoredName(), Trouble: g.share.trouble.Note, Troubles: parts[0].job.Core().Troubles,
	}
	store, err := checkpoint.Join(ctx, config, checkpoint.Version{Epoch: a.Resume.Epoch, Number: a.Resume.Checkpoint})
	if err != nil {
		return nil, durable.Explain(a.Flow, err)
	}
	var cores []*engine.Job
	for _, p := range parts {
		cores = append(cores, p.job.Core())
	}
	restored, err := durable.RestoreShare(ctx, cores, durable.Config{
		Store: store, Number: slices.Index(a.Resume.Shares, n.self.Incarnation) + 1,
		Progress: func(progress stats.Checkpoint) { g.share.progress.Store(&progress) },
		Tell: func(news durable.News) {
			encoded, _ := json.Marshal(news) // it has nothing that can fail
			n.later(func() { g.owner.send(control{Durable: &durableNews{Job: a.Job, News: encoded}}) })
		},
	})
	if err == nil {
		n.now(func() { g.owner.send(control{Durable: &durableNews{Job: a.Job, Census: new(store.Census())}}) })
	}
	return restored, err
}

// hearOwner takes an order, or the pace of the other nodes' partitions.
func (g *guest) hearOwner(news *durableNews) {
	if news.Order == nil {
		for _, p := range g.parts {
			p.job.Partitions().KeepPaceWith(news.Slowest)
		}
		return
	}
	if g.share.running.Obey(*news.Order); !news.Order.Close {
		return
	}
	g.node.withWire(func(ev *link.Events) {
		for _, p := range g.parts {
			for _, in := range p.inlets {
				in.connect(false, true, ev)
			}
		}
	})
}

func (g *guest) shareState() shareState {
	state := shareState{Checkpoint: *g.share.progress.Load(), Stalled: g.share.trouble.String(), Slowest: map[string]int64{}}
	if g.share.running != nil {
		state.Checkpoint = g.share.running.Stats()
	}
	for _, p := range g.parts {
		lower(state.Slowest, p.job.Partitions().Slowest())
	}
	return state
}

// lower gives each stage the least of its times.
func lower(times, others map[string]int64) {
	for stage, at := range others {
		if known, ok := times[stage]; !ok || at < known {
			times[stage] = at
		}
	}
}

func (g *guest) tickShare() {
	n, s, state := g.node, g.share, g.shareState()
	changed := state.Checkpoint != s.told.Checkpoint || state.Stalled != s.told.Stalled || !maps.Equal(state.Slowest, s.told.Slowest)
	if changed && !g.owner.congested() {
		s.told = state
		g.owner.send(control{Durable: &durableNews{Job: g.assignment.Job, State: &state}})
	}
	shares := g.assignment.Resume.Shares
	missing := slices.IndexFunc(shares, func(id uuid.UUID) bool { return n.peers[id] == nil || !n.peers[id].up })
	if now := n.clock.Now(); missing < 0 || g.owner == n.self {
		s.severed = 0
	} else if s.severed == 0 {
		s.severed = now
	} else if now-s.severed > severedAfter {
		s.severed = 0
		n.answer(g.owner, g.assignment, 0, placement.Refused, fmt.Errorf("it cannot reach node %q", g.assignment.Resume.Names[missing]))
	}
}
