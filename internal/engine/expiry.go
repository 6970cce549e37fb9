package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/outlook"
)

// Reach returns the latest. It needs no lock.
func (s *Stage) Reach(class uint8) outlook.Reach {
	if all := s.reaches.Load(); all != nil {
		return (*all)[min(int(class), len(*all)-1)]
	}
	return outlook.Reach{Expires: message.Never, Hurry: message.Never}
}

// expiry is a line's part in dropping what nobody wants any more.
type expiry struct {
	overloaded bool // a message has expired since the line was last empty
	servedAt   time.Duration
	sweepAt    int // the length at which it is next swept thoroughly
}

// probeGap is how often a message is served although the estimates say that none can be in time. Only serving corrects them.
const probeGap = 250 * time.Millisecond

// slack returns how much longer a message can wait.
func (s *Stage) slack(h *message.Header, now time.Duration) time.Duration {
	label := message.LabelOf(h)
	born, deadline := h.Born, message.Never
	if last := len(label.Births) - 1; last >= 0 && s.Batched {
		born += label.Births[last].After
	}
	if label.Waiter != nil && s.Answers {
		deadline = label.Waiter.Deadline
	}
	return s.Reach(label.Class).Slack(born, deadline, now)
}

// LeaveBy returns when the current message should leave the stage to be safely in time, or Never.
func (t *Train) LeaveBy() time.Duration {
	label, by := message.LabelOf(t.Current), message.Never
	reach := t.pool.Reach(label.Class)
	if reach.Hurry != message.Never {
		by = t.Current.Born + reach.Hurry
	}
	if w := label.Waiter; w != nil && w.Deadline != message.Never && t.Stage.Answers {
		by = min(by, w.Deadline-(w.Deadline-t.Current.Born)/10-2*reach.Ahead)
	}
	return by
}

// dropIfUnwanted is for a message that is still in waiting. The caller takes it out.
func (l *line) dropIfUnwanted(s *message.Slot) bool {
	p, now, label := l.pool, l.pool.engine.now, message.LabelOf(s.Header)
	expired := false
	if p.job.Graph.DropExpired {
		slack := p.slack(s.Header, now)
		probes := slack < 0 && slack+now-s.Born < 0 && slack+p.Reach(label.Class).Ahead >= 0 && l.trains == 0 && now-l.servedAt >= probeGap
		expired = slack < 0 && !probes
	}
	switch l.overloaded = l.overloaded || expired; {
	case p.Answers && (s.Stands || p.job.Graph.CallerContext) && label.Waiter.Gone(now):
		l.drop(s, message.Abandoned)
	case expired:
		l.drop(s, message.Expired)
	default:
		return false
	}
	return true
}

// tidy keeps unwanted messages from taking up room, at a cost that is constant for each that arrives.
func (l *line) tidy() {
	p, before := l.pool, l.waiting.Len()
	if !l.full || !p.job.Graph.DropExpired && !p.Answers {
		l.sweepAt = 0
		return
	}
	if l.sweepAt -= 8; l.sweepAt <= 0 {
		l.waiting.Sweep(true, l.dropIfUnwanted)
		l.sweepAt = l.waiting.Len()
	}
	for l.waiting.Len() > 0 && l.dropIfUnwanted(l.waiting.At(0)) {
		l.waiting.DropNext()
	}
	if l.waiting.Len() < before {
		l.review()
		p.refresh()
	}
}

// dropUnwanted brings a message that is worth serving to the head, and reports whether that took any dropping.
func (l *line) dropUnwanted() bool {
	before := l.waiting.Len()
	for l.waiting.Len() > 0 {
		if s := l.waiting.At(0); !l.dropIfUnwanted(s) {
			if !l.isCrowdedOut(s) {
				break
			}
			l.drop(s, message.Expired)
		}
		l.waiting.DropNext()
	}
	return l.waiting.Len() < before
}

func (l *line) isCrowdedOut(head *message.Slot) bool {
	if !l.overloaded {
		return false
	}
	p, label := l.pool, message.LabelOf(head.Header)
	_, tenant := p.place(label)
	return p.Reach(label.Class).CrowdsOut(l.waiting.Holds(tenant)-p.size, p.slack(head.Header, p.engine.now))
}

// sweep drops the unwanted messages at the heads of the lines, so that their callers and sources hear of it even if nothing runs.
func (p *pool) sweep() {
	if p.sorter == nil || !p.job.Graph.DropExpired && !p.Answers {
		return
	}
	for i := range p.sorter.lines {
		l := &p.sorter.lines[i]
		l.waiting.Sweep(false, l.dropIfUnwanted)
		l.review()
	}
	p.inbox.admit()
	p.refresh()
}

// Oldest returns the age of the oldest message of a class that waits for the stage, as far as the heads of its lines show.
func (s *Stage) Oldest(class int) (age time.Duration) {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	for _, p := range s.pools {
		if p.sorter == nil && class == 0 && p.inbox.buffer.Len() > 0 {
			born, _, _ := p.inbox.buffer.Times(0)
			age = max(age, s.engine.now-born)
		} else if p.sorter != nil && class < len(p.sorter.lines) && p.sorter.lines[class].waiting.Len() > 0 {
			age = max(age, s.engine.now-p.sorter.lines[class].waiting.At(0).Born)
		}
	}
	return age
}
