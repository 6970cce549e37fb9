package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const namedServer, slowServer = "pool", "database"

// values is the type of every step's output.
type values = flow.Stream[value]

// builder makes the real flow of a scenario, for one run.
type builder struct {
	*world
	flow   *flow.Flow
	others []*flow.Flow // those that it calls, or subscribes to
	tried  sync.Map     // the attempts that have failed
}

func build(w *world) *builder {
	b := &builder{world: w}
	b.flow = flow.New(w.flowName(), qos.Linear(1), b.flowOptions()...)
	streams := map[*step]values{}
	for _, s := range w.steps {
		var inputs []values
		for _, in := range s.inputs {
			inputs = append(inputs, streams[in])
		}
		out := s.operator.build(b, s, inputs)
		if s.operator.isSink {
			continue
		}
		if s.tapped {
			b.commit(out, s.name)
		}
		if b.hasExtraStage(s, w.version) {
			out = b.addExtraStage(s, out)
		}
		streams[s] = out
	}
	return b
}

// flowName changes in the first upgrade.
func (w *world) flowName() string {
	if w.version == 0 {
		return "job"
	}
	return "renamed job"
}

// stageName returns the name of a stage that the second upgrade renames.
func (w *world) stageName(first string) string {
	if w.version < 2 {
		return first
	}
	return first + ".renamed"
}

// renaming adds the option that such a stage needs.
func (b *builder) renaming(first string, opts []flow.Option) []flow.Option {
	if b.stageName(first) == first {
		return opts
	}
	return append(opts, flow.RenamedFrom(first))
}

// hasExtraStage reports whether a version of the program has a stage below a step that only passes values on.
// So upgrades add stages in the middle of a graph, and remove them again.
func (b *builder) hasExtraStage(s *step, version int) bool {
	isAboveEventTime := !s.timed && slices.ContainsFunc(b.steps, func(other *step) bool {
		return other.operator == eventTime && other.source() == s.source()
	})
	if !b.isRead(s) || isAboveEventTime || s.size%2 == 0 {
		return false
	}
	if s.labelled { // a checkpoint may hold values that wait for the stage, and forgetting it would lose those
		return version >= 1
	}
	return version%3 == 1
}

// addExtraStage gives the stage state, unless classes could then part the results of an earlier stage's key.
func (b *builder) addExtraStage(s *step, in values) values {
	if slices.ContainsFunc(b.steps, func(s *step) bool { return s.labelled }) {
		return flow.Filter(in, s.name+".extra", func(value) bool { return true })
	}
	return flow.Process(byKey(in), s.name+".extra", func(_ context.Context, _ int, calls *int, v value, emit func(value)) error {
		*calls++
		emit(v)
		return nil
	})
}

func (b *builder) flowOptions() (opts []flow.FlowOption) {
	for _, opt := range []flow.FlowOption{
		flow.Defaults(flow.Queue(b.dice.between(1, 4))), flow.Defaults(flow.OnFull(flow.Block), flow.OnError(flow.Fail)),
		flow.Share(2), flow.Sheddable(), flow.Spread(), flow.CallerContext(),
	} {
		if b.dice.oneIn(4) {
			opts = append(opts, opt)
		}
	}
	if b.mode == once {
		return opts
	}
	durability := []flow.DurableOption{flow.CheckpointEvery(b.dice.milliseconds(3, 10, 10, 40, 1000))}
	for _, s := range b.steps {
		if b.hasExtraStage(s, 1) {
			durability = append(durability, flow.Forget(s.name+".extra"))
		}
	}
	if b.version > 0 {
		durability = append(durability, flow.StoredAs("job"))
	}
	if b.mode == keptOpen && !b.ended {
		durability = append(durability, flow.KeepOpen())
	}
	return append(opts, flow.Durable(durability...))
}

// queueing draws the options that any stage takes. Like those of tuning, they must change no result.
func (b *builder) queueing(opts ...flow.Option) []flow.Option {
	if b.dice.oneIn(2) {
		opts = append(opts, flow.Queue(pick(b.dice, 1, 1, 2, 7)))
	}
	return opts
}

