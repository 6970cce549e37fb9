package file

import (
	"fmt"
	"io/fs"
	"slices"
	"time"
)

// This file keeps the source's indexes of its generations, and starts and ends their readers. The source's mutex is held throughout.

// add makes a new generation, which has no file yet.
func (s *source) add(at position) *generation {
	name := at.Path
	for n := 2; s.generations[name] != nil || s.stored[name].Path != ""; n++ {
		name = fmt.Sprintf("%s (%d)", at.Path, n)
	}
	g := &generation{name: name, at: at, wake: make(chan struct{}, 1)}
	s.generations[name] = g
	s.logs[at.Log] = append(s.logs[at.Log], g)
	s.order = append(s.order, g)
	return g
}

// setFile says which file a generation is in. With a nil info it is in none, and its reader ends.
func (s *source) setFile(g *generation, actual string, info fs.FileInfo) {
	if s.byPath[g.actual] == g {
		delete(s.byPath, g.actual)
	}
	if s.byInode[g.at.Inode] == g {
		delete(s.byInode, g.at.Inode)
	}
	if info == nil {
		g.release()
		g.info, g.isStray, g.isDrained, g.isDue = nil, false, false, true
		g.moves++
		g.nudge()
		return
	}
	if g.info == nil {
		g.loadAt, g.changedAt = info.Size(), time.Now()
		s.showTrouble(g, nil)
	}
	g.actual, g.info, g.at.Inode = actual, info, inode(info)
	if !g.isStray { // which keeps the name that it had last
		s.byPath[actual] = g
	}
	s.byInode[g.at.Inode] = g
	delete(s.lost, g)
}

func (s *source) setLog(g *generation, log string) {
	if g.at.Log != log {
		s.leaveLog(g)
		g.at.Log = log
		s.logs[log] = append(s.logs[log], g)
	}
}

func (s *source) leaveLog(g *generation) {
	others := slices.DeleteFunc(s.logs[g.at.Log], func(other *generation) bool { return other == g })
	s.logs[g.at.Log] = others
	if len(others) == 0 {
		delete(s.logs, g.at.Log)
	}
}

// drop forgets a generation.
func (s *source) drop(g *generation) {
	s.setFile(g, "", nil)
	s.leaveLog(g)
	s.showTrouble(g, nil)
	g.isDropped, s.hasNews = true, true
	delete(s.generations, g.name)
	delete(s.lost, g)
	delete(s.queued, g)
}

// rouse has a generation's reader make a pass, and has one started if there is none.
func (s *source) rouse(g *generation) {
	if !s.site.Reads(g.name) {
		return
	}
	g.isDue = true
	if g.isRead() {
		g.hold()
	}
	if g.partition == nil {
		s.queued[g] = true
		return
	}
	if g.info != nil && g.info.Size() > g.passed {
		g.partition.SetLag(g.info.Size() - g.passed)
	}
	g.nudge()
}

// retire follows the return of a generation's reader.
func (s *source) retire(g *generation) {
	g.partition, s.hasNews = nil, true
	switch {
	case !s.Follow || !g.isStray && g.at.Unread == 0:
		g.release()
	case g.isStray && !g.isDeleted && !slices.Contains(s.strays, g):
		s.strays = append(slices.DeleteFunc(s.strays, func(g *generation) bool { return !g.isStray }), g)
	}
	if len(s.strays) > mostStrays && s.strays[0].partition == nil {
		s.strays[0].release()
		s.dirty[s.strays[0].at.Log] = true
		s.strays = s.strays[1:]
	}
}
