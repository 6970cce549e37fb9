package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/trouble"
)

// WithDataDir gives a node a directory, which is made if need be, for what is to outlast
// it: the checkpoints of each [flow.Durable] flow, and burst control's history of rates.
// [Start] fails if the history there is damaged, too new, or in use by another node, and
// [Node.Deploy] if a flow's checkpoint is.
func WithDataDir(dir string) Option {
	return Option{apply: func(c *config) error {
		if dir == "" {
			return errors.New("WithDataDir: the directory has no name")
		}
		c.dataDir = dir
		return nil
	}}
}

// WithCheckpoints keeps the checkpoints of [flow.Durable] flows in a directory that every node
// has mounted, instead of in the data directory. They can then run on several nodes, and outlive any.
// Package s3 has the same for a bucket.
func WithCheckpoints(dir string) Option {
	return Option{apply: func(c *config) error {
		if dir == "" || strings.Contains(dir, "://") {
			return fmt.Errorf("WithCheckpoints(%q): it takes a directory; for a bucket, use s3.WithCheckpoints", dir)
		}
		c.bucket = checkpoint.SharedDir(dir)
		return nil
	}}
}

func (c *config) checkpoints() checkpoint.Place {
	return checkpoint.Place{DataDir: c.dataDir, Bucket: c.bucket}
}

// CheckpointReport is the state of a durable job's checkpoints.
type CheckpointReport struct {
	// Number is that of the last, which began At and is Age old. It is 0 before the first.
	// A job that is idle takes none.
	Number uint64        `json:"number"`
	At     time.Time     `json:"at"`
	Age    time.Duration `json:"age_ns"`
	// Took and Written are the time and the bytes of the last that this job has taken.
	Took    time.Duration `json:"took_ns"`
	Written int64         `json:"written_bytes"`
	// Stored is the size of all its files, and Records counts its keys, panes, held values and positions.
	Stored  int64 `json:"stored_bytes"`
	Records int64 `json:"records"`
	// Pending counts the values that sinks have yet to commit.
	Pending int64 `json:"pending"`
	// Restoring says that the job has yet to start, and Restored how much has been read, from 0 to 1.
	Restoring bool    `json:"restoring,omitempty"`
	Restored  float64 `json:"restored,omitempty"`
	// WaitingFor names the stage that is holding the next up, if that is overdue.
	WaitingFor string `json:"waiting_for,omitempty"`
	// Err says why the last could not be written, or why its output has not been committed.
	Err string `json:"error,omitempty"`
	// Restarts counts the times that this owner has started the job again from a checkpoint, as nodes came and went.
	Restarts int `json:"restarts,omitempty"`
}

// PartitionReport is the state of one partition of a log.
type PartitionReport struct {
	Stage string `json:"stage"`
	Name  string `json:"name"`
	// State is "reading", "caught up", "idle", "ended", or "ahead" while it waits for others.
	State string `json:"state"`
	// Lag is what is left to read, in the log's own unit, such as a file's bytes. It is -1 until that is known.
	Lag int64 `json:"lag"`
	// Latest is the latest event time that it has had, if there is an EventTime below it.
	Latest time.Time `json:"latest,omitzero"`
}

func (n *Node) checkDurable(g *graph.Graph) error {
	switch {
	case g.Durable == nil:
		return nil
	case n.config.bucket != nil:
	case n.cluster != nil && n.cluster.Succeeds(g):
		return fmt.Errorf("flow %q is durable and may run on other nodes, so they must share its checkpoints; add runtime.WithCheckpoints, or --checkpoints", g.Name)
	case n.config.dataDir == "":
		return fmt.Errorf("flow %q is durable, but this node has no data directory; add runtime.WithDataDir, or --data-dir", g.Name)
	}
	return durable.Check(g)
}

// resume restores a durable job, which is in the node's report meanwhile.
func (n *Node) resume(ctx context.Context, job *actors.Job, g *graph.Graph) error {
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.restoring, g.Name)
	}()
	return job.Resume(ctx, n.config.checkpoints(), func(progress stats.Checkpoint) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.restoring[g.Name] = restoring{g, progress, job.Core().Troubles}
	})
}

type restoring struct {
	graph    *graph.Graph
	progress stats.Checkpoint
	troubles *trouble.Board
}

// reportRestoring puts each flow that is being restored in the place of any earlier job of its name.
func (n *Node) reportRestoring(r *Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(n.restoring)) {
		job := unstartedJob(n.restoring[name].graph)
		job.Checkpoint = new(n.restoring[name].progress)
		job.Troubles = n.restoring[name].troubles.List()
		job.Checkpoint.Age = time.Since(job.Checkpoint.At)
		r.Flows = append(slices.DeleteFunc(r.Flows, func(f FlowReport) bool { return f.Name == name }), reportFlow(job))
	}
}
