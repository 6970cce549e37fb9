package capture

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// A row is what one stage did on one node, during the recording.
type row struct {
	stats.Stage
	spec *graph.Stage
	hot  float64 // the part of its messages that have one key
	name string  // in the scenario
}

// passed returns how many messages it gave to each stage below.
func (r *row) passed() float64 {
	if r.Kind == graph.Source {
		return float64(r.In)
	}
	return float64(r.Out) / float64(max(len(r.spec.Readers), 1))
}

// rowsOf has those that did anything, each after its inputs.
func rowsOf(f Flow) (rows []*row) {
	for _, spec := range f.Graph.Stages {
		for _, now := range f.After.Stages {
			if now.Name != spec.Name {
				continue
			}
			r := &row{Stage: now, spec: spec}
			if i := slices.IndexFunc(f.Before.Stages, func(s stats.Stage) bool { return s.Name == now.Name && s.Node == now.Node && s.In <= now.In }); i >= 0 {
				r.subtract(f.Before.Stages[i])
			}
			// Chance alone gives the busiest of several replicas somewhat more than its part.
			if even := 1 / float64(max(now.Replicas, 1)); float64(now.Hottest) > 1.1*even*float64(now.Served)+10 {
				r.hot = (float64(now.Hottest)/float64(now.Served) - even) / (1 - even)
			}
			if r.Served > 0 || r.Kind == graph.Source && r.In > 0 {
				rows = append(rows, r)
			}
		}
	}
	return rows
}

func (r *row) subtract(before stats.Stage) {
	r.In, r.Out, r.Done, r.Failed, r.HeldBack = r.In-before.In, r.Out-before.Out, r.Done-before.Done, r.Failed-before.Failed, r.HeldBack-before.HeldBack
	r.Served, r.Service, r.Blocked = r.Served-before.Served, r.Service-before.Service, r.Blocked-before.Blocked
	r.Services, r.Outcome.Delays = r.Services.Plus(before.Services, -1), r.Outcome.Delays.Plus(before.Outcome.Delays, -1)
	r.Classes = slices.Clone(r.Classes)
	for i := range min(len(r.Classes), len(before.Classes)) {
		r.Classes[i].Outcome.Delivered -= before.Classes[i].Outcome.Delivered
		r.Classes[i].Outcome.Lost -= before.Classes[i].Outcome.Lost
	}
}

// flow returns its entry, or "" if it did nothing.
func (w *writer) flow(f Flow) string {
	g, rows := f.Graph, rowsOf(f)
	var emitted int64
	var delays stats.Histogram
	for _, r := range rows {
		if delays = delays.Plus(r.Outcome.Delays, 1); r.Kind == graph.Source {
			emitted += r.In
		}
	}
	stages := w.stages(f, rows, float64(emitted))
	if stages == "" {
		w.note(f, "is left out, since no message went from a source through a stage")
		return ""
	}
	w.noteDoubts(f, rows)
	unordered := !slices.ContainsFunc(rows, func(r *row) bool { return r.Kind != graph.Source && !r.spec.Unordered })
	return fmt.Sprintf("  - name: %s # p99 was %v\n", w.flows.of(g.Name), delays.Quantile(0.99).Round(time.Microsecond)) + w.arrivals(f, emitted) +
		fmt.Sprintf("    cost: %s\n", costText(g.Cost)) + when(g.Share != 1, "    share: %v\n", g.Share) + when(unordered, "    unordered: true\n") +
		when(g.Sheddable, "    sheddable: true\n") + when(g.DropExpired, "    drop_expired: true\n") + classes(g, rows) + "    stages:\n" + stages
}

func (w *writer) noteDoubts(f Flow, rows []*row) {
	if slices.ContainsFunc(rows, func(r *row) bool { return r.HeldBack > 0 || r.Stalled }) {
		w.note(f, "was held back, so more was offered than the rate that it has here")
	}
	if f.Graph.Durable != nil {
		w.note(f, "is durable, and its waits for checkpoints are left out")
	}
	for _, spec := range f.Graph.Stages {
		if spec.Kind != graph.Source && !slices.ContainsFunc(rows, func(r *row) bool { return r.spec == spec && r.name != "" }) {
			w.note(f, "has a stage %q that is left out, since it finished no message", spec.Name)
		}
	}
}

func (w *writer) arrivals(f Flow, emitted int64) string {
	for _, other := range w.Flows {
		if w.flows[other.Graph.Name] != "" && other.Graph != f.Graph && subscribesOnlyTo(f.Graph, other.Graph) {
			return fmt.Sprintf("    subscribes: %s\n", w.flows.of(other.Graph.Name))
		}
	}
	if w.emitted += emitted; len(f.Tape.Births) == 0 {
		w.note(f, "has no source of its own on this node, so its arrivals are taken to be random and even")
	}
	a := fit(f.Tape, w.Length)
	text := fmt.Sprintf("    every: %v\n", max(w.Length/time.Duration(emitted), 1)) + when(a.Regular, "    arrivals: regular\n") +
		when(a.Batch > 1, "    batch: %d\n", a.Batch) + when(a.Phases != nil, "    phases:\n")
	for _, phase := range a.Phases {
		text += fmt.Sprintf("      - {for: %v, factor: %.4g}\n", phase.For, phase.Factor)
	}
	return text
}

