package smbs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/actord/actord/qos"
)

// maxSelectivity bounds what one message can turn into, and so the work of one step of a replay.
const maxSelectivity = 1e6

// A network is a checked Problem, with indexes for names, defaults filled in and rates worked out.
type network struct {
	flows   []string
	servers []server
	tenants []tenant
	sources []source
	stages  []stage // each after all that feed it

	serverAt map[string]int // by name
}

type server struct {
	name    string
	workers int
	tenants []int
}

// A tenant is a flow on a server: what a share belongs to.
type tenant struct {
	flow, server int
	stages       []int   // latest first, the order in which they run
	entering     float64 // messages a second that come from a source or another server
	busy         float64 // mean workers in use
}

type source struct {
	Source // Next holds indexes into network.stages
	flow   int
}

type stage struct {
	flow, tenant, replicas            int
	service, shape, selectivity, link float64
	next                              []int
	cost                              qos.Func
	rate                              float64 // messages in, a second
}

// delivered is the messages a second that end at this stage.
func (s *stage) delivered() float64 {
	if len(s.next) > 0 {
		return 0
	}
	return s.rate * s.selectivity
}

func newNetwork(p Problem) (*network, error) {
	if len(p.Flows) == 0 {
		return nil, errors.New("the problem has no flows")
	}
	n := &network{serverAt: map[string]int{}}
	named := make(map[string]bool, len(p.Flows))
	for _, f := range p.Flows {
		if named[f.Name] {
			return nil, fmt.Errorf("flow %q: another flow has the same name", f.Name)
		}
		named[f.Name] = true
		if err := n.add(f, p.Workers); err != nil {
			return nil, fmt.Errorf("flow %q: %w", f.Name, err)
		}
	}
	return n, nil
}

func (n *network) add(f Flow, workers map[string]int) error {
	if err := f.check(); err != nil {
		return err
	}
	order, err := f.order()
	if err != nil {
		return err
	}
	flow, first := len(n.flows), len(n.stages)
	n.flows = append(n.flows, f.Name)
	place := make([]int, len(order))
	for at, i := range order {
		place[i] = first + at
	}
	renumber := func(next []int) (placed []int) {
		for _, i := range next {
			placed = append(placed, place[i])
		}
		return placed
	}
	for _, i := range order {
		s := f.Stages[i]
		if workers[s.Server] < 0 {
			return fmt.Errorf("server %q cannot have %d workers", s.Server, workers[s.Server])
		}
		pool := max(workers[s.Server], 1)
		t := n.tenant(flow, s.Server, pool)
		n.tenants[t].stages = slices.Insert(n.tenants[t].stages, 0, len(n.stages))
		n.stages = append(n.stages, stage{
			flow: flow, tenant: t, replicas: min(cmp.Or(s.Replicas, pool), pool),
			service: s.Service.Seconds(), shape: cmp.Or(s.Shape, 1), selectivity: cmp.Or(s.Selectivity, 1),
			link: s.Link.Seconds(), next: renumber(s.Next), cost: *cmp.Or(s.Cost, &f.Cost),
		})
	}
	for _, s := range f.Sources {
		s.Next, s.Batch = renumber(s.Next), max(s.Batch, 1)
		n.sources = append(n.sources, source{s, flow})
		n.feed(-1, s.Next, s.meanRate())
	}
	for _, s := range n.stages[first:] {
		if !finite(s.rate) {
			return errors.New("its rates and selectivities multiply to more than can be counted")
		}
		n.tenants[s.tenant].busy += s.rate * s.service
		n.feed(s.tenant, s.next, s.rate*s.selectivity)
	}
	return nil
}

func (n *network) feed(fromTenant int, stages []int, rate float64) {
	for _, i := range stages {
		n.stages[i].rate += rate
		if t := n.stages[i].tenant; t != fromTenant {
			n.tenants[t].entering += rate
		}
	}
}

// tenant finds the flow on the named server, adding either as needed.
func (n *network) tenant(flow int, name string, workers int) int {
	at, ok := n.serverAt[name]
	if !ok {
		n.serverAt[name] = len(n.servers)
		at, n.servers = len(n.servers), append(n.servers, server{name: name, workers: workers})
	}
	s := &n.servers[at]
	if len(s.tenants) == 0 || n.tenants[s.tenants[len(s.tenants)-1]].flow != flow {
		s.tenants = append(s.tenants, len(n.tenants))
		n.tenants = append(n.tenants, tenant{flow: flow, server: at})
	}
	return s.tenants[len(s.tenants)-1]
}

// load is the part of a server's capacity that is asked for, or of a stage's replicas if that is more.
func (n *network) load(s server) float64 {
	busy, tightest := 0.0, 0.0
	for _, t := range s.tenants {
		busy += n.tenants[t].busy
		for _, i := range n.tenants[t].stages {
			tightest = max(tightest, n.stages[i].rate*n.stages[i].service/float64(n.stages[i].replicas))
		}
	}
	return max(busy/float64(s.workers), tightest)
}

// delivered is the messages a second that reach any sink.
func (n *network) delivered() (rate float64) {
	for i := range n.stages {
		rate += n.stages[i].delivered()
	}
	return rate
}

// weights lists shares by tenant.
func (n *network) weights(s Shares) []float64 {
	weights := make([]float64, len(n.tenants))
	for i, t := range n.tenants {
		weights[i] = s.of(n.servers[t.server].name, n.flows[t.flow])
	}
	return weights
}

// shares is the inverse of weights, and makes each server's add up to 1.
func (n *network) shares(weights []float64) Shares {
	shares := Shares{}
	for _, s := range n.servers {
		sum := 0.0
		for _, t := range s.tenants {
			sum += weights[t]
		}
		shares[s.name] = map[string]float64{}
		for _, t := range s.tenants {
			shares[s.name][n.flows[n.tenants[t].flow]] = weights[t] / sum
		}
	}
	return shares
}

// finite says whether x is a number from 0 up.
func finite(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }
