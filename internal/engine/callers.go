package engine

import (
	"context"
	"path"
	"runtime"
	"slices"
)

// Who is calling matters in two rare cases: a done function must not wait for
// done functions, and a service that is closing still answers other flows. Not
// every such caller has a context that would tell, so these read the call stack.
const (
	doneCaller     = "engine.(*acks).call"
	workerCaller   = "engine.(*worker).run"
	producerCaller = "engine.(*Source).produce"
)

// calledFrom reports whether one of the functions is on this goroutine's stack.
func calledFrom(functions ...string) bool {
	stack := make([]uintptr, 64)
	for runtime.Callers(0, stack) == len(stack) {
		stack = make([]uintptr, 4*len(stack))
	}
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack)])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); slices.Contains(functions, path.Base(frame.Function)) {
			return true
		}
	}
	return false
}

// TakesCall reports whether a called source is open to whoever passes ctx. While
// its job winds down it is so only to flows, which may need it in order to drain.
func (s *Source) TakesCall(ctx context.Context) bool {
	t, inStage := ctx.Value(trainKey{}).(*Train)
	if inStage && !t.pool.job.callsOut.Load() {
		t.pool.job.callsOut.Store(true)
	}
	job := s.stage.job
	return job.windDownCtx.Err() == nil || job.drainCtx.Err() == nil && (inStage || calledFrom(workerCaller, doneCaller, producerCaller))
}
