package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// Classes gives each value the cost of its class, in every stage below and on every node. One whose class is not among
// costs keeps the flow's. Classes overtake each other, and each keeps its order. A flow may have 64.
//
// Each class has a queue of its own at each stage. When that is full, it holds back only what emits that class, and never
// another class's [Service.Call]. Stages above Classes have one queue for all, so put it just below the source,
// or below [EventTime]: nothing overtakes anything above that.
//
// The results of one key of a keyed stage never overtake each other, whatever their classes, unless the stage that
// they reach is [Unordered]. An urgent result has the older ones of its key served first, with what is ahead of those.
//
// It is only wiring, and adds no stage. The function may be called more than once for a value, and concurrently, so
// it must be quick and depend on the value alone. In a [Durable] flow, a checkpoint saves the values that wait below it,
// which must therefore be plain data.
func Classes[T any](in Stream[T], classOf func(T) string, costs map[string]qos.Func) Stream[T] {
	if in.flow == nil {
		return in
	}
	numbers, problems := addClasses(in.flow.graph, costs)
	if classOf == nil {
		problems = append(problems, "a nil function")
	}
	for _, problem := range problems {
		in.problems = append(slices.Clip(in.problems), "reads from a Classes with "+problem)
	}
	return marked(in, graph.Edge{SetsClass: true}, func(v T, mark *graph.Mark) { mark.Class = numbers[classOf(v)] })
}

// addClasses numbers new classes from the most urgent.
func addClasses(g *graph.Graph, costs map[string]qos.Func) (numbers map[string]uint8, problems []string) {
	if len(costs) > graph.MaxClasses {
		return nil, []string{fmt.Sprintf("%d classes; the limit is %d, and FairBy is for more", len(costs), graph.MaxClasses)}
	}
	numbers = map[string]uint8{}
	for _, name := range slices.SortedFunc(maps.Keys(costs), func(a, b string) int {
		return cmp.Or(stats.CompareUrgency(costs[a], costs[b]), cmp.Compare(a, b))
	}) {
		cost, number := costs[name], g.ClassNamed(name)
		switch err := cost.Validate(); {
		case name == "":
			problems = append(problems, "a class that has no name; what is in no class has the flow's cost")
		case err != nil:
			problems = append(problems, fmt.Sprintf("a bad cost for class %q: %v", name, err))
		case number > 0 && g.Classes[number-1].Cost.String() != cost.String():
			problems = append(problems, fmt.Sprintf("a second cost for class %q; a name has one cost in a flow", name))
		case number > 0:
			numbers[name] = number
		case len(g.Classes) == graph.MaxClasses:
			return nil, []string{fmt.Sprintf("more than the flow's limit of %d classes", graph.MaxClasses)}
		default:
			g.Classes = append(g.Classes, graph.Class{Name: name, Cost: cost})
			numbers[name] = uint8(len(g.Classes))
		}
	}
	return numbers, problems
}

// FairBy gives each value a tenant. In every stage below, the tenants of a class that have a backlog share its service
// equally, and each keeps its order. When a queue is full, the tenant that has most in it waits, or is dropped, first.
// A tenant takes no memory while it has nothing waiting, so there may be any number.
//
// It is wiring, like [Classes], and the same rules hold for its function and its place.
func FairBy[T any](in Stream[T], tenantOf func(T) string) Stream[T] {
	if tenantOf == nil {
		in.problems = append(slices.Clip(in.problems), "reads from a FairBy with a nil function")
	}
	return marked(in, graph.Edge{SetsTenant: true}, func(v T, mark *graph.Mark) { mark.Tenant = tenantOf(v) })
}

func marked[T any](in Stream[T], sets graph.Edge, mark func(T, *graph.Mark)) Stream[T] {
	in.labelled, in.inSequence, in.feeds = true, false, slices.Clone(in.feeds)
	for i, feed := range in.feeds {
		feed = feed.Marked(mark)
		feed.SetsClass, feed.SetsTenant = feed.SetsClass || sets.SetsClass, feed.SetsTenant || sets.SetsTenant
		in.feeds[i] = feed
	}
	return in
}

// CallerContext gives a stage's function the deadline, the cancellation and the values of the [Service.Call] that it works
// for. A request whose caller has gone is dropped, as "abandoned", and is neither a failure nor retried.
// Stages that do not lead to the answer get only the values, and go on. Values do not cross to other nodes.
func CallerContext() FlowOption {
	return FlowOption{func(f *Flow) { f.graph.CallerContext = true }}
}

// DropExpired drops a message, as "expired", once feedback says that it can reach no sink by the knee of its cost, or
// that it cannot be answered by its caller's deadline. Under overload it drops the oldest sooner, so that those that
// are served have time to spare.
func DropExpired() FlowOption {
	return FlowOption{func(f *Flow) { f.graph.DropExpired = true }}
}
