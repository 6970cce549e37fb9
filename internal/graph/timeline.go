package graph

import (
	"sync"
	"time"
)

// timeline says when the messages of a train finished. The clock is read once
// a train, so as a rule they all count as finishing at its end. A train that
// pauses or runs long is stamped on the way, which spares the messages before.
type timeline struct {
	mu     sync.Mutex
	stamps []stamp
	lost   []int // positions, ascending
}

// stamp says that the first position messages had finished by a time.
type stamp struct {
	position int
	by       time.Duration
}

func (l *timeline) reset() { l.stamps, l.lost = l.stamps[:0], l.lost[:0] }

func (l *timeline) stamp(position int, now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.stamps) - 1; position > 0 && (last < 0 || l.stamps[last].position < position) {
		l.stamps = append(l.stamps, stamp{position, now})
	}
}

// Stamp notes that the messages handled so far have finished by now. It is safe
// to call while the train runs.
func (t *Train) Stamp(now time.Duration) { t.timeline.stamp(t.Position(), now) }

// Deliveries appends the delays of the messages that a sink's train delivered,
// given that it ended at end.
func (t *Train) Deliveries(to []Deliveries, end time.Duration) []Deliveries {
	t.timeline.mu.Lock()
	defer t.timeline.mu.Unlock()
	stamps, lost := t.timeline.stamps, t.timeline.lost
	for i := range t.Position() {
		if len(lost) > 0 && lost[0] == i {
			lost = lost[1:]
			continue
		}
		for len(stamps) > 0 && stamps[0].position <= i {
			stamps = stamps[1:]
		}
		finished := end
		if len(stamps) > 0 {
			finished = stamps[0].by
		}
		delay := max(finished-t.Input.Header(i).Born, 0)
		if last := len(to) - 1; last >= 0 && to[last].Delay == delay {
			to[last].Count++
		} else {
			to = append(to, Deliveries{delay, 1})
		}
	}
	return to
}
