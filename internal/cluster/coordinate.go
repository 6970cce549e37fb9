package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/stats"
)

// coordination is the owner's part in the checkpoints of one run of a durable job. It is under Node.state.
type coordination struct {
	*durable.Coordinator
	states  []shareState
	slowest map[string]int64 // as last told

	// The checkpoint that the run starts from, what its shares have found there, and how many have yet to say.
	start     *checkpoint.Reader
	census    checkpoint.Census
	uncounted int

	begunAt  time.Duration // 0 until all shares have been restored
	advanced bool          // it has taken a checkpoint
}

func (j *Job) beginCoordinating(store *checkpoint.Store) {
	resume := j.placement.Resume
	resume.Epoch, resume.Checkpoint = store.Epoch, store.Number
	j.coordination = &coordination{
		start: store.Reader(), census: checkpoint.Census{}, uncounted: len(resume.Shares),
		states: slices.Repeat([]shareState{{Checkpoint: stats.Checkpoint{Restoring: true}}}, len(resume.Shares)),
		Coordinator: durable.NewCoordinator(j.placement.Layout.Graph, store, len(resume.Shares), func(o durable.Order) {
			j.node.later(func() {
				j.coordination.advanced = j.coordination.advanced || o.Current
				j.tellShares(durableNews{Order: &o})
			})
		}),
	}
	j.placement.Begin()
}

// coordinate takes the run's checkpoints. The context is the store's.
func (j *Job) coordinate(ctx context.Context) {
	err := j.coordination.Run(ctx)
	j.node.now(func() {
		switch now := j.node.clock.Now(); {
		case errors.Is(err, election.ErrDeposed):
			j.placement.Abort(now, err.Error())
		case errors.Is(err, checkpoint.ErrTakenOver): // which is no failure if this node has been deposed
			j.takenOver = durable.Explain(j.placement.Flow, err)
			j.placement.Abort(now, err.Error())
		case err != nil && ctx.Err() == nil && !j.placement.Over:
			j.placement.Fail(now, durable.Explain(j.placement.Flow, err))
		}
	})
}

func (j *Job) tellShares(news durableNews) {
	if news.Job = j.placement.Job; j.placement.Over {
		return
	}
	for host := range j.hosts {
		j.node.peers[host].send(control{Durable: &news})
	}
}

func (j *Job) hearShare(from *peer, m *durableNews) {
	c, i := j.coordination, slices.Index(j.placement.Resume.Shares, from.Incarnation)
	var news durable.News
	switch {
	case i < 0 || j.placement.Over:
	case m.Census != nil:
		j.hearCensus(*m.Census)
	case m.State != nil:
		c.states[i] = *m.State
		slowest := map[string]int64{}
		for _, state := range c.states {
			lower(slowest, state.Slowest)
		}
		if !maps.Equal(slowest, c.slowest) {
			c.slowest = slowest
			j.tellShares(durableNews{Slowest: slowest})
		}
	case json.Unmarshal(m.News, &news) == nil:
		c.Hear(i+1, news)
	}
}

// hearCensus fails a run, before it begins, if its shares together have not found all the checkpoint's records.
func (j *Job) hearCensus(census checkpoint.Census) {
	c := j.coordination
	c.census.Add(census)
	c.uncounted--
	if c.uncounted > 0 {
		return
	}
	if err := c.start.CheckCensus(c.census); err != nil {
		j.placement.Fail(j.node.clock.Now(), durable.Explain(j.placement.Flow, err))
	}
}

// stats also returns what any node is waiting for.
func (c *coordination) stats(nodes []string) (_ *stats.Checkpoint, stalled string) {
	var shares []stats.Checkpoint
	for i, state := range c.states {
		if shares = append(shares, state.Checkpoint); state.Stalled != "" && stalled == "" {
			stalled = "node " + nodes[i] + " is " + state.Stalled
		}
	}
	return c.Stats(shares...), stalled
}
