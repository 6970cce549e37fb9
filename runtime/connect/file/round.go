package file

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
)

// A directory cannot be read at one instant, and rotation takes several steps. So a round only draws
// conclusions. They are acted on, in settle.go, for each log whose files are afterwards still as they were listed.

// round identifies the files of the logs in which something has changed.
type round struct {
	source   *source
	survey   *survey
	families map[string]*family
	ordered  []*family
	byInode  map[uint64][]*candidate
	found    map[*generation]finding
	searched map[string]bool // the directories whose other files are in byInode
}

// family is one log during a round.
type family struct {
	log         string
	files       []*candidate
	generations []*generation
	// isUnsettled says that the round's conclusions cannot be trusted, and err why, unless that will pass by itself.
	isUnsettled bool
	err         error
	hasAliases  bool // a name was left out, since it is a second one for a file
}

// finding is where a generation is.
type finding struct {
	file    *candidate
	isMoved bool  // to another inode
	length  int64 // of the text there, if it has moved; counted only up to what had been seen of it
}

func newRound(s *source, now *survey, logs map[string]bool) (*round, error) {
	r := &round{
		source: s, survey: now, families: map[string]*family{}, byInode: map[uint64][]*candidate{},
		found: map[*generation]finding{}, searched: map[string]bool{},
	}
	for _, log := range slices.Sorted(maps.Keys(logs)) {
		if err := r.include(log); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// include adds a log's files, and any other log that one of them was last seen in.
func (r *round) include(log string) error {
	if r.families[log] != nil {
		return nil
	}
	f := &family{log: log, generations: slices.Clone(r.source.logs[log])}
	r.families[log] = f
	r.ordered = append(r.ordered, f)
	for _, e := range r.survey.logs[log] {
		info, err := os.Stat(e.actual)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			f.isUnsettled = f.isUnsettled || !isLink(e.actual)
		case err != nil:
			f.isUnsettled, f.err = true, err
		case info.Mode().IsRegular():
			r.add(f, &candidate{entry: e, info: info})
		case e.matched:
			return notRegular(e.path)
		}
	}
	for _, c := range f.files {
		if g := r.source.byInode[inode(c.info)]; g != nil && os.SameFile(g.info, c.info) {
			if err := r.include(g.at.Log); err != nil {
				return err
			}
		}
	}
	return nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// add passes over a second name for a file, unless only that one matches the pattern.
func (r *round) add(f *family, c *candidate) {
	c.family = f
	same := r.byInode[inode(c.info)]
	if i := slices.IndexFunc(same, func(other *candidate) bool { return os.SameFile(other.info, c.info) }); i >= 0 {
		other := same[i]
		if other.matched || !c.matched {
			f.hasAliases = true
			return
		}
		other.family.hasAliases = true
		other.family.files = slices.DeleteFunc(other.family.files, func(file *candidate) bool { return file == other })
		same = slices.Delete(same, i, i+1)
	}
	r.byInode[inode(c.info)] = append(same, c)
	f.files = append(f.files, c)
}

// validate marks the logs that have changed during the round, or whose conclusions must wait.
func (r *round) validate(after *survey) {
	for _, f := range r.ordered {
		isAsListed := slices.Equal(r.survey.logs[f.log], after.logs[f.log]) &&
			!slices.ContainsFunc(f.files, func(c *candidate) bool { return !c.isAsListed(len(f.files) > 1) })
		if !isAsListed {
			f.isUnsettled = true
			continue
		}
		hasLost := false
		for _, g := range f.generations {
			if r.found[g].file == nil {
				// It may have been renamed into another log as the survey was taken, which the next one will show.
				g.misses++
				hasLost = true
				f.isUnsettled = f.isUnsettled || g.misses == 1 && !g.isDrained
			}
		}
		for _, c := range f.files {
			if c.err != nil && (hasLost || c.isNew || c.owner != nil) {
				f.isUnsettled, f.err = true, c.err
			}
		}
	}
	// A generation that has gone from one log to another settles with both.
	for again := true; again; {
		again = false
		for g, found := range r.found {
			if from, to := r.families[g.at.Log], found.file.family; from.isUnsettled != to.isUnsettled {
				from.isUnsettled, to.isUnsettled, again = true, true, true
			}
		}
	}
}
