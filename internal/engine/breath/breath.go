// Package breath lets Go hear timers and sockets while every core is busy.
//
// Go then fires timers only when it preempts, and polls the network only every
// 10 ms. An urgent source would wait that long to be heard, whatever the policy.
// So a busy goroutine now and then takes a breath: it lets Go fire timers and run
// others. In a deep one it parks until the network is polled.
package breath

import (
	"runtime"
	"time"

	"github.com/actord/actord/internal/engine/message"
)

const (
	// Interval is how long a goroutine works between two breaths.
	Interval     = 40 * time.Microsecond
	deepInterval = 400 * time.Microsecond
	// TimeSlice is how long Go lets a goroutine run before it preempts it.
	TimeSlice = 10 * time.Millisecond
)

// Rhythm says when one goroutine is next to breathe.
type Rhythm struct{ dueAt, deepAt time.Duration }

// Rested says that the goroutine has just waited for something.
func (r *Rhythm) Rested(now time.Duration) { r.dueAt, r.deepAt = now+Interval, now+deepInterval }

// Due reports whether it is time. Work that has the node to itself delays no
// other, so it takes only the deep breaths.
func (r *Rhythm) Due(now time.Duration, alone bool) bool {
	return now >= r.dueAt && (now >= r.deepAt || !alone)
}

// Take takes a breath that begins now, and returns when it ended.
func (r *Rhythm) Take(poller *Poller, clock message.Clock, now time.Duration) (ended time.Duration) {
	deep := now >= r.deepAt
	if deep {
		poller.poll()
	} else {
		runtime.Gosched()
	}
	ended = clock.Now()
	// Other busy goroutines keep the core for a whole time slice; running at
	// least as long as we waited keeps them from starving us.
	r.dueAt = ended + min(max(Interval, ended-now), TimeSlice)
	if deep {
		r.deepAt = ended + deepInterval
	}
	return ended
}
