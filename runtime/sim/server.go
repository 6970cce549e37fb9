package sim

import (
	"cmp"
	"slices"

	"github.com/actord/actord/policies"
)

// A scheduler is the way that a server divides its workers' time.
type scheduler interface {
	// enqueued says that a message has joined the stage's queue.
	enqueued(*stage)
	// decide puts the workers to use, after the server was woken.
	decide()
}

type server struct {
	Server
	sim       *simulation
	scheduler scheduler
	tenancies []*tenancy
	woken     bool

	work     float64 // nanoseconds of service given
	peakLoad float64
}

// A tenancy is a flow on one server.
type tenancy struct {
	view     policies.Flow
	flow     *flow
	server   *server
	stages   []*stage // those further down the flow last
	work     float64  // seconds of service for each message born
	messages int      // present, on a fluid server
}

func isFluid(p policies.Policy) bool {
	return p == policies.Sharing() || p == StaticSharing() || p == policies.SMBS()
}

// picksMessagesOn reports whether the flow needs the server to choose whole messages, which a fluid one does not.
func (f Flow) picksMessagesOn(server Server) bool {
	picks := len(f.Classes)+len(f.Tenants) > 0 || f.Patience > 0 || f.DropExpired
	return slices.ContainsFunc(f.Stages, func(s Stage) bool {
		return s.Server == server.Name && (picks || s.Fails > 0 || s.Keyed || s.InOrder || s.replicasOn(server) < server.Workers)
	})
}

func newServer(s *simulation, spec Server) *server {
	server := &server{Server: spec, sim: s}
	if isFluid(s.config.Policy) && spec.Rate == 0 && !slices.ContainsFunc(s.model.Flows, func(f Flow) bool { return f.picksMessagesOn(spec) }) {
		server.scheduler = newFluid(server)
	} else {
		server.scheduler = newPool(server)
	}
	return server
}

// join adds a stage to its flow's tenancy. Flows join one after another.
func (s *server) join(st *stage) *tenancy {
	f := st.flow
	if len(s.tenancies) == 0 || s.tenancies[len(s.tenancies)-1].flow != f {
		share := cmp.Or(s.sim.config.Shares[s.Name][f.Name], f.Share)
		tenancy := &tenancy{view: policies.Flow{Name: f.Name, Share: share}, flow: f, server: s}
		s.tenancies, f.tenancies = append(s.tenancies, tenancy), append(f.tenancies, tenancy)
	}
	tenancy := s.tenancies[len(s.tenancies)-1]
	tenancy.stages = append(tenancy.stages, st)
	tenancy.work += st.visits * st.attempts() * st.Service.Seconds()
	return tenancy
}

// wake has the server decide before time moves on.
func (s *server) wake() {
	if !s.woken {
		s.woken = true
		s.sim.woken = append(s.sim.woken, s)
	}
}

// notePeak records the load that the phases and bursts in force now offer.
func (s *server) notePeak() {
	var load float64
	for _, tenancy := range s.tenancies {
		factor, _ := tenancy.flow.births.FactorAt(s.sim.now)
		load += tenancy.work * factor / tenancy.flow.Arrivals.Every.Seconds()
	}
	s.peakLoad = max(s.peakLoad, load/float64(s.Workers))
}

func (s *server) totalShare() float64 {
	var total float64
	for _, tenancy := range s.tenancies {
		total += tenancy.view.Share
	}
	return total
}
