package nats

import (
	"fmt"

	"github.com/actord/actord/runtime/flow"
)

const markerHeader = "Actord-Marker"

// stamp is the content of a marker's header. It says how far a commit had come with the message that bears it.
type stamp struct {
	after, marker flow.Marker
	// The message is of a value, from 1, which is one of so many, and is a part of that, from 1, of so many.
	value, values, part, parts int
}

func (s stamp) String() string {
	return fmt.Sprintf("%s %d:%x %d:%x %d/%d %d/%d",
		s.marker.Lineage, s.marker.Checkpoint, s.marker.Checksum, s.after.Checkpoint, s.after.Checksum, s.value, s.values, s.part, s.parts)
}

func parseStamp(text string) (s stamp, err error) {
	_, err = fmt.Sscanf(text, "%s %d:%x %d:%x %d/%d %d/%d",
		&s.marker.Lineage, &s.marker.Checkpoint, &s.marker.Checksum, &s.after.Checkpoint, &s.after.Checksum, &s.value, &s.values, &s.part, &s.parts)
	if s.after.Checkpoint > 0 {
		s.after.Lineage = s.marker.Lineage
	}
	return s, err
}

func (s stamp) endsCommit() bool { return s.value == s.values && s.part == s.parts }

// committed returns the marker of the last commit that is whole.
func (s stamp) committed() flow.Marker {
	if s.endsCommit() {
		return s.marker
	}
	return s.after
}
