package placement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/graph"
)

// Event is what has happened to a part.
type Event uint8

// The events.
const (
	Progressed Event = iota
	Started
	Refused  // the node cannot run the part
	Declined // the node is leaving
	Failed   // the job must stop
	Faltered // a source failed, and the job must drain
	Finished
	Suspended
	Stopped // because the job was over
)

// Report is a host's word on one run of a part.
type Report struct {
	Part       int
	Generation uint32
	Event      Event
	Error      string
	State      []byte

	Err error `cbor:"-"` // Error itself, if the host is the owner
}

// Runs reports whether a run of a part is its present one, on that host.
func (j *Job) Runs(host uuid.UUID, part int, generation uint32) bool {
	return part >= 0 && part < len(j.parts) && j.Places[part].Host == host && j.Places[part].Generation == generation
}

// Hear takes in a report on a part that the host runs. Any state in it was saved at savedAt.
func (j *Job) Hear(now time.Duration, host Node, r Report, savedAt time.Duration) {
	p, err := &j.parts[r.Part], r.Err
	if err == nil && r.Error != "" {
		err = fmt.Errorf("on node %q: %s", host.Name, r.Error)
	}
	if (r.Event == Suspended || r.Event == Finished) && p.sourcesLive && j.Places[r.Part].Suspend && !j.Draining {
		j.noteLosses(r.Part, func(s *graph.Stage) bool { return s.Kind == graph.Source }, "node %q left: source %q has ended", host.Name)
	}
	if j.Resume != nil && (r.Event == Refused || r.Event == Declined || r.Event == Stopped) {
		j.Abort(now, fmt.Sprintf("node %q cannot run it: %s", host.Name, cmp.Or(r.Error, "it is stopping")))
		p.finished = true
		return
	}
	switch r.Event {
	case Started:
		p.confirmed, p.sourcesLive, p.ran, p.state = true, !p.ran, true, nil
	case Refused:
		p.refusals[host.ID] = refusal{host.Name, r.Error}
		j.note(true, "a node refused a job", "peer", host.Name, "reason", r.Error)
		j.vacate(r.Part, now)
	case Declined:
		j.vacate(r.Part, now)
	case Failed:
		j.Fail(now, err)
	case Faltered:
		j.noteFailure(err)
		j.Drain(false)
	case Suspended:
		p.state, p.savedAt, p.sourcesLive = r.State, savedAt, false
		j.vacate(r.Part, now)
	case Finished, Stopped:
		p.finished = true
	}
}

// Forgive lets a node that has refused the job be asked again.
func (j *Job) Forgive(node uuid.UUID) {
	for _, p := range j.parts {
		delete(p.refusals, node)
	}
}

// Lose takes the job's parts off a node that has gone. If that was clean, all that it said has arrived.
// A job that is not durable fails if it has lost state or a source, unless its user has accepted that.
func (j *Job) Lose(now time.Duration, node Node, clean bool) {
	j.Forgive(node.ID)
	how := "died"
	if clean {
		how = "stopped without handing over"
	}
	for i := range j.parts {
		p := &j.parts[i]
		if j.Places[i].Host != node.ID {
			continue
		}
		if j.Resume != nil && !p.finished {
			j.Abort(now, fmt.Sprintf("node %q %s", node.Name, how))
		}
		// A node that said goodbye without starting a part never touched it.
		// One that died may have, and state can be continued from only once.
		if !p.finished && (p.confirmed || !clean) && !j.Over {
			j.note(true, "stages were not handed over, so their state is lost and messages may be repeated", "stages", j.Layout.Names(i), "peer", node.Name)
			lost := j.noteLosses(i, func(s *graph.Stage) bool { return s.Kind == graph.Source && (!p.ran || p.sourcesLive) },
				"node %q "+how+": source %q was lost", node.Name)
			lost = append(lost, j.noteLosses(i, func(s *graph.Stage) bool { return s.Code.Keeps() != nil },
				"node %q "+how+": the state that stage %q kept there was lost", node.Name)...)
			if k := slices.IndexFunc(lost, isNeeded); k >= 0 {
				j.Fail(now, fmt.Errorf("flow %q: node %q %s, and took with it what stage %q held, so its results would be wrong. "+
					"Make the flow durable, with shared checkpoints, or accept such a loss by giving its sources flow.AllowRestartLoss()",
					j.Flow, node.Name, how, lost[k].Name))
			}
			p.ran, p.state, p.sourcesLive, p.finished = true, nil, false, !j.Layout.Parts[i].Fed
		}
		j.vacate(i, now)
	}
}

// noteLosses adds a sentence, of a node and a stage, for each stage of a part that is lost, and returns those stages.
func (j *Job) noteLosses(part int, isLost func(*graph.Stage) bool, format, node string) (lost []*graph.Stage) {
	for _, i := range j.Layout.Parts[part].Stages {
		if s := j.Layout.Graph.Stages[i]; isLost(s) {
			j.effects.Losses = append(j.effects.Losses, fmt.Sprintf(format, node, s.Name))
			lost = append(lost, s)
		}
	}
	return lost
}

// isNeeded reports whether a stage is, or is fed by, a source whose user has not accepted a loss.
func isNeeded(stage *graph.Stage) bool {
	for above := range stage.AndAbove {
		// Below a log that resumes, what waits in a batch is unfinished, so its sender still has it.
		sentAgain := above.Resumes && above != stage && stage.Key == nil
		if above.Kind == graph.Source && !above.AllowRestartLoss && !sentAgain {
			return true
		}
	}
	return false
}
