package checkpoint

import (
	"errors"
	"fmt"
	"syscall"
)

const (
	// peakSize is how many times the state a store can come to, since old records stay until new ones are current.
	peakSize = 3
	// spareRoom is for manifests, and for the blocks that small files take up.
	spareRoom = 1 << 20
)

// checkRoom returns an error if the store could outgrow its disk with the state that it has now.
func (s *Store) checkRoom() error {
	free, known := s.folder.free()
	if !known {
		return nil
	}
	var live, segments int64
	for _, stage := range s.Stages {
		for _, t := range stage.Tables {
			live += t.Bytes
		}
	}
	for _, f := range s.Segments {
		segments += f.Size
	}
	growth := max(peakSize*live-segments, live) + spareRoom
	if free >= growth {
		return nil
	}
	return fmt.Errorf("%s has %.1f MB free, and checkpoints of %.1f MB of state can take %.1f MB more; give it a larger disk",
		s.folder.path(""), float64(free)/1e6, float64(live)/1e6, float64(growth)/1e6)
}

var errFull = fmt.Errorf("a store needs room for %d times the state, and for the output that waits for sinks", peakSize)

// explainFull adds the way out to the error of a disk that is full.
func explainFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) && !errors.Is(err, errFull) {
		return fmt.Errorf("%w; %w", err, errFull)
	}
	return err
}
