// Package partition follows the partitions of a job's logs: it gives each a
// watermark of its own, and has those that are far ahead wait for the others.
//
// A log and the stages that give its values their times run on one node, and
// share a [Set]. That a partition has started is told at once, which can only
// hold time back. That it has ended or gone idle must not overtake its values,
// so it gets a step: a number that its log passes down as a watermark, which
// no stage above an EventTime has a use for.
package partition

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Set is the logs of one job. The zero Set is empty. Its methods are safe for concurrent use, unless they are for preparing the job.
type Set struct {
	mu      sync.Mutex
	logs    []*Log
	keepers map[string]*pace // by the names of the stages that hold their values until time passes
	lastID  state.ID

	stepping sync.Mutex // taken before mu; steps must be passed on in order
	step     int64
}

// Log is the partitions of one source.
type Log struct {
	set        *Set
	name       string
	pass       func(step int64)
	clocks     []*Clock
	leading    *Clock // by which its partitions are paced, and reported
	pace       *pace  // nil if nothing is gained by waiting
	idleAfter  time.Duration
	partitions map[string]*Partition
	// unlisted stands for the partitions until they are known.
	unlisted *Partition
}

// Log returns the log of a source. It is for preparing the job.
func (s *Set) Log(name string) *Log {
	if i := slices.IndexFunc(s.logs, func(l *Log) bool { return l.name == name }); i >= 0 {
		return s.logs[i]
	}
	s.logs = append(s.logs, &Log{set: s, name: name, partitions: map[string]*Partition{}})
	return s.logs[len(s.logs)-1]
}

// Open is for preparing the job, and follows NewClock. The log passes its steps down through pass.
func (l *Log) Open(pass func(step int64)) {
	l.pass, l.unlisted = pass, l.start("")
}

// Listed says that the first partitions have been started.
func (l *Log) Listed() {
	if l.unlisted != nil {
		l.unlisted.End()
		l.unlisted = nil
	}
}

// Start adds a partition.
func (l *Log) Start(name string) *Partition {
	p := l.start(name)
	l.set.mu.Lock()
	defer l.set.mu.Unlock()
	l.partitions[name] = p
	return p
}

func (l *Log) start(name string) *Partition {
	l.set.mu.Lock()
	defer l.set.mu.Unlock()
	l.set.lastID++
	p := &Partition{log: l, name: name, id: l.set.lastID, latest: message.BeforeTime, checked: message.BeforeTime, goOn: make(chan struct{}, 1)}
	p.lag.Store(-1)
	p.announce()
	l.pace.place(p)
	return p
}

// Forget drops a partition that has ended.
func (l *Log) Forget(name string) {
	l.set.mu.Lock()
	defer l.set.mu.Unlock()
	delete(l.partitions, name)
}

// maxReported keeps a report of very many files small.
const maxReported = 1000

// Stats returns the state of the partitions, or of the thousand that lag most.
func (s *Set) Stats() (rows []stats.Partition) {
	s.mu.Lock()
	for _, l := range s.logs {
		for _, p := range l.partitions {
			rows = append(rows, p.stats())
		}
	}
	s.mu.Unlock()
	return MostLagging(rows)
}

// MostLagging sorts a report's partitions by name, and keeps the thousand that lag most.
func MostLagging(rows []stats.Partition) []stats.Partition {
	byName := func(a, b stats.Partition) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(rows, func(a, b stats.Partition) int { return cmp.Or(cmp.Compare(b.Lag, a.Lag), byName(a, b)) })
	rows = rows[:min(len(rows), maxReported)]
	slices.SortFunc(rows, byName)
	return rows
}
