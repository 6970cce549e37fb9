package burstcontrol

import (
	"slices"

	"github.com/actord/actord/burst"
)

// order is what a policy runs ahead of a flow's messages.
type order int

const (
	byArrival  order = iota // all work that came earlier
	byDeadline              // work with a deadline no longer than the flow's
	byShare                 // each flow's share
)

func orderOf(policy string) order {
	switch policy {
	case "lookahead", "edf", "lls":
		return byDeadline
	case "sharing", "static-sharing", "smbs":
		return byShare
	}
	return byArrival
}

// All times in the model are in seconds, and rates in messages a second.

type serverModel struct {
	name     string
	workers  float64
	capacity float64 // the workers that it is worth in practice
	order    order
	uses     []*use
}

// use is what one flow asks of one server.
type use struct {
	flow    *flowModel
	server  *serverModel
	work    float64 // for each message offered
	backlog float64 // work that is waiting
}

// counts reports whether this work can delay a flow that has a deadline.
func (u *use) counts() bool { return u.server.order != byDeadline || u.flow.deadline > 0 }

type stageModel struct {
	*Stage
	use        *use // nil if it has no server
	neverEmpty bool
	service    float64
	work       float64 // for each message that the flow is offered
}

// narrow reports whether the stage can fall behind while workers are idle.
func (s *stageModel) narrow() bool {
	return s.use != nil && s.Replicas > 0 && float64(s.Replicas) < s.use.server.workers
}

type flowModel struct {
	*tracker
	measured *Flow
	deadline float64 // 0 if it has none
	share    float64
	stages   []stageModel
	uses     []*use
	rates    []float64 // in each slot of the horizon
}

func (f *flowModel) counts() bool { return slices.ContainsFunc(f.uses, (*use).counts) }

// newFlowModel carries one offered message, and those that are waiting,
// through the measured selectivities.
func newFlowModel(t *tracker, measured *Flow, servers map[string]*serverModel) *flowModel {
	f := &flowModel{tracker: t, measured: measured, share: 1, stages: make([]stageModel, len(measured.Stages))}
	if knee, ok := measured.Cost.Knee(); ok {
		f.deadline = knee.Seconds()
	}
	if measured.Share > 0 {
		f.share = measured.Share
	}
	emitted := 0.0
	for i, s := range measured.Stages {
		if len(s.Inputs) == 0 {
			emitted += t.stages[i].out
		}
	}
	type output struct{ offered, waiting float64 }
	outputs := make([]output, len(f.stages))
	for i, s := range measured.Stages {
		stage, means := &f.stages[i], t.stages[i]
		stage.Stage, stage.neverEmpty = &measured.Stages[i], means.neverEmpty
		in, selectivity := output{waiting: float64(s.Waiting)}, 1.0
		if means.in > 0 {
			stage.service, selectivity = means.busy/means.in, means.out/means.in
		}
		if len(s.Inputs) == 0 && emitted > 0 {
			in.offered, selectivity = means.out/emitted, 1
		}
		for _, j := range s.Inputs {
			in.offered += outputs[j].offered
			if measured.Stages[j].Server == s.Server {
				in.waiting += outputs[j].waiting
			}
		}
		outputs[i] = output{in.offered * selectivity, in.waiting * selectivity}
		if s.Server != "" {
			stage.use, stage.work = f.useOf(servers[s.Server]), in.offered*stage.service
			stage.use.work += stage.work
			stage.use.backlog += in.waiting * stage.service
		}
	}
	return f
}

func (f *flowModel) useOf(server *serverModel) *use {
	for _, u := range f.uses {
		if u.server == server {
			return u
		}
	}
	u := &use{flow: f, server: server}
	f.uses, server.uses = append(f.uses, u), append(server.uses, u)
	return u
}

// group is flows that share servers, directly or through one another.
type group struct {
	config  burst.Config
	flows   []*flowModel
	servers []*serverModel
}

func groupsOf(config burst.Config, flows []*flowModel) []*group {
	var groups []*group
	hasFlow, hasServer := make(map[*flowModel]bool, len(flows)), map[*serverModel]bool{}
	for _, first := range flows {
		if hasFlow[first] {
			continue
		}
		hasFlow[first] = true
		g := &group{config: config, flows: []*flowModel{first}}
		for i := 0; i < len(g.flows); i++ {
			for _, u := range g.flows[i].uses {
				if hasServer[u.server] {
					continue
				}
				hasServer[u.server], g.servers = true, append(g.servers, u.server)
				for _, other := range u.server.uses {
					if !hasFlow[other.flow] {
						hasFlow[other.flow], g.flows = true, append(g.flows, other.flow)
					}
				}
			}
		}
		groups = append(groups, g)
	}
	return groups
}

// names lists the flows for which test holds.
func (g *group) names(test func(*flowModel) bool) []string {
	var names []string
	for _, f := range g.flows {
		if test(f) {
			names = append(names, f.name)
		}
	}
	return names
}

// project sets each flow's rates over the horizon. A flow that is surging or
// held back, or has no forecast, is taken to keep its present rate.
func (g *group) project() {
	slot := g.config.Slot.Seconds()
	for _, f := range g.flows {
		f.rates = make([]float64, horizonSlots(g.config))
		for k := range f.rates {
			count := f.present
			if f.sure && !f.surging && !f.held && g.config.Mode == burst.Predict {
				count, _ = f.forecast(f.slot + 1 + int64(k))
			}
			f.rates[k] = count / slot
		}
	}
}
