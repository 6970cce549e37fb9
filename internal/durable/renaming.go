package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/wake"
)

// A renamed flow has no state, and where markers are stored by name its sinks find none either. It would start from
// the beginning, and write all its output again. So a sink that has never committed looks for the flow that it may have
// been: one in the same place, which nobody has deployed, which resembles it, and whose marker its destination has.

// deployedWithin is how long a program has to deploy such a flow, and so to show that both are wanted.
const deployedWithin = 3 * time.Second

// checkNotRenamed is for a sink that has never committed, and whose destination has no marker under its names.
func (s *Sink) checkNotRenamed(ctx context.Context) error {
	if s.holds(func() bool { return s.stored.Destination == s.name }) { // it has been checked before
		return nil
	}
	share := s.stage.share
	for _, former := range share.removedSinks {
		marker, err := s.markerUnder(ctx, former)
		if err != nil {
			return err
		}
		if marker.Checkpoint > s.reader.Number {
			return fmt.Errorf("%w: under the name %q, %s", ErrRefused, former.Stage, aheadOfState(marker))
		}
	}
	former, err := s.findPredecessor(ctx)
	if former != nil && wake.Sleep(ctx, deployedWithin) {
		former, err = s.findPredecessor(ctx)
	}
	if err != nil {
		return err
	}
	if former == nil {
		s.change(func() { s.stored.Destination = s.name })
		return nil
	}
	return fmt.Errorf("%w: it has the output of flow %q, which is like this one, has its state in the same place, and is not deployed. "+
		"If this is that flow renamed, give flow.Durable flow.StoredAs(%[2]q), or all its output would be repeated. "+
		"If it is another, deploy that one too, or give this sink flow.NewDestination", ErrRefused, former.Flow)
}

func (s *Sink) findPredecessor(ctx context.Context) (*graph.FormerSink, error) {
	list := s.stage.share.flow.Durable.Predecessors
	if list == nil {
		return nil, nil //nolint:nilnil // there is none
	}
	candidates, err := list(ctx, s.running.Stage.Stage)
	if err != nil {
		return nil, err
	}
	for _, former := range candidates {
		marker, err := s.markerUnder(ctx, former)
		if err != nil {
			return nil, err
		}
		if marker != (Marker{}) {
			return &former, nil
		}
	}
	return nil, nil //nolint:nilnil // there is none
}

// markerUnder returns the marker that a former sink has left at this sink's destination, or the zero Marker.
func (s *Sink) markerUnder(ctx context.Context, former graph.FormerSink) (_ Marker, err error) {
	defer message.Recover(&err)
	probe := s.typed.probe(former.Flow, former.Stage)
	defer s.close(probe)
	if former.Destination != "" && former.Destination != nameOf(probe) {
		return Marker{}, nil
	}
	marker, err := probe.Marker(ctx)
	if errors.Is(err, ErrRefused) || err == nil && marker.Lineage != former.Lineage { // what this job may not read, it has not written
		return Marker{}, nil
	}
	return marker, err
}

// formerSink reports false unless a stored stage is a sink that has had output.
func formerSink(m *checkpoint.Manifest, stored checkpoint.Stage) (graph.FormerSink, bool) {
	if stored.Committed == nil || stored.Committed.Number == 0 && !slices.ContainsFunc(m.Outputs, stored.Awaits) {
		return graph.FormerSink{}, false
	}
	sink := stored.AsSink()
	return graph.FormerSink{Flow: m.Flow, Stage: sink.MarkedAs, Lineage: m.Lineage, Destination: sink.Destination}, true
}

// Predecessors returns the sinks that a sink of a flow resembles, in the flows of a place. It leaves out the
// flows that are deployed, whose stored names it is given.
func Predecessors(ctx context.Context, place checkpoint.Place, g *graph.Graph, sink *graph.Stage, deployed []string) ([]graph.FormerSink, error) {
	dirs, err := checkpoint.Dirs(ctx, place)
	if errors.Is(err, checkpoint.ErrAway) { // after any other error, such as having no right to list them, there is nothing to go by
		return nil, err
	}
	known := map[string]bool{checkpoint.Dir("", g.StoredName()): true}
	for _, name := range deployed {
		known[checkpoint.Dir("", name)] = true
	}
	var found []graph.FormerSink
	for _, dir := range dirs {
		if known[dir] {
			continue
		}
		m, err := checkpoint.Peek(ctx, place, dir)
		if errors.Is(err, checkpoint.ErrAway) {
			return nil, err
		}
		if err != nil || !resembles(m, g) {
			continue
		}
		for _, stored := range m.Stages {
			if former, ok := formerSink(m, stored); ok && takesAlike(stored, sink) {
				found = append(found, former)
			}
		}
	}
	return found, nil
}

// resembles reports whether a flow has a stage by the name of a stored one, or else as many stages that keep state.
func resembles(m *checkpoint.Manifest, g *graph.Graph) bool {
	stored := 0
	for _, s := range m.Stages {
		if g.Has(s.Name) {
			return true
		}
		if s.Committed != nil || !s.Dispensable && !strings.HasSuffix(s.Name, waitingSuffix) && len(s.Tables) > 0 {
			stored++
		}
	}
	keeping := 0
	for _, s := range g.Stages {
		if s.Kind == graph.Source || len(storedValues(s)) > 0 {
			keeping++
		}
	}
	return stored == keeping
}

// takesAlike reports whether a stored sink took values with the fields, or the type's name, of those that a sink takes.
func takesAlike(stored checkpoint.Stage, sink *graph.Stage) bool {
	now := codec.SchemaOf(sink.Code.Takes())
	return slices.ContainsFunc(stored.Tables, func(t checkpoint.Table) bool {
		return t.Value.Same(now) || now.Type != "" && t.Value.Type == now.Type
	})
}
