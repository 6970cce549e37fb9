package inspect

import (
	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/graph"
)

// Package runtime sets these. A job is a *runtime.Job.
var (
	// Outcome returns what a job's messages have come to so far, with the
	// histogram of their delays. It is false once the job has ended.
	Outcome func(job any) (graph.Outcome, bool)
	// Failure returns why a job failed: nil while it runs, and if it was drained or cancelled.
	Failure func(job any) error
	// AmendBurstControl returns a runtime.Option that changes part of what earlier options have set.
	AmendBurstControl func(amend func(*burst.Config)) any
)
