package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// Config is how a share is restored, and goes on.
type Config struct {
	Store *checkpoint.Store
	// Number is the share's among its job's, from 1.
	Number int
	// Tell is given its news, and must not block.
	Tell func(News)
	// Progress is told how a restore goes, many times a second.
	Progress func(stats.Checkpoint)
}

// RestoreShare gives the prepared parts of one job their state, as of the store's manifest. It changes nothing that is stored.
func RestoreShare(ctx context.Context, cores []*engine.Job, config Config) (*Share, error) {
	s := &Share{
		cores: cores, flow: cmp.Or(cores[0].Graph.Whole, cores[0].Graph), logger: cores[0].Logger(),
		store: config.Store, number: config.Number, tell: config.Tell, blocks: blockQueue{added: make(chan struct{}, 1)},
		work: make(chan struct{}, 1), urgent: make(chan struct{}, 1), orders: make(chan Order, 2),
	}
	if err := s.restore(ctx, config); err != nil {
		return nil, Explain(s.flow.Name, err)
	}
	s.Obey(Order{Hold: true})
	return s, nil
}

// Explain adds the flow, and any way out, to an error in opening or reading its checkpoint.
func Explain(flow string, err error) error {
	if errors.Is(err, checkpoint.ErrDamaged) {
		err = fmt.Errorf("%w; nothing has been changed. Put a copy in its place, or move the directory away to start with no state", err)
	}
	return fmt.Errorf("flow %q: %w", flow, err)
}

func (s *Share) restore(ctx context.Context, config Config) (err error) {
	defer message.Recover(&err)
	if err := s.findStages(); err != nil {
		return err
	}
	restored := s.underPresentNames()
	for _, core := range s.cores {
		core.Restored(restored)
	}
	loaders, err := s.match()
	if err != nil {
		return err
	}
	reader := s.store.Reader()
	reader.Manifest = s.needed(loaders)
	reader.Progress = s.progress(ctx, reader.Manifest, config)
	current, ofCurrent := uint32(0), tableLoaders(nil)
	err = reader.Records(func(table uint32, raw *state.Raw, number uint64) error {
		if table != current {
			current, ofCurrent = table, loaders[table]
		}
		return ofCurrent.load(raw, state.Origin{Size: raw.Size, Stale: number <= s.store.Horizon})
	})
	for i := 0; i < len(reader.Outputs) && err == nil; i++ {
		err = restoreOutput(reader, reader.Outputs[i], loaders)
	}
	if err != nil {
		return err
	}
	for _, st := range s.stages {
		for _, r := range st.replicas {
			r.Resume(r.watermark, st.Job().Clock().Now())
		}
	}
	for _, sink := range s.sinks {
		sink.connect(s.flow.StoredName(), sink.stored.MarkedAs)
	}
	s.lastPart.Store(int64(s.store.LastPart()))
	return ctx.Err()
}

// restoreOutput gives each sink that has values in a file a batch. The values are only checked, and stay in the file until they are committed.
func restoreOutput(reader *checkpoint.Reader, o checkpoint.Output, loaders map[uint32]tableLoaders) error {
	amounts := map[uint32]*amount{}
	for _, table := range o.Tables {
		if len(loaders[table]) > 0 && loaders[table][0].stage.sink != nil {
			amounts[table] = new(amount)
		}
	}
	err := reader.Values(o, func(table uint32, raw *state.Raw, _ uint64) error {
		sum := amounts[table]
		if sum == nil {
			return nil
		}
		*sum = sum.plus(amount{values: 1, bytes: int64(raw.Size), memory: int64(raw.Size)})
		return loaders[table].load(raw, state.Origin{})
	})
	for _, table := range o.Tables {
		if sum := amounts[table]; err == nil && sum != nil && sum.values > 0 {
			l := loaders[table][0]
			l.stage.sink.restore(&batch{amount: *sum, decode: l.decode, output: checkpoint.Output{File: o.File, At: o.At, Tables: []uint32{table}}})
		}
	}
	return err
}

