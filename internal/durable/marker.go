package durable

import (
	"context"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/checkpoint"
)

// This file decides what a destination's marker says about the state, and refuses a destination that is not the state's own.

// Marker is that of package flow, which says what it means.
type Marker struct {
	Lineage    string
	Checkpoint uint64
	Checksum   uint32
}

// markerOf includes the number of a part, since two parts of one checkpoint may have the same content.
func (s *Sink) markerOf(output checkpoint.File) Marker {
	return Marker{s.lineage, output.Number, output.Checksum ^ uint32(output.Part)}
}

// findMarker fences the destination, and returns its marker and how many batches of the queue that covers.
func (s *Sink) findMarker(ctx context.Context) (marker Marker, committed int, err error) {
	marker, err = s.destination.Marker(ctx)
	if err != nil {
		return marker, 0, err
	}
	// A job that has no right to the destination must not fence the one that has.
	// One that seems to have lost output may only be finishing a commit, which fencing waits for.
	known, _ := s.knownMarkers()
	switch {
	case marker == Marker{} && known == Marker{} && !s.expectsNewDestination():
		err = s.checkNotRenamed(ctx)
	case marker != Marker{} && (marker.Lineage != s.lineage || marker.Checkpoint > known.Checkpoint):
		_, err = s.committedBy(marker)
	}
	if err != nil {
		return marker, 0, err
	}
	if err := s.destination.Fence(ctx); err != nil {
		return marker, 0, err
	}

	marker, err = s.destination.Marker(ctx)
	if err == nil && marker == (Marker{}) {
		marker, err = s.explainMissingMarker(ctx)
	}
	if err != nil || marker == (Marker{}) {
		return marker, 0, err
	}
	committed, err = s.committedBy(marker)
	if err == nil {
		s.noteMarked()
	}
	return marker, committed, err
}

// knownMarkers returns that of the last commit that the state knows of, which is zero if there is none, and those of the queue.
func (s *Sink) knownMarkers() (committed Marker, pending []Marker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.queue {
		pending = append(pending, s.markerOf(b.output.File))
	}
	return s.committed, pending
}

// expectsNewDestination reports whether the user has announced a destination that has yet to be seen with a marker.
func (s *Sink) expectsNewDestination() bool {
	label := s.running.Destination
	return label != "" && s.holds(func() bool { return s.stored.Label != label })
}

// noteMarked follows any sign that the destination has a marker of this state. From then on it must keep one.
func (s *Sink) noteMarked() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored.Destination = s.name
	if label := s.running.Destination; label != "" {
		s.stored.Label = label
	}
}

// explainMissingMarker returns the zero Marker if the destination is new, or else the one that it has lost.
//
// A state that has committed never guesses, even if it has nothing pending: it may be an old copy, and then
// the marker was all that could show that.
func (s *Sink) explainMissingMarker(ctx context.Context) (Marker, error) {
	known, pending := s.knownMarkers()
	if known == (Marker{}) || s.expectsNewDestination() {
		return Marker{}, nil
	}
	marker, err := s.destination.RecoverMarker(ctx, known, pending)
	if err != nil || marker != (Marker{}) {
		return marker, err
	}
	return marker, fmt.Errorf("%w: it has no marker, though this state has committed to it up to checkpoint %d, so output could be repeated. "+
		"Put the marker back; or, if the destination is new or this is surely the newest state, give the sink flow.NewDestination with a label that it has not had",
		ErrRefused, known.Checkpoint)
}

// committedBy returns how many of the batches in the queue a marker covers. The marker is not zero.
func (s *Sink) committedBy(marker Marker) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := slices.IndexFunc(s.queue, func(b *batch) bool { return s.markerOf(b.output.File) == marker })
	var problem string
	switch {
	case last >= 0 || marker == s.committed:
		for _, b := range s.queue[:last+1] {
			b.blocks = nil // so that no barrier takes it in before it has left the queue
		}
		return last + 1, nil
	case marker.Lineage != s.lineage:
		problem = "it holds the output of other state, of lineage " + marker.Lineage + ". Start from that state " +
			"(if the flow was renamed, give flow.Durable flow.StoredAs with its old name)"
	case s.committed.Checkpoint <= marker.Checkpoint && marker.Checkpoint <= s.stored.Since:
		// This state made it before the sink had its present name, or in output that it has been told to forget.
		s.committed = marker
		return 0, nil
	case marker.Checkpoint < s.committed.Checkpoint:
		problem = fmt.Sprintf("it has output only up to checkpoint %d, and has lost that up to %d. Start from a copy of the state that is as old",
			marker.Checkpoint, s.committed.Checkpoint)
	case marker.Checkpoint == s.committed.Checkpoint:
		problem = fmt.Sprintf("its output of checkpoint %d is not all that this state has committed, or is another copy's. Start from the state that wrote it",
			marker.Checkpoint)
	default:
		problem = aheadOfState(marker)
	}
	return 0, fmt.Errorf("%w: %s. To write elsewhere, or here regardless once you have removed its marker, give the sink flow.NewDestination", ErrRefused, problem)
}

func aheadOfState(marker Marker) string {
	return fmt.Sprintf("it is ahead of this state, with output of a checkpoint %d that this state has not made. Start from the newest state", marker.Checkpoint)
}
