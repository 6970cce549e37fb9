package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// A flow keeps its slowest messages of each period, so that when an old one is
// forgotten the runners-up are still there.
const (
	slowestKept   = 5
	slowestPeriod = 15 * time.Second
	slowestMemory = 2 * time.Minute
)

// slowest keeps the waterfalls that [Observer.Slowest] returns.
type slowest struct {
	mu      sync.Mutex
	periods map[int64]map[string][]Waterfall // by period and flow, slowest first
}

// offer considers a message that ended at the hop h.
func (s *slowest) offer(h *hop) {
	now := h.end()
	if !s.wants(h.flow, h.age(now), now) {
		return
	}
	w := h.waterfall() // calls users' code, so without the lock
	s.mu.Lock()
	defer s.mu.Unlock()
	flows := s.period(now)
	kept := append(flows[w.Flow], w)
	slices.SortStableFunc(kept, slowerFirst)
	flows[w.Flow] = kept[:min(len(kept), slowestKept)]
}

func (s *slowest) wants(flow string, delay, now time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.period(now)[flow]
	return len(kept) < slowestKept || delay > kept[slowestKept-1].Delay
}

func (s *slowest) period(now time.Duration) map[string][]Waterfall {
	period := int64(now / slowestPeriod)
	if s.periods == nil {
		s.periods = map[int64]map[string][]Waterfall{}
	}
	if s.periods[period] == nil {
		s.forget(now)
		s.periods[period] = map[string][]Waterfall{}
	}
	return s.periods[period]
}

func (s *slowest) forget(now time.Duration) {
	maps.DeleteFunc(s.periods, func(period int64, _ map[string][]Waterfall) bool {
		return now-time.Duration(period+1)*slowestPeriod >= slowestMemory
	})
}

func slowerFirst(a, b Waterfall) int {
	return cmp.Or(cmp.Compare(b.Delay, a.Delay), cmp.Compare(a.Flow, b.Flow), a.Born.Compare(b.Born))
}

// Slowest returns the slowest recent messages of each flow, slowest first. Their
// steps are shared, and must not be changed.
func (o *Observer) Slowest(now time.Duration) (all []Waterfall) {
	s := &o.slowest
	s.mu.Lock()
	s.forget(now)
	for _, flows := range s.periods {
		for _, kept := range flows {
			all = append(all, kept...)
		}
	}
	s.mu.Unlock()
	slices.SortFunc(all, slowerFirst)
	ranks := map[string]int{}
	slowest := all[:0]
	for _, w := range all {
		if ranks[w.Flow]++; ranks[w.Flow] <= slowestKept {
			slowest = append(slowest, w)
		}
	}
	return slowest
}