// tuning draws the options of a stage that reads values, and can be replicated.
func (b *builder) tuning(opts ...flow.Option) []flow.Option {
	if b.dice.oneIn(2) {
		opts = append(opts, flow.Parallel(b.dice.between(1, 4)))
	}
	if b.dice.oneIn(8) {
		opts = append(opts, flow.Server(namedServer))
	}
	if b.dice.oneIn(8) {
		opts = append(opts, flow.QueueBytes(40, func(v value) int { return len(v.ID) }))
	}
	return b.queueing(opts...)
}

// options returns those that a step's traits call for, and some tuning.
func (b *builder) options(s *step, opts ...flow.Option) []flow.Option {
	if s.has(unordered) {
		opts = append(opts, flow.Unordered())
	}
	if s.has(retrying) {
		backoff := b.dice.milliseconds(0, 1, 8)
		opts = append(opts, flow.Retry(2, backoff))
		if backoff > 0 && b.dice.oneIn(2) {
			opts = append(opts, flow.GrowBackoff(20*time.Millisecond))
		}
	}
	if s.has(refusing) {
		opts = append(opts, flow.OnError(flow.Skip))
	}
	if s.has(eventTTL) {
		opts = append(opts, flow.EventTTL(time.Duration(s.ttl())))
	}
	return b.tuning(opts...)
}

var errBusy, errRefused = errors.New("busy"), errors.New("refused")

// attempt is how a call of a user's function goes, as its step's traits have it.
func (b *builder) attempt(ctx context.Context, s *step, v value) error {
	if s.has(slow) {
		flow.Yield(ctx)
		time.Sleep(time.Duration(v.N%3) * time.Millisecond)
	}
	if s.refuses(v) {
		if v.N%2 == 0 {
			return flow.Permanent(errRefused)
		}
		return errRefused
	}
	return b.firstAttempt(ctx, s, v)
}

// firstAttempt fails once in each run, by an error, a panic or a timeout, if the step stumbles on the value.
func (b *builder) firstAttempt(ctx context.Context, s *step, v value) error {
	if !s.stumbles(v) || !b.isFirstTry(s.idFor(v.ID)) {
		return nil
	}
	if _, hasTimeout := ctx.Deadline(); hasTimeout {
		<-ctx.Done()
		return ctx.Err()
	}
	if v.N%3 == 0 {
		panic(errBusy)
	}
	return errBusy
}

func (b *builder) isFirstTry(what string) bool {
	_, again := b.tried.LoadOrStore(what, true)
	return !again
}

// commit ends a stream in the destination of a name.
func (b *builder) commit(in values, name string) {
	if b.congested {
		in = flow.Filter(in, name+".slowly", func(value) bool {
			time.Sleep(2 * time.Millisecond)
			return true
		}, flow.Queue(b.dice.between(1, 4)), flow.Server(slowServer), flow.Parallel(1))
	}
	opts := b.queueing()
	if b.dice.oneIn(6) {
		opts = append(opts, flow.Cost(qos.Deadline(5*time.Millisecond, 10)))
	}
	if b.mode != once && b.dice.oneIn(6) {
		opts = append(opts, flow.MaxPending(64))
	}
	if b.moves > 0 {
		opts = append(opts, flow.NewDestination(fmt.Sprint("move ", b.moves)))
	}
	flow.CommitTo(in, b.stageName(name+".out"), b.destination(name, b.mode != once).Open, b.renaming(name+".out", opts)...)
}

func (s *step) sideName() string { return s.name + ".side" }

// keepLate commits the late values of a stage, if its step says to, and returns the stage's output.
func keepLate[T any](b *builder, s *step, out flow.Stream[T]) flow.Stream[T] {
	if s.has(sideOutput) {
		b.commit(flow.Late[value](out), s.sideName())
	}
	return out
}

func byKey(in values) flow.Keyed[int, value] { return flow.KeyBy(in, value.key) }

// asValues adds a stage that turns an operator's own type of result into a value.
func asValues[T any](b *builder, s *step, in flow.Stream[T], convert func(T) value) values {
	return flow.Map(in, s.name+".values", func(_ context.Context, v T) (value, error) { return convert(v), nil }, b.queueing()...)
}

// broken returns a value that no step should emit, so that the check shows what a user's function found wrong.
func broken(format string, args ...any) value { return value{ID: fmt.Sprintf(format, args...)} }
