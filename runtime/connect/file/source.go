package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

const (
	// mostTries bounds the rounds at the start, which are repeated while files are being rotated.
	mostTries = 20
	// mostLost bounds the positions that are kept for files which may come back.
	mostLost = 100_000
	// mostStrays bounds the files that are kept open after they have been moved out of sight and read.
	mostStrays = 256
)

// source keeps track of the files of an Input. Its generations are the partitions of a [flow.Log].
//
// One mutex covers each round and each read of a file, though not the emitting. A round thus
// sees exactly what text every reader has taken, which is what it knows their files by.
type source struct {
	Input
	site flow.Site

	mu          sync.Mutex
	generations map[string]*generation   // by name
	logs        map[string][]*generation // by the real path of the log
	byPath      map[string]*generation   // by the real path of the file
	byInode     map[uint64]*generation
	lost        map[*generation]bool // those that have no file, and are not forgotten
	queued      map[*generation]bool // those that need a reader
	strays      []*generation        // those that have ended, oldest first
	stored      map[string]position  // the runtime's positions at this listing

	dirty  map[string]bool          // the logs that need a round
	copies map[string][]fs.FileInfo // by log, the files that were copies; they get a round at each survey
	// since is as for a position, and serves for the logs that have none.
	since      int64
	hasStarted bool // the files that were there at the start have all been identified

	watcher
	// hasNews says that the runtime must get control back, to start a reader or to hear that one has returned.
	hasNews bool
	// waitEnded is closed when the source stops waiting for its input, and is nil unless it is waiting.
	waitEnded chan struct{}

	// failures says why each log that has a file which cannot be read is put off until retryAt.
	failures map[string]error
	retryAt  time.Time
	backoff  backoff.Backoff
}

// typedSource is the flow.Log of an Input.
type typedSource[T any] struct {
	*source
	value func(Line) T
}

func sourceOf[T any](in Input, value func(Line) T) func(flow.Site) flow.Log[T, position] {
	in.Poll, in.MaxLine = cmp.Or(in.Poll, 250*time.Millisecond), cmp.Or(in.MaxLine, 64<<20)
	in.Glob = filepath.Clean(in.Glob)
	return func(site flow.Site) flow.Log[T, position] {
		return typedSource[T]{value: value, source: &source{
			Input: in, site: site, generations: map[string]*generation{}, logs: map[string][]*generation{},
			byPath: map[string]*generation{}, byInode: map[uint64]*generation{}, lost: map[*generation]bool{}, queued: map[*generation]bool{},
			dirty: map[string]bool{}, copies: map[string][]fs.FileInfo{}, failures: map[string]error{},
			watcher: watcher{active: map[*generation]bool{}},
		}}
	}
}

// Partitions costs its caller a copy of all the positions. So where there are many, one call makes several polls, unless there is news.
func (s *source) Partitions(ctx context.Context, positions map[string]position) (flow.Listing, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = positions
	var err error
	if s.survey == nil {
		err = s.start(ctx)
	} else {
		err = s.look()
		for looks := 1; err == nil && !s.hasNews && len(s.queued) == 0 && looks < len(positions)/perLook; looks++ {
			if err = s.pause(ctx, s.Poll); err == nil {
				err = s.look()
			}
		}
	}
	if err != nil {
		return flow.Listing{}, err
	}
	return s.listing(), nil
}

// pause lets go of the mutex for a while.
func (s *source) pause(ctx context.Context, d time.Duration) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	wake.Sleep(ctx, d)
	return ctx.Err()
}

func (s *source) listing() (listing flow.Listing) {
	s.hasNews = false
	for g := range s.queued {
		listing.Partitions = append(listing.Partitions, g.name)
	}
	if s.waitEnded != nil {
		listing.Partitions = append(listing.Partitions, s.waitingName())
	}
	slices.Sort(listing.Partitions)
	for name := range s.stored {
		if s.generations[name] == nil {
			listing.Gone = append(listing.Gone, name)
		}
	}
	if s.Follow {
		listing.Again = s.Poll
	}
	return listing
}

// start identifies the files that are there at first.
func (s *source) start(ctx context.Context) error {
	if s.Poll < 0 || s.MaxLine < 0 {
		return errors.New("its Input has a negative Poll or MaxLine")
	}
	if _, err := filepath.Glob(s.Glob); err != nil {
		return fmt.Errorf("the pattern %q: %w", s.Glob, err)
	}
	s.restore()
	for tries := 0; ; tries++ {
		s.resurvey()
		if !s.Follow && len(s.survey.matches) == 0 {
			return cmp.Or(s.survey.denied, s.survey.explainNoMatch(s.Glob))
		}
		if err := s.identify(); err != nil {
			return err
		}
		if s.hasStarted || tries == mostTries {
			break
		}
		if tries == 0 {
			continue // a file that has gone always takes two rounds
		}
		if err := s.pause(ctx, backoff.Pause(time.Millisecond, 200*time.Millisecond, tries)); err != nil {
			return err
		}
	}
	if !s.Follow {
		return s.obstacle()
	}
	s.showObstacle()
	return nil
}

