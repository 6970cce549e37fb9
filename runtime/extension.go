package runtime

import (
	"context"

	"github.com/actord/actord/actors"
)

// extension is a part of a node that only some options ask for. Extensions
// start in the order of their names, and stop in the reverse.
type extension interface {
	// configure is called before the engine starts.
	configure(*actors.Config) error
	// start is called before any job is deployed. If it fails, stop is not called.
	start(context.Context, *Node) error
	// report adds the extension's part to a report.
	report(*Report)
	// stop is called once the node's jobs have ended, before the engine stops.
	stop(context.Context) error
}
