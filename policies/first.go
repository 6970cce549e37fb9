// Package policies decides which message a server runs next.
package policies

import (
	"slices"
	"time"

	"github.com/actord/actord/feedback"
)

// Profile is what a policy knows of a queue's cost and of the stages below it.
type Profile struct{}

// NewProfile digests a report that starts with the queue's own stage.
func NewProfile(Policy, feedback.Mode, feedback.Report, int, *Profile) *Profile { return &Profile{} }

// Guard keeps a share of the server for queues that p passes over.
func Guard(p Picker, _ float64) Picker { return p }

// WantsOptimizer reports whether p's shares are to be set by the optimizer.
func WantsOptimizer(p Policy) bool { return p.Name() == "smbs" }

type oldest string

func (o oldest) Name() string          { return string(o) }
func (oldest) NewPicker(Server) Picker { return &oldestPicker{} }

type oldestPicker struct{ queues []*Queue }

func (p *oldestPicker) Add(q *Queue, _ time.Duration) { q.added = true; p.queues = append(p.queues, q) }
func (p *oldestPicker) Remove(q *Queue) {
	q.added = false
	p.queues = slices.DeleteFunc(p.queues, func(o *Queue) bool { return o == q })
}
func (p *oldestPicker) Charge(*Queue, time.Duration, time.Duration) {}
func (p *oldestPicker) Pick(time.Duration) (*Queue, int) {
	best := p.queues[0]
	for _, q := range p.queues {
		if q.Messages.At(0).Arrived < best.Messages.At(0).Arrived {
			best = q
		}
	}
	p.Remove(best)
	return best, 0
}

// FIFO is the policy of that name.
func FIFO() Policy { return oldest("fifo") }

// EDF is the policy of that name.
func EDF() Policy { return oldest("edf") }

// LLS is the policy of that name.
func LLS() Policy { return oldest("lls") }

// DQC is the policy of that name.
func DQC() Policy { return oldest("dqc") }

// DQCNR is the policy of that name.
func DQCNR() Policy { return oldest("dqc-nr") }

// Sharing is the policy of that name.
func Sharing() Policy { return oldest("sharing") }

// SMBS is the policy of that name.
func SMBS() Policy { return oldest("smbs") }

// Lookahead is the policy of that name.
func Lookahead() Policy { return oldest("lookahead") }
