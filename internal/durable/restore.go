package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Config is where a job keeps its checkpoints.
type Config struct {
	DataDir string
	Clock   message.Clock
	// Progress is told how a restore goes, many times a second.
	Progress func(stats.Checkpoint)
}

// Restore gives a prepared job the state of its last checkpoint, if it has had one. If it
// fails, it has changed no state that was stored. Otherwise Start must follow.
func Restore(ctx context.Context, core *engine.Job, config Config) (*Job, error) {
	j := &Job{
		core: core, logger: core.Logger(), interval: Interval(core.Graph), done: make(chan struct{}),
		work: make(chan struct{}, 1), urgent: make(chan struct{}, 1), blocks: blockQueue{added: make(chan struct{}, 1)},
	}
	var err error
	if j.store, err = checkpoint.Open(config.DataDir, core.Graph.Name); err == nil {
		if err = j.restore(ctx, config); err != nil {
			j.store.Close()
		}
	}
	if errors.Is(err, checkpoint.ErrDamaged) {
		err = fmt.Errorf("%w; nothing has been changed. Put a copy in its place, or move the directory away to start with no state", err)
	}
	if err != nil {
		return nil, fmt.Errorf("flow %q: %w", core.Graph.Name, err)
	}
	describe(&j.status, j.store.Manifest)
	j.cleaner.horizon = j.store.Horizon
	j.store.Tidy()
	j.noteWork() // a stage may be new, or its state have been converted
	core.HoldSources(len(j.sinks) > 0)
	return j, nil
}

func (j *Job) restore(ctx context.Context, config Config) (err error) {
	defer message.Recover(&err)
	if err := j.findStages(config.Clock); err != nil {
		return err
	}
	loaders, err := j.match()
	if err != nil {
		return err
	}
	reader := j.store.Reader()
	reader.Progress = j.progress(ctx, config)
	current, l := uint32(0), (*loader)(nil)
	err = reader.Records(func(table uint32, raw *state.Raw, number uint64) error {
		if table != current {
			current, l = table, loaders[table]
		}
		return l.load(raw, state.Origin{Size: raw.Size, Stale: number <= j.store.Horizon})
	})
	for _, o := range j.store.Outputs {
		if err == nil {
			err = reader.Values(o, func(table uint32, raw *state.Raw, _ uint64) error {
				if !slices.Contains(o.Tables, table) {
					return nil
				}
				return loaders[table].load(raw, state.Origin{})
			})
		}
		for _, s := range j.sinks {
			s.restored(o)
		}
	}
	if err != nil {
		return err
	}
	for _, s := range j.stages {
		for _, r := range s.replicas {
			r.Resume(r.watermark, config.Clock.Now())
		}
	}
	return ctx.Err()
}

func (j *Job) findStages(clock message.Clock) error {
	sinks := *engine.Shared[sinks](j.core)
	for _, running := range j.core.Stages {
		s := &stage{Stage: running, job: j, sink: sinks[running]}
		for _, keeper := range running.Keepers() {
			r := &replica{Kept: keeper.Kept, stage: s, watermark: message.BeforeTime}
			*keeper.Saver, s.replicas = r, append(s.replicas, r)
			for i, book := range r.Books {
				book.Keep(func(block []byte) []byte { return j.blocks.put(pendingBlock{table: s.tables[i].ID, records: block}) })
				if err := book.Open(time.Duration(clock.Time(0).UnixNano())); err != nil {
					return fmt.Errorf("stage %q cannot be durable: %w", s.Name, err)
				}
			}
		}
		if len(s.replicas) > 0 {
			j.stages = append(j.stages, s)
		}
		if s.sink != nil && len(s.replicas) == 0 {
			j.promptSinks = append(j.promptSinks, s.sink)
		} else if s.sink != nil {
			s.sink.stage, s.sink.lineage, j.sinks = s, j.store.Lineage, append(j.sinks, s.sink)
		}
	}
	return nil
}

// progress reports a restore, and logs one that is long.
func (j *Job) progress(ctx context.Context, config Config) func(int) error {
	status := stats.Checkpoint{Restoring: true}
	describe(&status, j.store.Manifest)
	read, logAt := 0.0, time.Now().Add(time.Second)
	return func(bytes int) error {
		read += float64(bytes)
		status.Restored = read / float64(status.Stored)
		if config.Progress(status); time.Now().After(logAt) {
			logAt = time.Now().Add(time.Second)
			j.logger.Info("restoring", "checkpoint", status.Number, "records", status.Records, "percent", int(100*status.Restored))
		}
		return ctx.Err()
	}
}

// loader puts one stored table's records in a stage's books.
type loader struct {
	stage  *stage
	book   int
	decode state.Decoder // nil if their type has not changed
}

// load takes a nil loader, for a table that is forgotten.
func (l *loader) load(raw *state.Raw, origin state.Origin) error {
	if l == nil {
		return nil
	}
	s := l.stage
	r := s.replicas[0]
	if len(s.replicas) > 1 {
		r = s.replicas[s.Groups.ReplicaOf(raw.Group)]
	}
	if l.decode != nil {
		origin = state.Origin{}
	}
	if err := r.Books[l.book].Load(raw, origin, l.decode); err != nil {
		return fmt.Errorf("the state of stage %q cannot be restored: %w", s.Name, err)
	}
	return nil
}
