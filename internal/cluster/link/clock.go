package link

import "time"

// maxDrift is how fast two clocks may run apart: one part in this many.
const maxDrift = 5000

// A peerClock turns readings of the peer's clock into readings of ours.
//
// Every round trip bounds the offset between the two, since no frame arrives
// before it leaves. The middle of those bounds puts a frame's flight at half
// the round trip. Keeping the tightest bounds, rather than the latest, means
// that time a frame spends in a buffer or a stall counts as age in full.
type peerClock struct {
	low, high time.Duration // bounds on ours − theirs
	at        time.Duration // when the bounds were last narrowed
	known     bool
	roundTrip time.Duration // smoothed
}

func (c *peerClock) observe(now time.Duration, h header) {
	low, high := h.echo-(h.sent-h.held), now-h.sent
	trip := max(high-low, 0)
	if !c.known {
		*c = peerClock{low: low, high: high, at: now, known: true, roundTrip: trip}
		return
	}
	c.roundTrip += (trip - c.roundTrip) / 8
	drift := (now - c.at) / maxDrift
	c.at += drift * maxDrift
	c.low, c.high = max(c.low-drift, low), min(c.high+drift, high)
	if c.low > c.high { // a clock jumped, as when a virtual machine is paused
		c.low, c.high = low, high
	}
}

func (c *peerClock) local(theirs time.Duration) time.Duration {
	return theirs + c.low + (c.high-c.low)/2
}
