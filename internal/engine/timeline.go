package engine

import (
	"sync"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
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

// stamp notes that the messages handled so far have finished by now. It is safe
// to call while the train runs.
func (t *Train) stamp(now time.Duration) { t.timeline.stamp(t.Position(), now) }

// delays appends the delays of the messages that a sink's train delivered,
// given that it ended at end.
func (t *Train) delays(to []stats.Deliveries, end time.Duration) []stats.Deliveries {
	t.timeline.mu.Lock()
	defer t.timeline.mu.Unlock()
	stamps, lost := t.timeline.stamps, t.timeline.lost
	for from, handled := 0, t.Position(); from < handled; {
		for len(stamps) > 0 && stamps[0].position <= from {
			stamps = stamps[1:]
		}
		until, finished := handled, end
		if len(stamps) > 0 {
			until, finished = stamps[0].position, stamps[0].by
		}
		next := until
		if len(lost) > 0 && lost[0] < until {
			until, next, lost = lost[0], lost[0]+1, lost[1:]
		}
		to = t.runner.deliveries(to, t.Stage, from, until, finished)
		from = next
	}
	return to
}

func (r *runner[T, U]) deliveries(to []stats.Deliveries, of *graph.Stage, from, until int, finished time.Duration) []stats.Deliveries {
	if of.Labelled || of.Batched {
		for i := from; i < until; i++ {
			h := &r.input.Messages[i].Header
			to = appendDelivery(to, of, message.LabelOf(h), finished-h.Born)
		}
		return to
	}
	for messages := r.input.Messages[from:until]; len(messages) > 0; {
		born, n := messages[0].Born, 1
		for n < len(messages) && messages[n].Born == born {
			n++
		}
		to = append(to, stats.Deliveries{Delay: max(finished-born, 0), Count: n})
		messages = messages[n:]
	}
	return to
}

// appendDelivery appends the delay of one message, or those of the values of a batch.
func appendDelivery(to []stats.Deliveries, at *graph.Stage, label *message.Label, delay time.Duration) []stats.Deliveries {
	d := stats.Deliveries{Delay: max(delay, 0), Count: 1, Class: label.Class}
	if last := len(to) - 1; last >= 0 && to[last].Delay == d.Delay && to[last].Class == d.Class && !to[last].Along {
		to[last].Count++
	} else {
		to = append(to, d)
	}
	for i := 0; at.Batched && i < len(label.Births); i++ {
		births := label.Births[i]
		if i == 0 {
			births.Count--
		}
		if births.Count > 0 {
			to = append(to, stats.Deliveries{Delay: max(delay-births.After, 0), Count: births.Count, Class: d.Class, Along: true})
		}
	}
	return to
}
