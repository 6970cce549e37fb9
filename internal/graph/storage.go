package graph

import (
	"context"
	"reflect"
)

// Storage is the settings of a stage that concern what it has stored.
type Storage struct {
	// FormerName is the name under which an older checkpoint may have its state.
	FormerName string
	// Destination is the label that NewDestination has given a committing sink.
	Destination string
	// MaxPending bounds the bytes that wait for a committing sink. It is 0 for the default.
	MaxPending int64
	// Position is the type of a log's positions.
	Position reflect.Type
	// Vacant reports whether a field of a struct that wraps users' values holds none, so that no migration is to convert it.
	// It is given a pointer to the struct, and is set wherever there are migrations.
	Vacant func(wrapper reflect.Value, field string) bool
}

// Identity is how a durable flow is told from others that keep their state in the same place.
type Identity struct {
	// StoredAs is the name under which its state and its markers are kept, if that is not its own.
	StoredAs string
	// Predecessors returns the sinks that a committing sink may be, under another flow's name. The node that deploys the flow sets it.
	Predecessors func(ctx context.Context, sink *Stage) ([]FormerSink, error)
}

// FormerSink is a committing sink that is in a checkpoint, and in no flow that is deployed.
type FormerSink struct {
	// Flow and Stage are the names under which its marker is stored.
	Flow, Stage string
	Lineage     string
	// Destination is what its committer called itself. It is empty in checkpoints that did not store that.
	Destination string
}
