package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
)

// stopGrace is how long a cancelled job waits for the last figures of other nodes.
const stopGrace = 2 * time.Second

// Status is what each node tells all others, whenever it changes.
type Status struct {
	Flows   map[string]string // the fingerprint of each registered flow
	Leaving bool
	Workers int
	Load    float64 // the busy fraction of its CPU workers
	Busiest float64 // that of the server which has most
	// Owns has its term for each flow that it has been elected to own.
	Owns map[string]int64
	// LeftOut has, for each flow that it owns, why it gives some nodes no work, by their names.
	LeftOut map[string]map[string]string
}

// Node is one incarnation of a node.
type Node struct {
	ID   uuid.UUID
	Name string
	Status
	Silence time.Duration // of the owner's link with it
}

// World is what an owner knows at one moment.
type World struct {
	Now, FailAfter time.Duration
	Self           Node
	Live           []Node // by name, with Self among them
	Jobs           []*Job // all that Self owns
}

func (w *World) node(id uuid.UUID) Node {
	if i := slices.IndexFunc(w.Live, func(n Node) bool { return n.ID == id }); i >= 0 {
		return w.Live[i]
	}
	return Node{}
}

// An Assignment is the owner's word on where each part of a job is.
type Assignment struct {
	Job         uint64
	ID          string // the job's, in reports
	Flow        string
	Fingerprint string
	Cut         plan.Cut
	Places      []Place
	Draining    bool
	TakesCalls  bool // though draining, it still answers other flows
	Over        bool // stop and free everything
	// Resume is nil unless the job is durable.
	Resume *Resume
}

// Place is where one part is.
type Place struct {
	Host uuid.UUID // zero while the part has none
	// Generation counts the times that the part has been given to a node.
	Generation uint32
	Suspend    bool
	// Gone says that the part will never take or send anything again.
	Gone bool
}

// Job is a flow that a node owns, and that may run on others.
type Job struct {
	Layout *plan.Layout
	// Err is why it ended early, and Failure the part of that which is not the caller's own cancelling.
	Err, Failure error
	Refused      bool // Err says that no node would take a part
	// Upset says why a run of a durable job has to end, and another begin.
	Upset string
	Assignment

	parts   []part
	changed bool // since the hosts were last told
	overAt  time.Duration
	effects Effects
}

// part is what the owner knows of one, beyond its place.
type part struct {
	confirmed   bool // its host has started it
	ran         bool // some host has, or may have
	sourcesLive bool // it is running for the first time
	finished    bool
	state       []byte
	savedAt     time.Duration
	refusals    map[uuid.UUID]refusal
	since       time.Duration // when it last lost its host, or found its host leaving
	leaving     bool
	warned      bool
	work        work
}

type refusal struct{ node, reason string }

// Effects is what the owner is to do.
type Effects struct {
	Starts   []Start
	Announce *Assignment // to every node that has had a part
	Vacated  []int       // parts whose runs are over
	Losses   []string    // for the job's report
	Notes    []Note
}

// Start gives a part to its node.
type Start struct {
	Assignment *Assignment
	Part       int
	State      []byte // nil to start afresh
	SavedAt    time.Duration
	Again      bool // the part has run before, so its sources are over
}

// Note is a line for the log.
type Note struct {
	Warning bool
	Text    string
	Attrs   []any
}

// TakeEffects returns what has come of the calls since the last.
func (j *Job) TakeEffects() (effects Effects) {
	effects, j.effects = j.effects, effects
	return effects
}

func (j *Job) note(warning bool, text string, attrs ...any) {
	j.effects.Notes = append(j.effects.Notes, Note{warning, text, append([]any{"flow", j.Flow}, attrs...)})
}

// New returns a job that has no part placed. The assignment names it.
func New(w *World, g *graph.Graph, name Assignment) *Job {
	j := &Job{Assignment: name}
	return j.cut(w, g, len(slices.DeleteFunc(slices.Clone(w.Live), func(n Node) bool { return !j.suits(w, n) })))
}

