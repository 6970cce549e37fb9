package watch

import "time"

const (
	// TrainWork is about how much work a train holds: enough to make a decision
	// cheap beside it, and little enough for an urgent message to wait behind.
	TrainWork = 50 * time.Microsecond
	// A train is a surprise if it takes so many times as long as usual, and more than noise would add.
	surpriseFactor = 6
	noise          = 2 * TrainWork
)

// Pace follows how long a stage takes over a message. The zero Pace knows nothing.
type Pace struct {
	size         int
	each, recent time.Duration
	usual        time.Duration // which a surprise moves only a little
}

// Size returns how many messages the next train is to take.
func (p *Pace) Size() int { return max(p.size, 1) }

// Each returns how long a message is expected to take. Until that has been measured, it is too long to share a train.
func (p *Pace) Each() time.Duration {
	if p.size == 0 {
		return 2 * TrainWork
	}
	return p.each
}

// Observe takes a train of n messages, and reports whether it was surprisingly
// slow, as the first always is. It shortens trains at once and lengthens them by
// doubling, so one quick message does not commit a worker to hundreds of slow ones.
func (p *Pace) Observe(n int, service time.Duration) (surprise bool) {
	last := service / time.Duration(n)
	p.recent += (last - p.recent) / 8
	first := p.size == 0
	p.each = max(last, p.recent)
	p.size = max(min(int(TrainWork/max(p.each, 1)), max(2*n, p.size)), 1)

	surprise = first || service > surpriseFactor*time.Duration(n)*p.usual+noise
	switch {
	case first:
		p.usual = last
	case surprise:
		p.usual += p.usual/4 + 1
	default:
		p.usual += (last - p.usual) / 8
	}
	return surprise
}
