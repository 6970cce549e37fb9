// Package partition follows the partitions of a job's logs. It knows which are behind, gives each a watermark of its
// own, leaves out those that are idle, and has those that are far ahead wait for the others.
//
// A log and the stages that give its values their times run on one node, and
// share a [Set]. That a partition has started or woken is told at once, which can only
// hold time back. That it has ended or gone idle must not overtake its values,
// so it gets a step: a number that its log passes down as a watermark, which
// no stage above an EventTime has a use for.
package partition

import (
	"cmp"
	"slices"
	"sync"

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
	step    int64

	stepping sync.Mutex // taken before mu; steps must be passed on in order
	passed   int64
}

// Source is the stage that reads a log.
type Source interface {
	// Step passes a step down, after all that has been emitted.
	Step(step int64)
	// Loaded does the same with the news that every partition has loaded.
	Loaded()
	// SetBusy says whether any partition is behind, so that the log's silence is not taken for idleness. It must take no lock.
	SetBusy(busy bool)
}

// LogConfig is how a log is read.
type LogConfig struct {
	Source Source
	// KeepOpen says that a partition which has ended may have more in the next run.
	KeepOpen bool
	// FeedsTable says that some values wait until it has loaded.
	FeedsTable bool
}

// Log is the partitions of one source.
type Log struct {
	set                  *Set
	name                 string
	source               Source
	keepOpen, feedsTable bool
	clocks               []*Clock
	leading              *Clock // by which its partitions are paced, and reported
	pace                 *pace  // nil if nothing is gained by waiting
	idles                bool   // some clock leaves its silent partitions out
	// behind and loading count its partitions that are so. Loaded says that all have been loaded at some time.
	behind, loading int
	loaded          bool
	partitions      map[string]*Partition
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

// Open is for preparing the job, and follows NewClock.
func (l *Log) Open(config LogConfig) {
	l.source, l.keepOpen, l.feedsTable = config.Source, config.KeepOpen, config.FeedsTable
	l.change(func() { l.unlisted = l.start("") })
}

// Listed says that the first partitions have been started.
func (l *Log) Listed() {
	unlisted := l.unlisted
	if unlisted == nil {
		return
	}
	l.unlisted = nil
	l.change(func() {
		unlisted.ended = true
		unlisted.review()
		unlisted.retire()
	})
}

// Start adds a partition, or goes on with one that has ended and still holds time back.
func (l *Log) Start(name string) (p *Partition) {
	l.change(func() {
		p = l.partitions[name]
		if p == nil || p.retired {
			p = l.start(name)
			l.partitions[name] = p
			return
		}
		p.ended = false
		p.lag.Store(1)
		p.review()
	})
	return p
}

// start is called with the set's lock.
func (l *Log) start(name string) *Partition {
	l.set.lastID++
	p := &Partition{log: l, name: name, id: l.set.lastID, latest: message.BeforeTime, checked: message.BeforeTime, goOn: make(chan struct{}, 1)}
	p.lag.Store(unknownLag)
	p.reviewed = unknownLag
	l.behind++
	l.loading++
	p.announce()
	p.review()
	return p
}

// Forget drops a partition that has ended, and will have no more.
func (l *Log) Forget(name string) {
	l.change(func() {
		if p := l.partitions[name]; p != nil && !p.retired {
			p.retire()
		}
		delete(l.partitions, name)
	})
}

// change calls do with the set's lock, and then tells the sources what has come of it.
func (l *Log) change(do func()) {
	s := l.set
	s.mu.Lock()
	step, wasLoaded := s.step, l.loaded
	do()
	l.loaded = l.loaded || l.loading == 0
	hasStepped, hasLoaded := s.step != step, l.loaded && !wasLoaded
	s.mu.Unlock()
	if hasStepped {
		s.passStep()
	}
	if hasLoaded {
		l.source.Loaded()
	}
}

// nextStep is called with the set's lock, and passStep must follow.
func (s *Set) nextStep() int64 {
	s.step++
	return s.step
}

// passStep has every log pass the latest step down. Merged logs go by the lowest of their steps, so all must take it.
func (s *Set) passStep() {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	s.mu.Lock()
	step := s.step
	s.mu.Unlock()
	if step == s.passed {
		return
	}
	s.passed = step
	for _, l := range s.logs {
		if len(l.clocks) > 0 {
			l.source.Step(step)
		}
	}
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
