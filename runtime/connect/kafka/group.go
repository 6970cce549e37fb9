package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/internal/wake"
)

const (
	// handOverWait is how long the messages of a partition that another member is to have are given to finish.
	handOverWait = 3 * time.Second
	// leaveWait is how long a member that is closing waits for its group to hear of it.
	leaveWait = 2 * time.Second
	// slowRebalance is longer than the 3 s for which a new group waits for more members by default.
	slowRebalance = 10 * time.Second
)

// assignment says whether a member knows which partitions it has. It is guarded by the source's lock.
type assignment struct {
	awaited map[string]bool // assigned, and still without a feed
	settled chan struct{}   // closed while it knows
}

func newAssignment() assignment {
	return assignment{awaited: map[string]bool{}, settled: make(chan struct{})}
}

func (a *assignment) settleIfComplete() {
	if len(a.awaited) == 0 && !wake.Happened(a.settled) {
		close(a.settled)
	}
}

func (a *assignment) unsettle() {
	if wake.Happened(a.settled) {
		a.settled = make(chan struct{})
	}
}

func (s *source) joining() string { return fmt.Sprintf("joining group %q", s.Group) }

// awaitAssignment returns once each partition that the group has given this member has a feed.
func (s *source) awaitAssignment(ctx context.Context) error {
	s.mu.Lock()
	settled := s.assignment.settled
	s.mu.Unlock()
	defer s.troubles.set(s.joining(), nil)
	return s.troubles.showIfSlow(s.joining(), slowRebalance, func() error {
		select {
		case <-settled:
			return nil
		case <-s.alive.Done():
			return context.Cause(s.alive)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (s *source) membership() []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(s.Group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) { s.expect(assigned) }),
		kgo.AdjustFetchOffsetsFn(s.startAssigned),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			feeds := s.revoke(revoked)
			s.handOver(feeds)
			s.drop(feeds)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { s.drop(s.revoke(lost)) }),
	}
}

// expect is called after each rebalance, with the partitions that it has added, if any.
func (s *source) expect(assigned map[string][]int32) {
	s.troubles.set(s.joining(), nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range assigned {
		for _, partition := range partitions {
			s.assignment.awaited[nameOf(topic, partition)] = true
		}
	}
	s.assignment.settleIfComplete()
}

// startAssigned replaces the offsets at which the client would start with ones that have been chosen and checked as any other source's are.
func (s *source) startAssigned(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	offsets := map[string]map[int32]kgo.Offset{}
	for topic, partitions := range assigned {
		if len(partitions) == 0 {
			continue
		}
		starts, err := s.addFeeds(ctx, topic, slices.Collect(maps.Keys(partitions)), nil)
		if err != nil {
			s.abandon(offsets)
			if ctx.Err() == nil { // or else the next rebalance has begun, after which the client calls again
				s.fail(err)
			}
			return nil, err
		}
		offsets[topic] = starts
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range offsets {
		for partition := range partitions {
			delete(s.assignment.awaited, nameOf(topic, partition))
		}
	}
	s.assignment.settleIfComplete()
	return offsets, nil
}

// abandon takes back feeds that the client will not fill. Their partitions are still assigned.
func (s *source) abandon(offsets map[string]map[int32]kgo.Offset) {
	partitions := map[string][]int32{}
	for topic, starts := range offsets {
		partitions[topic] = slices.Collect(maps.Keys(starts))
	}
	s.drop(s.revoke(partitions))
	if len(partitions) > 0 {
		s.expect(partitions)
	}
}

// revoke stops the readers of some partitions. Their feeds stay until drop, so that their offsets can still be committed.
func (s *source) revoke(partitions map[string][]int32) (revoked []*feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range partitions {
		for _, partition := range partitions {
			s.assignment.unsettle()
			delete(s.assignment.awaited, nameOf(topic, partition))
			if f := s.feeds[nameOf(topic, partition)]; f != nil {
				f.revoke()
				revoked = append(revoked, f)
			}
		}
	}
	return revoked
}

func (s *source) drop(feeds []*feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range feeds {
		delete(s.feeds, nameOf(f.topic, f.partition))
		f.resume()
	}
}

// handOver gives the messages of partitions that another member is to have a moment to finish, so that few are repeated.
func (s *source) handOver(feeds []*feed) {
	if len(feeds) == 0 || s.alive.Err() != nil { // Close has committed all that it could
		return
	}
	isUnfinished := func(f *feed) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return max(f.offsets.finished.Offset, f.offsets.floor) < f.next.Load()
	}
	waiting, cancel := context.WithTimeout(s.alive, handOverWait)
	defer cancel()
	for slices.ContainsFunc(feeds, isUnfinished) {
		if !wake.Sleep(waiting, 10*time.Millisecond) {
			break
		}
	}
	if err := s.commitLast(); err != nil {
		s.fail(err)
	}
}
