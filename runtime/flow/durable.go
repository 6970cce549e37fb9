package flow

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
)

// Durable has a flow take checkpoints in the node's data directory, and go on from the
// last whenever it is deployed. However it was stopped, its state and what [CommitTo]
// has committed are then those of a run that never was. A [Sink] gets each value at least
// once. A drain leaves windows open: only the end of input flushes them.
//
// That holds for what comes from [FromLog] and [FromSlice]. Values from [Emitter.EmitAck] count at
// least once. Any other source is refused, unless it has [AllowRestartLoss]. Keys and state must be plain data, as for [On].
//
// A checkpoint's stages are matched by name. [Parallel] may change, and stages and fields may be added. A change that
// would discard stored data is refused until [Migrate], [RenamedFrom] or [Forget] covers it. To rename the flow, see [StoredAs].
func Durable(opts ...DurableOption) FlowOption {
	return FlowOption{func(f *Flow) {
		f.graph.Durable = new(graph.Durability)
		for _, opt := range opts {
			if opt.apply == nil {
				f.graph.Problem(nil, "has a zero DurableOption")
				continue
			}
			opt.apply(f.graph)
		}
	}}
}

// DurableOption configures a flow's checkpoints.
type DurableOption struct{ apply func(*graph.Graph) }

// CheckpointEvery sets the time from the start of one checkpoint to that of the next. The
// default is 1 s, or a quarter of the flow's knee if that is less, but at least 50 ms.
func CheckpointEvery(d time.Duration) DurableOption {
	return DurableOption{func(g *graph.Graph) {
		if g.Durable.Interval = d; d <= 0 {
			g.Problem(nil, "has CheckpointEvery(%v); it must be above 0", d)
		}
	}}
}

// StoredAs keeps a flow's checkpoints, and its sinks' markers, under another name than its own. Give a flow
// that is renamed its first name, for good. Without that it would start from nothing, and repeat its output.
func StoredAs(name string) DurableOption {
	return DurableOption{func(g *graph.Graph) {
		g.Durable.StoredAs = name
		if name == "" {
			g.Problem(nil, "has StoredAs with no name")
		}
	}}
}

// RenamedFrom gives a stage of a [Durable] flow all that was stored under its former name: its state, its
// positions, or its output and its marker. It counts only until the next checkpoint, so it can be left in.
func RenamedFrom(name string) Option {
	return Option{
		name:  fmt.Sprintf("RenamedFrom(%q)", name),
		apply: func(s *graph.Settings) { s.FormerName = name },
	}.require(name != "", "it takes a name")
}

// Forget lets stored data be dropped if the flow can no longer use it. Each name is that of a stage, or of
// a field that has been removed or has another type, as in "stage.Field" or "stage.Field.Inner".
// Data that fits is kept, so the option can be left in.
func Forget(names ...string) DurableOption {
	names = slices.Clone(names)
	return DurableOption{func(g *graph.Graph) { g.Durable.Forget = append(g.Durable.Forget, names...) }}
}

// Migrate converts what a stage has stored when it is restored, wherever the stage now keeps a New and what is stored
// has the fields of an Old. That may be a state, an accumulator, a row, a position, a value that waits for the stage or
// in it, or a part of any of those. Keys are not converted.
//
// A stage can have one for each old type, and they can be left in. The function must depend on its argument alone, since
// a value may be converted more than once. An error refuses the deployment, and changes nothing. So does a Migrate that could never apply.
func Migrate[Old, New any](convert func(Old) (New, error)) Option {
	m := graph.Migration{From: reflect.TypeFor[Old](), To: reflect.TypeFor[New](), Convert: func(from, to any) (err error) {
		*to.(*New), err = convert(*from.(*Old))
		return err
	}}
	err := codec.Check(m.From)
	return Option{
		name: fmt.Sprintf("Migrate from %v to %v", m.From, m.To),
		apply: func(s *graph.Settings) {
			s.Migrations = append(s.Migrations, m)
			s.Vacant = isVacant
		},
	}.require(convert != nil, "it takes a function").require(err == nil, "%v", err)
}

// sparse is a struct in which a zero field may stand for no value. A migration must leave such a field zero.
type sparse interface{ vacant(field string) bool }

func isVacant(wrapper reflect.Value, field string) bool {
	s, ok := reflect.TypeAssert[sparse](wrapper)
	return ok && s.vacant(field)
}

func (s side[L, R]) vacant(field string) bool {
	return field == "Left" && s.IsRight || field == "Right" && !s.IsRight
}

func (c Change[K, V]) vacant(field string) bool {
	return field == "Old" && reflect.ValueOf(&c.Old).Elem().IsZero() || field == "New" && reflect.ValueOf(&c.New).Elem().IsZero()
}
