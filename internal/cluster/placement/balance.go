package placement

import (
	"time"

	"github.com/google/uuid"
)

const (
	// BalanceInterval is how often to call Balance.
	BalanceInterval = 5 * time.Second
	// A spread part is moved off a node that is more than busyLoad busy, if that lowers the higher load by minGain.
	busyLoad, minGain = 0.6, 0.15
)

// work is the measured load of a part.
type work struct {
	service  time.Duration // in all, when it was last looked at
	at       time.Duration
	workers  float64 // how many it has kept busy since the time before
	measured bool
	target   uuid.UUID // where it was last sent for balance
}

// Balance measures the parts of a node's jobs, and makes the one move that most
// lowers the load of a busy node, if any does. Service gives a part's CPU time on its present host.
func Balance(w *World, service func(job, part int) time.Duration) {
	move, bestGain := func() {}, minGain
	for number, j := range w.Jobs {
		for i := range j.parts {
			p, from := &j.parts[i], w.node(j.Places[i].Host)
			if from.ID == uuid.Nil || !p.confirmed {
				continue
			}
			total := service(number, i)
			if p.work.at > 0 {
				p.work.workers, p.work.measured = float64(total-p.work.service)/float64(w.Now-p.work.at), true
			}
			p.work.service, p.work.at, p.work.target = total, w.Now, uuid.Nil
			if !j.Layout.Parts[i].Spread || j.Resume != nil || p.finished || j.Draining || from.Load < busyLoad {
				continue
			}
			for _, to := range w.Live {
				if _, refused := p.refusals[to.ID]; refused || to.ID == from.ID || !j.suits(w, to) {
					continue
				}
				after := max(from.Load-p.work.workers/float64(from.Workers), to.Load+p.work.workers/float64(to.Workers))
				if gain := from.Load - after + j.pull(to, i) - j.pull(from, i); gain > bestGain {
					move, bestGain = func() { p.work.target = to.ID; j.suspend(i) }, gain
				}
			}
		}
	}
	move()
}