// subscribesOnlyTo reports whether all that one flow gets is all that another delivers, which is what a scenario can say.
func subscribesOnlyTo(subscriber, publisher *graph.Graph) bool {
	topic := subscriber.Stages[0].Topic
	return topic != "" && !slices.ContainsFunc(subscriber.Stages[1:], func(s *graph.Stage) bool { return s.Kind == graph.Source }) &&
		!slices.ContainsFunc(publisher.Stages, func(s *graph.Stage) bool { return s.Kind == graph.Sink && s.Topic != topic })
}

func classes(g *graph.Graph, rows []*row) (text string) {
	var all []stats.Class
	for _, r := range rows {
		all = stats.AddClasses(all, r.Classes)
	}
	named := names{}
	for _, c := range all {
		if count := c.Outcome.Delivered + c.Outcome.Lost; count > 0 && len(all) > 1 {
			text += fmt.Sprintf("      - {name: %s, part: %d", named.of(cmp.Or(c.Name, "(no class)")), min(count, 1e9))
			if c.Name != "" {
				text += ", cost: " + costText(g.Classes[g.ClassNamed(c.Name)-1].Cost)
			}
			text += "}\n"
		}
	}
	return when(text != "", "    classes:\n") + text
}

// stages names each row that it writes. All of a flow's sources are the scenario's one, of which each stage takes its part.
func (w *writer) stages(f Flow, rows []*row, emitted float64) (text string) {
	named := names{}
	for _, r := range rows {
		var after []string
		var offered, link float64
		for _, above := range rows {
			edges := 0
			for _, edge := range r.spec.Inputs {
				if edge.From == above.spec && (above.Kind == graph.Source || above.name != "") {
					edges++
				}
			}
			if name := cmp.Or(above.name, "source"); edges > 0 && !slices.Contains(after, name) {
				after = append(after, name)
				if offered += above.passed(); above.Kind == graph.Source {
					offered += emitted - above.passed()
				}
			}
			if edges > 0 && above.Node != r.Node {
				link = max(link, w.linkBetween(above.Node, r.Node))
			}
		}
		if offered == 0 {
			continue
		}
		r.name = r.Name + when(r.Name == "source", " stage")
		if slices.ContainsFunc(rows, func(other *row) bool { return other != r && other.spec == r.spec }) {
			r.name += " on " + r.Node
		}
		r.name = named.of(r.name)
		text += fmt.Sprintf("      - {name: %s, after: [%s], server: %s", r.name, strings.Join(after, ", "), w.server(r)) +
			when(float64(r.In) < 0.99*offered-5, ", takes: %.4g", max(float64(r.In), 1)/offered) +
			when(link > 0, ", link: %v", time.Duration(link)) + r.settings(f.Graph) + "}\n"
	}
	return text
}

// linkBetween takes the way between two other nodes to be as long as those to them, on average.
func (w *writer) linkBetween(a, b string) float64 {
	toA, toB := w.RoundTrips[a], w.RoundTrips[b]
	return float64(cmp.Or(toA, toB)+cmp.Or(toB, toA)) / 4
}

func (r *row) settings(g *graph.Graph) string {
	var times []string
	for service, count := range r.Services.All {
		times = append(times, fmt.Sprintf("%v: %d", rounded(service, 3), count))
	}
	distribution := "constant"
	if len(times) > 1 {
		distribution = "{" + strings.Join(times, ", ") + "}"
	}
	isKeyed, isSink := r.spec.Key != nil, r.Kind == graph.Sink
	selectivity := max(r.passed(), 0.01) / float64(max(r.Served-r.Failed, 1))
	return fmt.Sprintf(", parallel: %d", max(r.Replicas, 1)) + when(isKeyed, ", keyed: true") + when(isKeyed && r.hot > 0, ", hot_key: %.3g", min(r.hot, 1)) +
		when(!isKeyed && !isSink && !r.spec.Unordered, ", in_order: true") +
		when(!isSink && (selectivity < 0.999 || selectivity > 1.001), ", selectivity: %.4g", selectivity) +
		when(r.Failed > 0, ", fails: %.4g", min(float64(r.Failed)/float64(r.Served), 0.999)) +
		when(isSink && r.spec.Cost != g.Cost && r.spec.Cost.Validate() == nil, ", cost: %s", costText(r.spec.Cost)) +
		fmt.Sprintf(",\n         service: %v, distribution: %s", max(rounded(r.Service/time.Duration(r.Served), 4), 1), distribution)
}

func rounded(d time.Duration, digits int) time.Duration {
	unit := time.Duration(1)
	for range len(fmt.Sprint(int64(d))) - digits {
		unit *= 10
	}
	return d.Round(unit)
}
