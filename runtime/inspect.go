package runtime

import (
	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
)

func init() {
	inspect.Outcome = func(job any) (graph.Outcome, bool) { return job.(*Job).outcome() }
	inspect.Failure = func(job any) error { return job.(*Job).failed() }
	inspect.AmendBurstControl = func(amend func(*burst.Config)) any {
		return Option{func(c *config) error {
			amend(&burstControlOf(c).settings)
			return nil
		}}
	}
}

func (j *Job) outcome() (sum graph.Outcome, running bool) {
	run := j.running.Load()
	if run == nil {
		return sum, false
	}
	for _, stage := range (*run).Stats(true).Stages {
		sum.Add(stage.Outcome)
	}
	return sum, true
}

func (j *Job) failed() error {
	if !j.ended() {
		return nil
	}
	return j.failure
}
