package model_test

import (
	"context"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/protoactor"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// operator is one way to use package flow in a random graph. To add one, write its meaning in the interpreter,
// describe it as those below are, and put it in the list of operators.
type operator struct {
	name   string
	inputs int
	// draw gives a step its traits, and corrects its shape, which starts as that of its inputs.
	// It returns false if the operator does not suit those inputs.
	draw func(g generator, s *step) bool
	// build adds the real stages.
	build func(b *builder, s *step, in []values) values
	means meaning

	// chooses says that its meaning reads the runtime's choices from its output, which must therefore be committed.
	chooses bool
	// view, if set, is applied to its committed output before that is checked.
	view view
	// follows says that it is a source which waits for more input, and isSink that it writes to its destination itself.
	follows, isSink bool
}

// operators are drawn with equal chances, so one that is listed twice comes twice as often.
var operators = []*operator{
	mapping, filtering, flatMapping, tryMapping, calling, acting, merging, classing, sharing,
	processing, processing, processing, aggregating, aggregating, ranking, deduplicating, batching, batching,
	windowing, windowing, earlyWindowing, earlyWindowing, sessions, timing, timing, watching, watching, arrivalWindowing,
	joining, leftJoining, joiningAll, lookingUp, lookingUp, lookingUp,
	sinking, sinking, committingAtOnce, overflowing,
}

func always(generator, *step) bool { return true }

// drawCalls draws how the calls of a user's function go.
func drawCalls(g generator, s *step) bool {
	if s.give(unordered, g.oneIn(5)) {
		s.serial = false
	}
	s.give(retrying, g.oneIn(2))
	s.give(refusing, g.oneIn(4))
	s.give(slow, g.oneIn(4))
	return true
}

var mapping = &operator{
	name: "map", inputs: 1, means: meansMap, draw: drawCalls,
	build: func(b *builder, s *step, in []values) values {
		opts := b.options(s)
		if b.dice.oneIn(3) {
			opts = append(opts, flow.Timeout(5*time.Millisecond))
		}
		return flow.Map(in[0], s.name, func(ctx context.Context, v value) (value, error) { return s.rekeyed(v), b.attempt(ctx, s, v) }, opts...)
	},
}

func buildFilter(b *builder, s *step, in []values) values {
	return flow.Filter(in[0], s.name, s.keeps, b.options(s)...)
}

var filtering = &operator{
	name: "filter", inputs: 1, means: meansFilter, build: buildFilter,
	draw: func(g generator, s *step) bool {
		if s.give(unordered, g.oneIn(4)) {
			s.serial = false
		}
		return true
	},
}

// orderedFilter is one that may stand above an EventTime.
var orderedFilter = &operator{name: "filter", inputs: 1, means: meansFilter, build: buildFilter, draw: always}

var flatMapping = &operator{
	name: "flatmap", inputs: 1, means: meansFlatMap, draw: drawCalls,
	build: func(b *builder, s *step, in []values) values {
		return flow.FlatMap(in[0], s.name, func(ctx context.Context, v value, emit func(value)) error {
			if s.refuses(v) && !s.has(retrying) { // only Retry takes back what a failed attempt has emitted
				return errRefused
			}
			for _, piece := range s.pieces(v) {
				emit(piece)
			}
			return b.attempt(ctx, s, v)
		}, b.options(s)...)
	},
}

var tryMapping = &operator{
	name: "trymap", inputs: 1, means: meansMap,
	draw: func(g generator, s *step) bool {
		s.traits = append(s.traits, refusing, sideOutput)
		return drawCalls(g, s)
	},
	build: func(b *builder, s *step, in []values) values {
		results, failures := flow.TryMap(in[0], s.name, func(ctx context.Context, v value) (value, error) {
			return s.rekeyed(v), b.attempt(ctx, s, v)
		}, b.options(s)...)
		b.commit(asValues(b, s, failures, func(f flow.Failure[value]) value { return f.Value }), s.sideName())
		return results
	},
}

// calling is a Map whose work is done by a service in another flow. Its cost has no knee, so nothing expires.
var calling = &operator{
	name: "call", inputs: 1, means: meansMap, draw: always,
	build: func(b *builder, s *step, in []values) values {
		f := flow.New(s.name, qos.Linear(1), flow.CallerContext(), flow.DropExpired())
		service := flow.NewService(f, "requests", func(requests values) values { return asValues(b, s, requests, s.rekeyed) })
		b.others = append(b.others, f)
		return flow.Map(in[0], s.name, service.Call, b.queueing(flow.Parallel(b.dice.between(1, 3)))...)
	},
}

func (w *world) actorSystem() *actor.ActorSystem {
	if w.actors == nil {
		w.actors = protoactor.NewSystem()
	}
	return w.actors
}

// acting is a Map whose work is done by actors. They keep nothing, so a restart has nothing of theirs to lose.
var acting = &operator{
	name: "actor", inputs: 1, means: meansActor,
	draw: func(g generator, s *step) bool {
		s.serial = false
		s.give(refusing, g.oneIn(2))
		return true
	},
	build: func(b *builder, s *step, in []values) values {
		props := actor.PropsFromFunc(func(ctx actor.Context) {
			if v, ok := ctx.Message().(value); ok && s.refuses(v) {
				ctx.Respond(errRefused)
			} else if ok {
				ctx.Respond(s.rekeyed(v))
			}
		})
		opts := b.options(s, b.acceptingLoss(flow.Supervisor(actor.NewRestartingStrategy()))...)
		if s.size%2 == 0 {
			return flow.KeyedActor[value](byKey(in[0]), s.name, b.actorSystem(), props, opts...)
		}
		return flow.Actor[value](in[0], s.name, b.actorSystem(), props, opts...)
	},
}

var merging = &operator{
	name: "merge", inputs: 2, means: meansMerge,
	draw: func(_ generator, s *step) bool {
		s.volume += s.inputs[1].volume
		return s.timed == s.inputs[1].timed
	},
	build: func(b *builder, s *step, in []values) values {
		return flow.Merge(in[0], asValues(b, s, in[1], s.renamed))
	},
}

func drawLabels(_ generator, s *step) bool {
	s.labelled, s.serial = true, false
	return true
}

var classing = &operator{
	name: "classes", inputs: 1, means: meansLabels(classOf), draw: drawLabels,
	build: func(_ *builder, _ *step, in []values) values {
		return flow.Classes(in[0], classOf, map[string]qos.Func{"class0": qos.SLO(0.99, 5*time.Millisecond), "class1": qos.Linear(0.001)})
	},
}

var sharing = &operator{
	name: "fairby", inputs: 1, means: meansLabels(tenantOf), draw: drawLabels,
	build: func(_ *builder, _ *step, in []values) values { return flow.FairBy(in[0], tenantOf) },
}

// drawKeyed draws an EventTTL. Under one, the order of a key's values decides when it expires. So the interpreter must
// know that order: from the results, if each value has one, or else because there is only one line.
func drawKeyed(g generator, s *step, eachHasResult bool) bool {
	isKnown := eachHasResult || s.serial
	if s.future { // such a value counts as of the watermark, which among several partitions depends on timing
		isKnown = s.serial && !g.idles
	}
	if s.give(eventTTL, s.timed && isKnown && !s.has(refusing) && g.oneIn(2)) {
		s.give(sideOutput, g.oneIn(2))
	}
	s.serial = false
	return true
}

// keyedOptions may add a StateTTL that is longer than any scenario, which must forget nothing.
func (b *builder) keyedOptions(s *step, opts ...flow.Option) []flow.Option {
	opts = slices.Clone(opts)
	if s.hasStateTTL() {
		opts = append(opts, flow.StateTTL(24*time.Hour))
	}
	return b.options(s, opts...)
}

func (s *step) hasStateTTL() bool { return !s.has(eventTTL) && s.size%3 == 0 }

// changeOptions are those of a stage that emits changes. With a TTL, it must say what becomes of a forgotten result.
func (b *builder) changeOptions(s *step) []flow.Option {
	switch {
	case s.has(retracting):
		return b.keyedOptions(s, flow.OnExpiry(flow.RetractResult))
	case s.has(eventTTL) || s.hasStateTTL():
		return b.keyedOptions(s, flow.OnExpiry(flow.KeepResult))
	}
	return b.keyedOptions(s)
}

var processing = &operator{
	name: "process", inputs: 1, means: meansProcess, chooses: true,
	draw: func(g generator, s *step) bool {
		s.give(linked, g.oneIn(3))
		return drawCalls(g, s) && drawKeyed(g, s, true)
	},
	build: func(b *builder, s *step, in []values) values {
		return keepLate(b, s, b.layoutOf(s).process(b, s, in[0]))
	},
}

var aggregating = &operator{
	name: "aggregate", inputs: 1, means: meansAggregate, chooses: true,
	draw: func(g generator, s *step) bool {
		drawKeyed(g, s, true)
		s.terminal = s.give(retracting, s.has(eventTTL) && g.oneIn(2))
		return true
	},
	build: func(b *builder, s *step, in []values) values {
		changes := keepLate(b, s, flow.Aggregate(byKey(in[0]), s.name, total, b.changeOptions(s)...))
		return asValues(b, s, changes, func(c flow.Change[int, value]) value { return s.changed(c.Old, c.New) })
	},
}

var ranking = &operator{
	name: "top", inputs: 1, means: meansTop, chooses: true,
	draw: func(g generator, s *step) bool { return drawKeyed(g, s, false) },
	build: func(b *builder, s *step, in []values) values {
		changes := keepLate(b, s, flow.Top(byKey(in[0]), s.name, s.size, byRank, b.changeOptions(s)...))
		return asValues(b, s, changes, func(c flow.Change[int, []value]) value { return s.entered(c.Old, c.New) })
	},
}

var deduplicating = &operator{
	name: "distinct", inputs: 1, means: meansDistinct, chooses: true,
	draw: func(g generator, s *step) bool { return drawKeyed(g, s, false) },
	build: func(b *builder, s *step, in []values) values {
		return asValues(b, s, keepLate(b, s, flow.Distinct(byKey(in[0]), s.name, b.keyedOptions(s)...)), s.renamed)
	},
}

// sinking is a Sink that may be slow enough to hold back the whole flow.
var sinking = &operator{
	name: "sink", inputs: 1, means: meansNothing, view: atLeastOnce, isSink: true,
	draw: func(g generator, s *step) bool {
		s.terminal = true
		s.give(slow, !g.oneIn(4))
		s.give(retrying, g.oneIn(3))
		s.give(overlapping, slices.Contains([]*operator{processing, aggregating, ranking}, s.inputs[0].operator))
		return true
	},
	build: func(b *builder, s *step, in []values) (none values) {
		replicas := 1
		if s.has(overlapping) {
			replicas = b.dice.between(2, 4)
		}
		b.sink(s, in[0], flow.Retry(1, time.Millisecond), flow.Parallel(replicas))
		return none
	},
}

// overflowing is a slow Sink whose queue drops values. It must lose only as many as it counts, and no other branch any.
var overflowing = &operator{
	name: "overflow", inputs: 1, means: meansNothing, view: withDropped, isSink: true,
	draw: func(g generator, s *step) bool {
		s.terminal = true
		s.give(slow, true)
		return !g.restarts() // a report counts one run
	},
	build: func(b *builder, s *step, in []values) (none values) {
		b.sink(s, in[0], flow.Queue(2), flow.OnFull(pick(b.dice, flow.DropOldest, flow.DropNewest)))
		return none
	},
}

func (b *builder) sink(s *step, in values, opts ...flow.Option) {
	committer := b.destination(s.name, false).Open(flow.Site{})
	flow.Sink(in, s.name, func(ctx context.Context, v value) error {
		if err := b.attempt(ctx, s, v); err != nil {
			return err
		}
		return committer.Commit(ctx, flow.Commit[value]{Values: []value{v}})
	}, b.queueing(opts...)...)
}

var committingAtOnce = &operator{
	name: "atonce", inputs: 1, means: meansNothing, view: atLeastOnce, isSink: true,
	draw: func(_ generator, s *step) bool {
		s.terminal = true
		return true
	},
	build: func(b *builder, s *step, in []values) (none values) {
		flow.CommitTo(in[0], s.name, b.destination(s.name, false).Open, b.queueing(flow.AtOnce())...)
		return none
	},
}