func (j *Job) cut(w *World, g *graph.Graph, width int) *Job {
	j.Cut = plan.NewCut(g, w.Self.Name, width)
	j.Layout = plan.NewLayout(g, j.Cut)
	j.Places, j.parts = make([]Place, len(j.Layout.Parts)), make([]part, len(j.Layout.Parts))
	for i := range j.parts {
		j.parts[i] = part{refusals: map[uuid.UUID]refusal{}, since: w.Now}
	}
	for i, s := range g.Stages {
		if home := j.Layout.Parts[j.Layout.Homes[i][0]]; s.Parallel > 1 && home.Shards == 1 && (home.Spread || len(home.Nodes) > 1) && g.Durable == nil {
			j.note(false, "a stage's replicas share one node, to keep their order; if it is keyed or Unordered they can use several", "stage", s.Name)
		}
	}
	return j
}

func (j *Job) any(match func(part, uuid.UUID) bool) bool {
	for i, p := range j.parts {
		if match(p, j.Places[i].Host) {
			return true
		}
	}
	return false
}

// Starting reports whether a part has been given to a node that has yet to answer.
func (j *Job) Starting() bool {
	return j.any(func(p part, host uuid.UUID) bool { return host != uuid.Nil && !p.confirmed })
}

// Drain has the job's sources stop. With takesCalls, those that other flows call stay open until it is called without.
func (j *Job) Drain(takesCalls bool) {
	if !j.Draining || j.TakesCalls && !takesCalls {
		j.Draining, j.TakesCalls, j.changed = true, takesCalls, true
	}
}

// Stop ends the job on every node.
func (j *Job) Stop(now time.Duration, err error) {
	if !j.Over {
		j.Over, j.changed, j.overAt = true, true, now
		j.Err = cmp.Or(j.Err, err)
	}
}

// Fail is Stop for a cause that is not the caller's own cancelling.
func (j *Job) Fail(now time.Duration, err error) {
	j.noteFailure(err)
	j.Stop(now, err)
}

func (j *Job) noteFailure(err error) {
	if j.Err == nil {
		j.Err, j.Failure = err, err
	}
}

// Reconcile does whatever the job's state calls for, and reports whether it has ended.
func (j *Job) Reconcile(w *World) (ended bool) {
	switch {
	case j.Over:
	case j.Resume == nil:
		j.place(w)
	case !j.Resume.Begun && !j.Starting():
		j.Resume.Begun, j.changed = true, true
	}
	if !j.any(func(p part, _ uuid.UUID) bool { return !p.finished }) {
		j.Stop(w.Now, nil)
	}
	if j.changed {
		j.changed, j.effects.Announce = false, j.copyAssignment()
	}
	patient := w.Now-j.overAt < stopGrace
	ended = j.Over && !j.any(func(p part, host uuid.UUID) bool {
		return !p.finished && host != uuid.Nil && (patient || host == w.Self.ID)
	})
	if ended {
		j.parts = nil
	}
	return ended
}

func (j *Job) copyAssignment() *Assignment {
	a := j.Assignment
	if a.Places = slices.Clone(a.Places); a.Resume != nil {
		a.Resume = new(*a.Resume)
	}
	return &a
}

func (j *Job) assign(i int, host Node) {
	p := &j.parts[i]
	p.confirmed, p.leaving, p.warned = false, false, false
	j.Places[i], j.changed = Place{Host: host.ID, Generation: j.Places[i].Generation + 1}, true
	j.effects.Starts = append(j.effects.Starts, Start{j.copyAssignment(), i, p.state, p.savedAt, p.ran})
	if p.ran {
		j.note(false, "moving stages", "stages", j.Layout.Names(i), "to", host.Name)
	}
}

func (j *Job) vacate(i int, now time.Duration) {
	p, at := &j.parts[i], &j.Places[i]
	p.since, p.work = now, work{target: p.work.target}
	at.Host, at.Suspend, at.Gone = uuid.Nil, false, p.finished
	j.changed, j.effects.Vacated = true, append(j.effects.Vacated, i)
}
