package flow

import (
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
)

// Broadcast adds a stage that sends each of settings, such as rules or a model, to all its replicas, and emits
// fn(v, setting) for each value. It is a [Lookup] in a table whose one row is that of every key, and goes by time in
// the same way. If the settings have no event time and come from a plain source, values wait only for the first.
//
// Replicas share a setting, and must not change it. Before the first, it is the zero S.
func Broadcast[K comparable, V, S, U any](values Keyed[K, V], settings Stream[S], name string, fn func(v V, setting S) U, opts ...Option) Stream[U] {
	times := timeInputs(&values.stream, &settings, name, true)
	var stage *graph.Stage
	copies := Keyed[K, addressed[S]]{stream: Stream[addressed[S]]{origin: settings.origin}}
	for _, feed := range settings.feeds {
		copies.stream.feeds = append(copies.stream.feeds, engine.Copies(feed, func(s S, put func(addressed[S])) {
			for replica := range stage.Parallel {
				put(addressed[S]{s, plan.Groups{Replicas: stage.Parallel}.FirstGroup(replica)})
			}
		}))
	}
	in, keys := bothSides(values, copies)
	byKey := keys.hash
	keys.hash = func(v side[V, addressed[S]]) uint64 {
		if v.IsRight {
			return plan.HashIn(v.Right.Group)
		}
		return byKey(v)
	}
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping, opts, fn == nil}
	out := addTimeKeeper(in, keys, spec, 0, func(clock *stageClock) timeKeeper[side[V, addressed[S]], U] {
		return newLookup("a Broadcast", clock, times, values.key, newSharedRow[K, S](clock.durable), func(v V, s addressed[S], _ bool) U { return fn(v, s.Setting) })
	})
	if out.flow == nil {
		return out
	}
	// No copy may be saved with a checkpoint, whose replicas might be others, nor be dropped.
	stage = out.stage()
	if stage.Parallel, stage.Broadcasts, stage.InOrder = max(stage.Parallel, 1), true, true; stage.OnFull != graph.Block {
		out.problem("drops when it is full, so its replicas could miss a setting; give it OnFull(Block)")
	}
	return lateBySide[V, addressed[S]](finishLookup(times, out))
}

// addressed is the copy of a setting that is for the replica which has a group.
type addressed[S any] struct {
	Setting S
	Group   int
}

// setting is one, its own time, and when it counts from.
type setting[S any] struct {
	Row      S
	At, From int64
}

// sharedRow is the table of a Broadcast. Each replica has one record of all the settings that it still needs.
// They differ only in how many old ones they have let go, so on restoring every replica takes the longest.
type sharedRow[K comparable, S any] struct {
	settings []setting[S] // in order of From
	book     state.Book[uint64, []setting[S]]
	journal  *state.Journal
	keys     []uint64 // by ID: that of its own record, and then those of an earlier run, which it is to remove
}

const ownRecord = 1

func newSharedRow[K comparable, S any](durable bool) table[K, addressed[S]] {
	r := &sharedRow[K, S]{keys: []uint64{ownRecord: rand.Uint64()}}
	describe := func(id state.ID, record *state.Record[uint64, []setting[S]]) {
		record.Key, record.Value = r.keys[id], r.settings
	}
	r.book = state.Book[uint64, []setting[S]]{Name: "settings", Durable: durable, Everywhere: true, Restore: r.restore}
	r.book.Group = func(*state.Record[uint64, []setting[S]]) int { return 0 }
	r.book.All = func(yield func(state.Record[uint64, []setting[S]]) bool) {
		yield(state.Record[uint64, []setting[S]]{Value: r.settings})
	}
	r.journal = r.book.Journal(describe)
	return r
}

func (r *sharedRow[K, S]) restore(record *state.Record[uint64, []setting[S]], origin state.Origin) {
	if len(record.Value) > len(r.settings) {
		r.settings = record.Value
	}
	if origin.Size > 0 {
		r.journal.Restored(state.ID(len(r.keys)), origin)
		r.keys = append(r.keys, record.Key)
	}
}

func (r *sharedRow[K, S]) Kept() *state.Kept {
	return &state.Kept{Books: []state.AnyBook{&r.book}, Loaded: func(time.Duration) {
		for id := ownRecord + 1; id < len(r.keys); id++ {
			r.journal.Remove(state.ID(id))
		}
		if r.keys = r.keys[:ownRecord+1]; len(r.settings) > 0 {
			r.journal.Touch(ownRecord)
		}
	}}
}

// countingAt returns how many of the settings count by a time.
func (r *sharedRow[K, S]) countingAt(at int64) int {
	return sort.Search(len(r.settings), func(i int) bool { return r.settings[i].From > at })
}

func (r *sharedRow[K, S]) Change(from int64, v version[addressed[S]], _ *message.Ticket) error {
	if len(r.settings) >= maxVersions {
		return errTooManyVersions
	}
	if i := r.countingAt(from); i == 0 || r.settings[i-1].At <= v.At {
		r.journal.Touch(ownRecord)
		r.settings = slices.Insert(r.settings, i, setting[S]{v.Row.Setting, v.At, from})
	}
	return nil
}

func (*sharedRow[K, S]) Next() (int64, bool) { return 0, false }
func (*sharedRow[K, S]) Apply(*engine.Train) {}

func (r *sharedRow[K, S]) Find(_ K, at int64) (s addressed[S], found bool) {
	if i := r.countingAt(at); i > 0 {
		return addressed[S]{Setting: r.settings[i-1].Row}, true
	}
	return s, false
}

func (r *sharedRow[K, S]) Passed(t *engine.Train, at int64) { r.Trim(t, at) }

func (r *sharedRow[K, S]) Trim(_ *engine.Train, at int64) {
	if old := r.countingAt(at) - 1; old > 0 {
		r.journal.Touch(ownRecord)
		r.settings = slices.Delete(r.settings, 0, old)
	}
}
