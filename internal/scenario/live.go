package scenario

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/sim"
)

// queueCapacity stands in for the simulator's unbounded queues.
const queueCapacity = 1 << 16

// Live builds a resolved model as real flows, which meet the same arrivals and
// service times as the simulator does under the same seed.
type Live struct {
	// Model's sources end after Messages or For, whichever is set and comes
	// first. With both at zero they never end.
	Model sim.Model
	Seed  uint64
	// Nodes pins the stages of these servers to these nodes.
	Nodes map[string]string
	// Work stands for one message's service. The default is [Burn], which never
	// ends under a virtual clock: there, give a function that sleeps.
	Work func(context.Context, time.Duration) error
}

// A message's fields are exported so that it can pass between nodes.
type message struct {
	ID   uint64
	Sent int64 // when it left the last stage, in Unix nanoseconds
	Left int64 // when its caller leaves, or 0
}

// Options returns the named servers that the flows need.
func (l Live) Options() []runtime.Option {
	var options []runtime.Option
	for _, server := range l.Model.Servers {
		options = append(options, runtime.WithServer(ServerName(server.Name), server.Workers))
		if server.Rate > 0 {
			options = append(options, runtime.WithServerRate(ServerName(server.Name), server.Rate))
		}
	}
	for i, f := range l.Model.Flows {
		for j, stage := range f.Stages {
			if stage.Link > 0 {
				options = append(options, runtime.WithServer(linkServer(i, j), 1))
			}
		}
	}
	return options
}

const serverPrefix = "scenario-"

// ServerName returns the live name of a scenario's server. It is the same,
// unless that is taken: a node's own "cpu" has no fixed number of workers.
func ServerName(name string) string {
	if name == "cpu" || strings.HasPrefix(name, serverPrefix) {
		return serverPrefix + name
	}
	return name
}

func linkServer(flow, stage int) string {
	return fmt.Sprintf("%slink-%d.%d", serverPrefix, flow+1, stage+1)
}

// Flows returns new flows, in the model's order. Their time starts when the
// first of them runs.
func (l Live) Flows() []*flow.Flow {
	if l.Work == nil {
		l.Work = Burn
	}
	start := sync.OnceValue(time.Now)
	quotas := l.quotas()
	flows := make([]*flow.Flow, len(l.Model.Flows))
	published := map[string]flow.Published[message]{}
	for i := range flows {
		flows[i] = l.flow(i, &pacer{births: l.births(i), start: start, length: l.Model.For, quota: quotas[i], flow: l.Model.Flows[i]}, published)
	}
	return flows
}

