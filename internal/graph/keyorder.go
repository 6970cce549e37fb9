package graph

// KeyOrder is a stage's part in keeping the results of each key in the order in which they were made.
// A plain queue does that by itself. Where classes overtake each other, or a sink's calls overlap, the
// results carry the hashes of their keys, so that only those of different keys change places.
type KeyOrder struct {
	// InKeyOrder says that it gets the results of a keyed stage, and that neither it nor any stage between is Unordered.
	InKeyOrder bool
	// KeysWanted says that a stage below needs the keys of this one's output.
	KeysWanted bool
	// Revises says that a result of a stage which keeps time may replace the one before it, as that of any other keyed stage may.
	Revises bool

	getsRevisions bool
}

// MarksKeys reports whether the stage's results must carry their keys.
func (s *Stage) MarksKeys() bool { return s.Key != nil && s.KeysWanted }

// SortsByKey reports whether the stage's queue must look at those keys.
func (s *Stage) SortsByKey() bool { return s.InKeyOrder && s.ByClass() || s.OneCallPerKey() }

// OneCallPerKey reports whether the stage is a sink whose calls may overlap, and must not for one key:
// an older total could be written after a newer one.
func (s *Stage) OneCallPerKey() bool {
	overlaps := s.Parallel > 1 || s.Parallel == 0 && s.Server != CPU
	return s.Kind == Sink && s.getsRevisions && overlaps
}

// followKeys is told of each stage that this one reads. Both have their settings by then.
func (s *Stage) followKeys(from *Stage) {
	if s.Unordered || from.Key == nil && !from.InKeyOrder {
		return
	}
	s.InKeyOrder = true
	revised := from.getsRevisions
	if from.Key != nil {
		revised = from.Revises || !from.KeepsTime
	}
	s.getsRevisions = s.getsRevisions || revised
	if s.Labelled || revised && s.OneCallPerKey() {
		from.wantKeys()
	}
}

// wantKeys asks for them of the stage, and of those above it up to the nearest that are keyed.
func (s *Stage) wantKeys() {
	if s.KeysWanted {
		return
	}
	s.KeysWanted = true
	if s.Key != nil || !s.InKeyOrder {
		return
	}
	for _, edge := range s.Inputs {
		edge.From.wantKeys()
	}
}
