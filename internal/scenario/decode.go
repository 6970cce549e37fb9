package scenario

import (
	"strings"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/sim"
)

// sourceName stands for the flow's source in "after", unless a stage has that name.
const sourceName = "source"

func (d *decoder) scenario(root *node) Scenario {
	v := d.at("", root.line, root)
	v.allow("flows", "messages", "for", "slice", "servers", "burst", "policy")
	s := Scenario{Model: sim.Model{
		Messages: v.get("messages").count(),
		For:      v.get("for").positiveDuration(),
		Slice:    v.get("slice").positiveDuration(),
	}}
	s.Servers, s.Nodes = decodeServers(v.get("servers"))
	if policy := v.get("policy"); policy.given() {
		s.Policy, _ = policies.ByName(policies.Names()[policy.choice(policies.Names()...)])
	}
	s.Burst = decodeBurst(v.get("burst"))
	for _, flow := range v.need("flows").list() {
		s.Flows = append(s.Flows, decodeFlow(flow))
	}
	return s
}

func decodeBurst(v value) burst.Config {
	v.allow("period", "slot", "horizon")
	timing := burst.Config{
		Period:  v.get("period").positiveDuration(),
		Slot:    v.get("slot").positiveDuration(),
		Horizon: v.get("horizon").positiveDuration(),
	}
	if _, err := timing.Resolve(); err != nil {
		v.fail("%s", strings.TrimPrefix(err.Error(), "burst: "))
	}
	return timing
}

func decodeServers(v value) (servers []sim.Server, nodes map[string]string) {
	if !v.is(mapping, "a mapping from each server's name to its settings") {
		return nil, nil
	}
	nodes = map[string]string{}
	for _, f := range v.fields {
		server := sim.Server{Name: f.key}
		if settings := v.d.at(v.path+"."+f.key, f.line, f.value); settings.kind != null {
			settings.allow("workers", "node", "rate")
			server.Workers = settings.get("workers").smallCount()
			server.Rate = settings.get("rate").above(0, 0)
			if node := settings.get("node").name(); node != "" {
				nodes[f.key] = node
			}
		}
		servers = append(servers, server)
	}
	return servers, nodes
}

func decodeFlow(v value) sim.Flow {
	v.allow("name", "every", "arrivals", "batch", "phases", "bursts", "share", "unordered", "sheddable", "cost", "stages",
		"classes", "tenants", "patience", "drop_expired", "subscribes")
	return sim.Flow{
		Name:      v.get("name").name(),
		Arrivals:  decodeArrivals(v),
		Share:     v.get("share").above(0, 1),
		Unordered: v.get("unordered").flag(),
		Sheddable: v.get("sheddable").flag(),
		Cost:      decodeCost(v.need("cost")),
		Stages:    decodeStages(v.need("stages").list()),

		Classes:     decodeClasses(v.get("classes").list()),
		Tenants:     decodeTenants(v.get("tenants").list()),
		Patience:    v.get("patience").positiveDuration(),
		DropExpired: v.get("drop_expired").flag(),
		Subscribes:  v.get("subscribes").name(),
	}
}

func decodeClasses(values []value) (classes []sim.Class) {
	for _, v := range values {
		v.allow("name", "part", "cost", "tenants", "patience")
		classes = append(classes, sim.Class{
			Name: v.need("name").name(), Part: v.get("part").above(0, 1), Cost: decodeCost(v.get("cost")),
			Tenants: decodeTenants(v.get("tenants").list()), Patience: v.get("patience").positiveDuration(),
		})
	}
	return classes
}

func decodeTenants(values []value) (tenants []sim.Tenant) {
	for _, v := range values {
		v.allow("name", "part", "count")
		tenants = append(tenants, sim.Tenant{Name: v.need("name").name(), Part: v.get("part").above(0, 1), Count: v.get("count").smallCount()})
	}
	return tenants
}

func decodeArrivals(flow value) sim.Arrivals {
	if flow.get("subscribes").given() {
		for _, key := range []string{"every", "arrivals", "batch", "phases", "bursts"} {
			if v := flow.get(key); v.given() {
				v.fail("a flow that subscribes has no arrivals of its own")
			}
		}
		return sim.Arrivals{}
	}
	arrivals := sim.Arrivals{
		Every:   flow.need("every").positiveDuration(),
		Regular: flow.get("arrivals").choice("poisson", "regular") == 1,
		Batch:   flow.get("batch").smallCount(),
	}
	for _, v := range flow.get("phases").list() {
		v.allow("for", "factor")
		arrivals.Phases = append(arrivals.Phases, sim.Phase{
			For:    v.need("for").positiveDuration(),
			Factor: v.need("factor").atLeast(0, 1),
		})
	}
	for _, v := range flow.get("bursts").list() {
		v.allow("at", "for", "factor")
		arrivals.Bursts = append(arrivals.Bursts, sim.Burst{
			At:     v.need("at").duration(),
			For:    v.need("for").positiveDuration(),
			Factor: v.need("factor").atLeast(0, 1),
		})
	}
	return arrivals
}

func decodeStages(values []value) []sim.Stage {
	stages := make([]sim.Stage, len(values))
	index := map[string]int{sourceName: sim.Source}
	for i, v := range values {
		v.allow("server", "service", "distribution", "selectivity", "link", "name", "after", "fails", "retries", "backoff", "max_backoff",
			"parallel", "in_order", "keyed", "hot_key", "takes", "cost")
		stages[i] = sim.Stage{
			Name:        v.get("name").name(),
			Server:      v.need("server").name(),
			Service:     v.need("service").positiveDuration(),
			Selectivity: v.get("selectivity").above(0, 1),
			Link:        v.get("link").duration(),
			Fails:       v.get("fails").atLeast(0, 0),
			Retries:     v.get("retries").smallCount(),
			Backoff:     v.get("backoff").duration(),
			MaxBackoff:  v.get("max_backoff").positiveDuration(),
			Parallel:    v.get("parallel").smallCount(),
			InOrder:     v.get("in_order").flag(),
			Keyed:       v.get("keyed").flag(),
			HotKey:      v.get("hot_key").atLeast(0, 0),
			Takes:       v.get("takes").above(0, 1),
			Cost:        decodeCost(v.get("cost")),
		}
		if shape := v.get("distribution"); shape.given() && shape.kind == mapping {
			for at, count := range shape.byTime() {
				stages[i].Measured = append(stages[i].Measured, sim.Measurement{Service: at, Count: count.count()})
			}
		} else {
			stages[i].Distribution = sim.Distribution(shape.choice("exponential", "constant", "erlang", "hyperexponential"))
		}
		index[stages[i].Name] = i
	}
	for i, v := range values {
		stages[i].After = decodeAfter(v.get("after"), index)
	}
	return stages
}

// decodeAfter reads a stage's name, or a list of them. An empty list means the source.
func decodeAfter(v value, index map[string]int) []int {
	if !v.given() {
		return nil
	}
	names := []value{v}
	if v.kind == list {
		names = v.list()
	}
	if len(names) == 0 {
		return []int{sim.Source}
	}
	after := make([]int, len(names))
	for i, name := range names {
		above, ok := index[name.name()]
		if !ok {
			name.fail("this flow has no stage named %q", clip(name.text, 60))
		}
		after[i] = above
	}
	return after
}
