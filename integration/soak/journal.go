//go:build unix

package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// maxOpen is enough to fill a flow's queues, and keeps the backlog on a busy
// machine from looking like a leak.
const maxOpen = 600

// A message is numbered from 1 within its job.
type message struct {
	N    int64
	Born time.Time
}

// A journal follows each message of one job, apart from the runtime's own accounts.
type journal struct {
	flow  string
	audit *audit

	mu       sync.Mutex
	open     map[int64]bool // whether each has arrived, until its done function is called
	last     int64
	emitted  int64
	lost     int64 // done functions told of a drop or a failure
	repeated int64

	oldest      int64 // the first open message, when progress was last checked
	oldestSince time.Time
}

func newJournal(name string, a *audit) *journal {
	return &journal{flow: name, audit: a, open: map[int64]bool{}}
}

// emit sends the next message, unless maxOpen are under way.
func (l *journal) emit(ctx context.Context, out *flow.Emitter[message], born time.Time) error {
	if l.full() {
		return nil
	}
	m := l.enter(born)
	err := out.EmitAck(ctx, m, born, func(err error) { l.done(m.N, err) })
	if err != nil {
		l.withdraw(m.N)
	}
	return err
}

func (l *journal) full() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open) >= maxOpen
}

func (l *journal) enter(born time.Time) message {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	l.emitted++
	l.open[l.last] = false
	return message{N: l.last, Born: born}
}

func (l *journal) withdraw(n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if arrived, open := l.open[n]; !open || arrived {
		l.audit.breach("flow %q: message %d was refused, and yet went into the flow", l.flow, n)
	}
	l.emitted--
	delete(l.open, n)
}

func (l *journal) arrive(messages ...message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range messages {
		if arrived, open := l.open[m.N]; open && !arrived {
			l.open[m.N] = true
		} else {
			l.repeated++
		}
	}
}

func (l *journal) done(n int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	arrived, open := l.open[n]
	delete(l.open, n)
	switch {
	case !open:
		l.audit.breach("flow %q: the done function of message %d was called twice", l.flow, n)
	case err == nil && !arrived:
		l.audit.breach("flow %q: message %d was acknowledged, but has not arrived", l.flow, n)
	case err == nil:
		l.audit.count(func(t *totals) { t.Arrived++ })
	case errors.Is(err, flow.ErrDropped):
		l.lost++
		l.audit.count(func(t *totals) { t.Dropped++ })
	default:
		l.lost++
		l.audit.count(func(t *totals) { t.Failed++ })
	}
}

// checkProgress looks for a message that is stuck.
func (l *journal) checkProgress(now time.Time, report func() runtime.FlowReport) {
	l.mu.Lock()
	oldest := l.last + 1 // a source that has fallen silent is stuck too
	for n := range l.open {
		oldest = min(oldest, n)
	}
	if oldest != l.oldest {
		l.oldest, l.oldestSince = oldest, now
	}
	stuck := now.Sub(l.oldestSince) > patience
	l.mu.Unlock()
	if stuck {
		l.audit.breach("flow %q has been stuck at message %d for over %v\n%v", l.flow, oldest, patience, report())
	}
}

// close compares the books with the report of the job, which has ended. On one
// node alone, no message may arrive twice, or be lost without being counted.
func (l *journal) close(report runtime.FlowReport, alone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.open) > 0:
		l.audit.breach("flow %q has ended, but %d done functions have not been called", l.flow, len(l.open))
	case report.Emitted != l.emitted:
		l.audit.breach("flow %q emitted %d messages, but reports %d", l.flow, l.emitted, report.Emitted)
	case alone && l.repeated > 0:
		l.audit.breach("flow %q: %d messages arrived twice, or after their done functions were called", l.flow, l.repeated)
	case alone && report.Err == "" && l.lost != report.Dropped+report.Failed:
		l.audit.breach("flow %q lost %d messages, but reports\n%v", l.flow, l.lost, report)
	}
	l.audit.count(func(t *totals) { t.Repeated += l.repeated })
}
