package file

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/actord/actord/runtime/flow"
)

const (
	// perLook is how many quiet files are looked at in one poll. A source with more names than that takes them in turn.
	perLook = 256
	// surveyEvery is how many polls pass before directories are listed though they seem unchanged, since their times can be coarse.
	surveyEvery = 8
	// activeFor is how long after a change a file is looked at in every poll, and how long a line may lack its end before that is shown.
	activeFor = 10 * time.Second

	waitingSubject = "waiting for its input"
)

// watcher decides which files to look at. What an idle source costs does not depend on how many it has.
// The system's notifications make it prompt, but nothing rests on them, since a network's file system sends none.
type watcher struct {
	survey   *survey
	order    []*generation // all, in the order of their turns, with some that have been dropped
	turn     int
	active   map[*generation]bool
	notifier notifier
	// untilSurvey counts down the polls.
	untilSurvey int
}

// look is one poll.
func (s *source) look() error {
	now := time.Now()
	paths, mustSurvey := s.notifier.changes()
	for _, path := range paths {
		if g := s.byPath[path]; g != nil {
			s.active[g] = true
		}
	}
	for _, g := range s.order[min(s.turn, len(s.order)):min(s.turn+perLook, len(s.order))] {
		if !s.active[g] {
			s.check(g, now)
		}
	}
	for g := range s.active {
		s.check(g, now)
		if now.Sub(g.changedAt) >= activeFor {
			delete(s.active, g)
		}
	}
	s.turn += perLook
	if s.turn >= len(s.order) {
		s.turn = 0
		s.order = slices.DeleteFunc(s.order, func(g *generation) bool { return g.isDropped })
	}
	s.retryFailures(now)
	s.untilSurvey--
	if !mustSurvey && s.untilSurvey > 0 && len(s.dirty) == 0 && !s.hasDirChanged() {
		return nil
	}
	s.resurvey()
	if err := s.identify(); err != nil {
		return err
	}
	s.showObstacle()
	return nil
}

func (s *source) retryFailures(now time.Time) {
	if len(s.failures) == 0 {
		s.backoff.Reset()
	} else if !now.Before(s.retryAt) {
		s.retryAt = now.Add(s.backoff.Next())
		for log := range s.failures {
			s.dirty[log] = true
		}
	}
}

// hasDirChanged notices new files where there are no notifications. With many directories that is left to the regular survey.
func (s *source) hasDirChanged() bool {
	if len(s.survey.dirs) > perLook {
		return false
	}
	for path, dir := range s.survey.dirs {
		info, err := os.Stat(path)
		if (err == nil) != (dir.info != nil) || err == nil && !isSameState(info, dir.info) {
			return true
		}
	}
	return false
}

// resurvey marks the logs whose names have changed.
func (s *source) resurvey() {
	before := s.survey
	s.survey = takeSurvey(s.Input, s.logs)
	if before == nil {
		before = new(survey)
	}
	for log, entries := range s.survey.logs {
		if !slices.Equal(entries, before.logs[log]) {
			s.dirty[log] = true
		}
	}
	for log := range before.logs {
		if s.survey.logs[log] == nil {
			s.dirty[log] = true
		}
	}
	for log := range s.copies { // a copy stops being one when it, or its original, changes
		s.dirty[log] = true
	}
	s.untilSurvey = max(s.survey.size()/perLook, surveyEvery)
	if s.Follow && s.survey.size() > perLook {
		s.notifier.watch(s.survey.dirs)
	}
}

// check looks at one generation's file, and says how far behind its partition is.
func (s *source) check(g *generation, now time.Time) {
	if g.info == nil {
		return
	}
	info, err := g.stat()
	if err != nil || !os.SameFile(info, g.info) || g.isStray && !g.isDeleted && isDeleted(info) {
		s.dirty[g.at.Log] = true
		if g.partition != nil && !g.isBusy {
			g.partition.LagUnknown()
		}
		return
	}
	hasChanged := !isSameState(info, g.info)
	if hasChanged {
		// A file's first bytes let the generation before it end.
		if info.Size() < g.info.Size() || g.info.Size() == 0 || g.at.Ignored {
			s.dirty[g.at.Log] = true
		}
		g.changedAt, s.active[g] = now, true
	}
	g.info = info
	switch {
	case !g.isRead() || g.isStale:
	case g.isBusy || g.isDue:
		if hasChanged {
			s.rouse(g)
		}
	case !g.at.isUnchanged(info):
		s.rouse(g)
	default:
		if g.partition != nil && !s.dirty[g.at.Log] {
			g.partition.Confirm(now)
		}
		if g.at.Unread > 0 && g.trouble == "" && now.Sub(g.changedAt) >= activeFor {
			s.showTrouble(g, unended(&g.at))
		}
	}
}

func unended(p *position) error {
	return fmt.Errorf(`line %d has no "\n" yet, and is not read until it has`, p.Lines+1)
}

// showTrouble shows what keeps a generation from being read, or ends that if err is nil.
func (s *source) showTrouble(g *generation, err error) {
	if g.trouble != "" {
		s.site.Trouble(g.trouble, nil)
		g.trouble = ""
	}
	if err != nil {
		g.trouble = "reading " + g.at.Path
		s.site.Trouble(g.trouble, err)
	}
}

// logOnce logs something that has happened, and is not being waited for.
func logOnce(site flow.Site, what string, err error) {
	site.Trouble(what, err)
	site.Trouble(what, nil)
}

// obstacle returns why the source cannot say that it knows of all its input.
func (s *source) obstacle() error {
	switch {
	case len(s.failures) > 0:
		return s.failures[slices.Min(slices.Collect(maps.Keys(s.failures)))]
	case s.survey.denied != nil && !s.AllowLoss:
		return fmt.Errorf("%w; let it be read, narrow the pattern, or set AllowLoss in file.Input", s.survey.denied)
	case !s.hasStarted:
		return errors.New("its files keep being renamed or replaced")
	case len(s.survey.matches) > 0 || slices.ContainsFunc(s.order, func(g *generation) bool { return g.isRead() && !g.isEnding }):
		return nil
	}
	for g := range s.lost {
		if g.isAway && matchesPath(s.Glob, g.at.Path) {
			return fmt.Errorf("%w, and the directory of %s may not be mounted", s.survey.explainNoMatch(s.Glob), g.at.Path)
		}
	}
	if s.survey.missing != nil || !hasWildcard(s.Glob) {
		return s.survey.explainNoMatch(s.Glob)
	}
	return nil // the directory is there, and is empty
}

// showObstacle also keeps a partition behind for as long as there is one, so that no window closes and no table loads without the input.
func (s *source) showObstacle() {
	err := s.obstacle()
	s.site.Trouble(waitingSubject, err)
	switch {
	case err != nil && s.waitEnded == nil:
		s.waitEnded, s.hasNews = make(chan struct{}), true
	case err == nil && s.waitEnded != nil:
		close(s.waitEnded)
		s.waitEnded = nil
	}
}

// waitingName is that of the partition which stands for the files that the source is waiting for.
func (s *source) waitingName() string { return s.Glob + " (waiting)" }