func (l Live) flow(index int, pacer *pacer, published map[string]flow.Published[message]) *flow.Flow {
	spec := l.Model.Flows[index]
	options := []flow.FlowOption{flow.Share(spec.Share), flow.Defaults(flow.Queue(queueCapacity))}
	if spec.Sheddable {
		options = append(options, flow.Sheddable())
	}
	if spec.DropExpired {
		options = append(options, flow.DropExpired())
	}
	f := flow.New(spec.Name, spec.Cost, options...)

	taken, feeds := map[string]bool{}, map[int]bool{}
	for _, stage := range spec.Stages {
		taken[stage.Name] = true
		for _, above := range stage.After {
			feeds[above] = true
		}
	}
	unique := func(name string) string {
		for taken[name] {
			name += "'"
		}
		taken[name] = true
		return name
	}

	var source flow.Stream[message]
	if spec.Subscribes != "" {
		source = flow.Subscribe(f, unique(sourceName), published[spec.Subscribes])
	} else {
		source = flow.Source(f, unique(sourceName), pacer.run)
	}
	streams := map[int]flow.Stream[message]{sim.Source: labelled(source, spec)}
	publishes := slices.ContainsFunc(l.Model.Flows, func(other sim.Flow) bool { return other.Subscribes == spec.Name })
	var delivered []flow.Stream[message]
	for i, stage := range spec.Stages {
		var inputs []flow.Stream[message]
		for _, above := range stage.After {
			inputs = append(inputs, streams[above])
		}
		in := flow.Merge(inputs...)
		if draws := drawsOf(stage); stage.Takes < 1 {
			in = flow.Filter(in, unique("part for "+stage.Name), func(m message) bool { return draws.Takes(m.ID, stage.Takes) }, l.placement(stage)...)
		}
		if stage.Link > 0 {
			in = flow.Map(in, unique("link to "+stage.Name), travel(stage.Link), append(l.placement(stage), flow.Server(linkServer(index, i)))...)
		}
		options := append(l.placement(stage), flow.Server(ServerName(stage.Server)))
		if spec.Unordered && !stage.Keyed {
			options = append(options, flow.Unordered())
		}
		if stage.Parallel > 0 {
			options = append(options, flow.Parallel(stage.Parallel))
		}
		var priced []flow.Option
		if stage.Cost != (qos.Func{}) {
			priced = append(priced, flow.Cost(stage.Cost))
		}
		if stage.Fails > 0 {
			options = append(options, retrying(stage)...)
		}
		switch {
		case feeds[i]:
			streams[i] = l.addOperator(in, stage, false, options)
		case publishes:
			delivered = append(delivered, l.addOperator(in, stage, true, options))
		case stage.Selectivity != 1 || stage.Keyed: // a sink delivers all that it gets, and has no keys
			out := l.addOperator(in, stage, true, options)
			flow.Sink(out, unique("after "+stage.Name), func(context.Context, message) error { return nil }, append(priced, l.placement(stage)...)...)
		default:
			flow.Sink(in, stage.Name, l.sink(stage), append(options, priced...)...)
		}
	}
	if publishes {
		published[spec.Name] = flow.Publish(flow.Merge(delivered...), unique("published"))
	}
	return f
}

func (l Live) placement(stage sim.Stage) []flow.Option {
	if node, ok := l.Nodes[stage.Server]; ok {
		return []flow.Option{flow.On(node)}
	}
	return nil
}

func drawsOf(s sim.Stage) chance.Stage {
	return chance.Measured(chance.NewStage(s.Name, s.Service, int(s.Distribution), s.Selectivity), s.Measured)
}

func (l Live) addOperator(in flow.Stream[message], stage sim.Stage, last bool, options []flow.Option) flow.Stream[message] {
	serve := l.operator(stage, last)
	if !stage.Keyed {
		return flow.FlatMap(in, stage.Name, serve, options...)
	}
	byKey := flow.KeyBy(in, func(m message) uint64 { return chance.Key(m.ID, stage.HotKey) })
	return flow.Process(byKey, stage.Name, func(ctx context.Context, _ uint64, _ *struct{}, m message, emit func(message)) error {
		return serve(ctx, m, emit)
	}, options...)
}

func (l Live) operator(stage sim.Stage, last bool) func(context.Context, message, func(message)) error {
	draws, failures := drawsOf(stage), new(failures)
	return func(ctx context.Context, m message, emit func(message)) error {
		service, dice := draws.Service(m.ID)
		if m.abandoned() {
			return errAbandoned
		} else if err := cmp.Or(l.Work(ctx, service), failures.attempt(stage, dice)); err != nil {
			return err
		} else if last && m.abandoned() {
			return errAbandoned
		}
		sent := time.Now().UnixNano()
		for range draws.Outputs(&dice) {
			emit(message{dice.Next(), sent, m.Left})
		}
		return nil
	}
}

func (l Live) sink(stage sim.Stage) func(context.Context, message) error {
	serve := l.operator(stage, true)
	return func(ctx context.Context, m message) error { return serve(ctx, m, func(message) {}) }
}

// travel holds each message until it is as late as the link makes it. All take
// equally long, so one worker can wait for them in turn.
func travel(link time.Duration) func(context.Context, message) (message, error) {
	return func(ctx context.Context, m message) (message, error) {
		// The bound is for a sender whose clock is ahead.
		return m, sleep(ctx, min(time.Until(time.Unix(0, m.Sent))+link, link))
	}
}
