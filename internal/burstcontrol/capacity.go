package burstcontrol

import (
	"slices"
	"time"
)

// A server may get less done than its workers and service times promise: the
// machine is shared, or picking messages takes time of its own. That shows
// only in a slot in which it never ran out of work.
const (
	leastEfficiency    = 0.25
	efficiencyLearning = 0.3  // weight of such a slot
	efficiencyRecovery = 0.02 // towards 1, in any other
)

// A server that was busy for sparesShow times its workers' time has handed
// blocked functions' places to spare workers. Only its stages' replicas bound it.
const sparesShow = 1.1

// measureCapacity sets each server's capacity, and returns the new efficiencies.
func measureCapacity(servers map[string]*serverModel, efficiency map[string]float64, length time.Duration) map[string]float64 {
	updated := make(map[string]float64, len(servers))
	for name, s := range servers {
		e, known := efficiency[name]
		if !known {
			e = 1
		}
		if busy, saturated := s.busy(); busy.Seconds() > sparesShow*s.workers*length.Seconds() {
			s.workers, e = max(s.workers, s.replicas()), 1
		} else if saturated {
			e += efficiencyLearning * (busy.Seconds()/length.Seconds()/s.workers - e)
		} else {
			e += efficiencyRecovery * (1 - e)
		}
		updated[name] = e
		s.capacity = s.workers * min(max(e, leastEfficiency), 1)
	}
	return updated
}

// busy returns the server's time at work, and whether all its workers had
// work to do throughout the slot.
func (s *serverModel) busy() (busy time.Duration, saturated bool) {
	wanted := 0.0
	for _, u := range s.uses {
		for i := range u.flow.stages {
			stage := &u.flow.stages[i]
			if stage.use != u {
				continue
			}
			busy += stage.Busy
			switch {
			case !stage.neverEmpty || u.flow.isBlocked(i):
			case stage.Replicas > 0:
				wanted += float64(min(stage.Replicas, stage.Waiting))
			default:
				wanted += float64(stage.Waiting)
			}
		}
	}
	return busy, wanted >= s.workers
}

// replicas returns how many functions the server's stages can run at once.
func (s *serverModel) replicas() (n float64) {
	for _, u := range s.uses {
		for _, stage := range u.flow.stages {
			if stage.use == u {
				n += float64(stage.Replicas)
			}
		}
	}
	return n
}

// isBlocked reports whether a stage may have been waiting for room below it.
func (f *flowModel) isBlocked(i int) bool {
	return slices.ContainsFunc(f.stages[i+1:], func(s stageModel) bool { return s.neverEmpty && slices.Contains(s.Inputs, i) })
}
