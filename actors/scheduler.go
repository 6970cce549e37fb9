package actors

import (
	"cmp"
	"runtime"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

type (
	// setShares gives flows, by name, their shares of a server. Others keep theirs.
	setShares map[string]float64
	// configure changes a server's policy or its workers. What is left zero stays.
	configure struct {
		policy  policies.Policy
		workers int
	}
)

// scheduler is the actor of a server, and the dispatcher of the operators on it.
// Their trains run on its workers, as its policy picks them.
type scheduler struct {
	actor.Dispatcher // of their other messages
	pid              *actor.PID
	server           *engine.Server
	settings         configure
}

func startScheduler(e *Engine, name string, workers int) *scheduler {
	s := &scheduler{Dispatcher: &e.core.Goroutines, server: e.core.AddServer(name)}
	if rate := e.config.Rates[name]; rate > 0 {
		s.server.Limit(rate)
	}
	s.receive(nil, configure{e.config.Policy, workers})
	s.pid = e.Spawn("scheduler", incarnation{s})
	return s
}

func (s *scheduler) receive(_ actor.Context, message any) {
	switch m := message.(type) {
	case setShares:
		s.server.SetShares(m)
	case configure:
		if m.policy != nil {
			s.settings.policy = m.policy
		}
		s.settings.workers = cmp.Or(m.workers, s.settings.workers)
		s.server.Configure(s.settings.policy, s.settings.workers)
	}
}

// followCores looks at GOMAXPROCS, which Go changes with a container's limit, and tells no one.
func (e *Engine) followCores() {
	if int64(runtime.GOMAXPROCS(0)) == e.cores.Load() {
		return
	}
	e.following.Lock()
	defer e.following.Unlock()
	cores := runtime.GOMAXPROCS(0)
	e.core.SetCores(cores)
	if cpu := e.schedulers[graph.CPU]; cpu != nil && e.config.Servers[graph.CPU] == 0 {
		e.ask(cpu.pid, configure{workers: min(cores, graph.MaxParallel)})
	}
	e.cores.Store(int64(cores))
}

// workers returns how many a server has.
func (e *Engine) workers(server string) int {
	return cmp.Or(e.config.Servers[server], int(e.cores.Load()))
}
