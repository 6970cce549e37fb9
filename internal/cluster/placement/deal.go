package placement

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/graph"
)

// No part of a durable job moves. All are dealt at once, for one run, and any change is a new run from the last checkpoint.

// Resume is what the nodes of one run of a durable job need to know.
type Resume struct {
	Epoch, Checkpoint uint64
	// Shares lists the nodes that have parts. Each writes files under its number here, from 1.
	Shares []uuid.UUID
	Names  []string
	// Begun says that all of them have restored their state, and so that none refuses it.
	Begun bool
}

// Crew returns the nodes that a durable job would be dealt to now, by name: the owner, and those that have the same flow and are not barred.
func Crew(w *World, name Assignment, barred func(Node) bool) []Node {
	j := Job{Assignment: name}
	return slices.DeleteFunc(slices.Clone(w.Live), func(n Node) bool { return !j.suits(w, n) || n.ID != w.Self.ID && barred(n) })
}

// Deal returns a run of a durable job on a crew. It can begin only if every part has a host. The same crew gets the same places.
func Deal(w *World, g *graph.Graph, name Assignment, crew []Node) *Job {
	name.Resume = new(Resume)
	j := (&Job{Assignment: name}).cut(w, g, len(crew))
	next := slices.IndexFunc(crew, func(n Node) bool { return n.ID == w.Self.ID }) // the owner has sinks, and so is dealt to last
	for i, planned := range j.Layout.Parts {
		host := w.Self.ID
		if planned.Spread {
			next++
			host = crew[next%len(crew)].ID
		} else if !planned.Stays() {
			host = firstOf(planned.Nodes, crew)
		}
		if j.Places[i] = (Place{Host: host, Generation: 1}); host != uuid.Nil && !slices.Contains(j.Resume.Shares, host) {
			j.Resume.Shares, j.Resume.Names = append(j.Resume.Shares, host), append(j.Resume.Names, w.node(host).Name)
		}
	}
	return j
}

// Begin gives a run to its nodes, once its Resume has been filled in.
func (j *Job) Begin() {
	assignment := j.copyAssignment()
	for _, host := range j.Resume.Shares {
		first := slices.IndexFunc(j.Places, func(p Place) bool { return p.Host == host })
		j.effects.Starts = append(j.effects.Starts, Start{Assignment: assignment, Part: first})
	}
}

func firstOf(names []string, crew []Node) uuid.UUID {
	for _, name := range names {
		if i := slices.IndexFunc(crew, func(n Node) bool { return n.Name == name }); i >= 0 {
			return crew[i].ID
		}
	}
	return uuid.Nil
}

// Abort ends a run of a durable job, so that another may begin.
func (j *Job) Abort(now time.Duration, why string) {
	if !j.Over {
		j.Upset = why
		j.Stop(now, nil)
	}
}
