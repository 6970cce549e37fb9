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
// That holds for what comes from [FromLog] and [FromSlice]. Values from
// [Emitter.EmitAck] count at least once, and those of other sources are lost if they came
// after the last checkpoint. Keys and state must be plain data, as for [On].
//
// A checkpoint's stages are matched by name. [Parallel] may change, stages be added, and
// fields be added or removed. For any other change, see [Migrate] and [Forget].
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

// Forget lets the stored state of the named stages be dropped, if they have gone or can
// no longer use it. State that fits is kept, so the option can be left in.
func Forget(stages ...string) DurableOption {
	stages = slices.Clone(stages)
	return DurableOption{func(g *graph.Graph) { g.Durable.Forget = append(g.Durable.Forget, stages...) }}
}

// Migrate converts a stage's stored state when it is restored, if that has the fields of an
// Old and the stage keeps a New: as a key's state, a pane's accumulator, a log's position, or
// a value that waits in a session, join, batch or committing sink. A stage can have one for each old
// type, and they can be left in. An error refuses the deployment, and changes nothing.
func Migrate[Old, New any](convert func(Old) (New, error)) Option {
	m := graph.Migration{From: reflect.TypeFor[Old](), To: reflect.TypeFor[New](), Convert: func(from, to any) (err error) {
		*to.(*New), err = convert(*from.(*Old))
		return err
	}}
	err := codec.Check(m.From)
	return Option{
		name: fmt.Sprintf("Migrate from %v to %v", m.From, m.To), needs: keeping, meantFor: "stages that keep state",
		apply: func(s *graph.Settings) { s.Migrations = append(s.Migrations, m) },
	}.require(convert != nil, "it takes a function").require(err == nil, "%v", err)
}
