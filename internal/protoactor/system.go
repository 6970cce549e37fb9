// Package protoactor is what actord adds to Proto.Actor: an actor system that is
// quiet and small, and a mailbox whose actor can run on a worker's goroutine.
package protoactor

import (
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
)

// NewSystem returns an actor system that logs nothing.
func NewSystem(options ...actor.ConfigOption) *actor.ActorSystem {
	system := actor.NewActorSystem(append(options, actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))...)
	// The registry starts as 1,024 buckets of 32 maps, which every garbage collection
	// would walk. With more than one, a bucket's index can be negative where int has 32 bits.
	registry := system.ProcessRegistry.LocalPIDs
	registry.LocalPIDs = slices.Clone(registry.LocalPIDs[:1])
	return system
}