// restore makes generations of the stored positions.
func (s *source) restore() {
	s.since = math.MaxInt64 // at the very first start, no rotation has been missed
	if len(s.stored) == 0 {
		return
	}
	s.since = 0
	logs := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		g := &generation{name: name, at: s.stored[name], recorded: s.stored[name], wake: make(chan struct{}, 1)}
		if g.at.Log == "" { // it was stored with nothing but its path
			g.at.Log = realPath(g.at.Path)
			if !g.at.Rotated {
				g.at.Followed = g.at.Path
			}
		}
		s.since = max(s.since, cmp.Or(g.at.Since, g.at.Modified+1))
		s.generations[name], logs[g.at.Log] = g, true
		s.order = append(s.order, g)
	}
	// Which log a name belongs to can depend on the other names, and those may have changed.
	now := takeSurvey(s.Input, logs)
	for _, g := range s.order {
		g.at.Log, _ = now.logOf(filepath.Dir(g.at.Log), filepath.Base(g.at.Log))
		s.logs[g.at.Log] = append(s.logs[g.at.Log], g)
		s.dirty[g.at.Log] = true
	}
}

// identify runs a round for the logs that need one, on a survey that has just been taken.
func (s *source) identify() error {
	if len(s.dirty) > 0 {
		for g := range s.lost { // any new file may be one of these
			s.dirty[g.at.Log] = true
		}
		r, err := newRound(s, s.survey, s.dirty)
		if err != nil {
			return err
		}
		r.identify()
		r.validate(takeSurvey(s.Input, s.logs))
		if err := r.settle(); err != nil {
			return err
		}
		s.noteOutcome(r)
	}
	if !s.hasStarted && len(s.dirty) == 0 {
		s.hasStarted, s.since = true, min(s.since, time.Now().UnixNano())
	}
	return nil
}

func (s *source) noteOutcome(r *round) {
	for _, f := range r.ordered {
		switch {
		case f.err != nil:
			s.failures[f.log] = f.err
			delete(s.dirty, f.log)
			continue
		case f.isUnsettled:
			s.dirty[f.log] = true
			continue
		}
		delete(s.dirty, f.log)
		delete(s.failures, f.log)
		delete(s.copies, f.log)
		if f.hasAliases {
			s.copies[f.log] = nil
		}
		for _, c := range f.files {
			if c.isCopy {
				s.copies[f.log] = append(s.copies[f.log], c.info)
			}
		}
	}
	if excess := len(s.lost) - mostLost; excess > 0 {
		byAge := slices.SortedFunc(maps.Keys(s.lost), func(a, b *generation) int { return cmp.Compare(a.at.Modified, b.at.Modified) })
		for _, g := range byAge[:excess] {
			s.drop(g)
		}
	}
}

// wasCopy spares comparing a compressed file again and again with the current file that it is a snapshot of.
func (s *source) wasCopy(c, original *candidate) bool {
	return c.start.isGzip && original.role == current && original.owner != nil &&
		slices.ContainsFunc(s.copies[c.family.log], func(info fs.FileInfo) bool { return os.SameFile(info, c.info) && isSameState(info, c.info) })
}

// Read reads a generation, or stands for the files that the source is waiting for.
func (s typedSource[T]) Read(ctx context.Context, p *flow.Partition[T, position]) error {
	s.mu.Lock()
	g, waitEnded := s.generations[p.Name()], s.waitEnded
	if g != nil {
		g.partition = p
		delete(s.queued, g)
	}
	bufferSize := min(max(16<<20/max(len(s.generations), 1), headSize), 64<<10)
	s.mu.Unlock()
	if g != nil {
		r := &reader[T]{source: s.source, generation: g, partition: p, value: s.value, bufferSize: bufferSize}
		return r.run(ctx)
	}
	if p.Name() == s.waitingName() && waitEnded != nil && !wake.Await(ctx, waitEnded) {
		return ctx.Err()
	}
	p.Finish()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasNews = true
	return nil
}

func (s *source) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.generations {
		g.release()
		s.showTrouble(g, nil)
	}
	s.site.Trouble(waitingSubject, nil)
	s.notifier.close()
	return nil
}