// needed returns the manifest less the files that have nothing for this node.
func (s *Share) needed(loaders map[uint32]tableLoaders) *checkpoint.Manifest {
	m := *s.store.Manifest
	useless := slices.DeleteFunc(slices.Clone(m.Holders), func(h checkpoint.Holder) bool {
		return slices.ContainsFunc(h.Held, func(held checkpoint.Held) bool {
			return slices.ContainsFunc(loaders[held.Table], func(l *loader) bool { return l.stage.overlaps(held) })
		})
	})
	m.Segments = slices.DeleteFunc(slices.Clone(m.Segments), func(f checkpoint.File) bool {
		return slices.ContainsFunc(useless, func(h checkpoint.Holder) bool { return h.Wrote(f) })
	})
	m.Outputs = slices.DeleteFunc(slices.Clone(m.Outputs), func(o checkpoint.Output) bool {
		return !slices.ContainsFunc(o.Tables, func(table uint32) bool { return loaders[table] != nil })
	})
	return &m
}

func (s *Share) findStages() error {
	for _, core := range s.cores {
		core.OnManyAcks(func() { wake.Nudge(s.urgent) })
		sinks := *engine.Shared[sinks](core)
		for _, running := range core.Stages {
			err := s.addStage(&stage{Stage: running, name: running.Name, sink: sinks[running]}, running.Keepers())
			if err = cmp.Or(err, s.addStage(&stage{Stage: running, name: running.Name + waitingSuffix}, running.WaitingKeepers())); err != nil {
				return fmt.Errorf("stage %q cannot be durable: %w", running.Name, err)
			}
		}
	}
	return nil
}

func (s *Share) addStage(st *stage, keepers []engine.Keeper) error {
	running, sink := st.Stage, st.sink
	st.share = s
	for _, keeper := range keepers {
		if len(keeper.Books) > maxBooks {
			return fmt.Errorf("it has %d tables, and the limit is %d", len(keeper.Books), maxBooks)
		}
		r := &replica{Kept: keeper.Kept, stage: st, watermark: message.BeforeTime}
		*keeper.Saver, st.replicas = r, append(st.replicas, r)
		for i, book := range r.Books {
			book.Keep(func(block []byte) []byte {
				return s.blocks.put(pendingBlock{Block{st.tables[i].ID, block}, st.destination()})
			})
			if err := book.Open(time.Duration(running.Job().Clock().Time(0).UnixNano())); err != nil {
				return err
			}
		}
	}
	if len(st.replicas) > 0 {
		st.index = slices.IndexFunc(s.flow.Stages, func(whole *graph.Stage) bool { return whole.Name == st.Name })
		if s.stages = append(s.stages, st); st.name != st.Name {
			st.index += len(s.flow.Stages)
		}
	}
	if sink != nil && len(st.replicas) == 0 {
		s.promptSinks = append(s.promptSinks, sink)
	} else if sink != nil {
		sink.keepIn(st)
		s.sinks = append(s.sinks, sink)
	}
	return nil
}

// progress reports a restore, and logs one that is long.
func (s *Share) progress(ctx context.Context, m *checkpoint.Manifest, config Config) func(int) error {
	status := stats.Checkpoint{Restoring: true}
	describe(&status, m)
	read, logAt := 0.0, time.Now().Add(time.Second)
	return func(bytes int) error {
		read += float64(bytes)
		status.Restored = read / float64(status.Stored)
		if config.Progress(status); time.Now().After(logAt) {
			logAt = time.Now().Add(time.Second)
			s.logger.Info("restoring", "checkpoint", status.Number, "records", status.Records, "percent", int(100*status.Restored))
		}
		return ctx.Err()
	}
}

// loader puts one stored table's records in a stage's books.
type loader struct {
	stage      *stage
	book       int
	decode     state.Decoder // nil if their type has not changed
	everywhere bool
}

// tableLoaders are those of one stored table: one for each shard of its stage that is on this node, and none if it is forgotten.
type tableLoaders []*loader

func (loaders tableLoaders) load(raw *state.Raw, origin state.Origin) error {
	for _, l := range loaders {
		r := l.stage.replicaOf(raw.Group)
		if l.decode != nil {
			origin = state.Origin{}
		}
		var err error
		if r != nil {
			err = r.Books[l.book].Load(raw, origin, l.decode)
		}
		for i := 0; l.everywhere && err == nil && i < len(l.stage.replicas); i++ {
			if other := l.stage.replicas[i]; other != r {
				err = other.Books[l.book].Load(raw, state.Origin{}, l.decode)
			}
		}
		if err != nil {
			return fmt.Errorf("the state of stage %q cannot be restored: %w", l.stage.Name, err)
		}
	}
	return nil
}
