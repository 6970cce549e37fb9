package actors

import "github.com/asynkron/protoactor-go/actor"

// setShares gives flows, by name, their shares of a server. Others keep theirs.
type setShares map[string]float64

// scheduler is the actor of a server, and the parent of its queues.
type scheduler struct{ *server }

func (s scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case spawnChildren:
		m.serve(ctx)
	case setShares:
		s.engine.lock()
		defer s.engine.mu.Unlock()
		for name, share := range m {
			if tenant := s.tenants[name]; tenant != nil {
				tenant.Share = share
			}
		}
	}
}

// sendShares sends a server's scheduler new shares, by flow.
func (e *Engine) sendShares(server string, shares map[string]float64) {
	if s := e.servers[server]; s != nil {
		e.system.Root.Send(s.pid, setShares(shares))
	}
}
