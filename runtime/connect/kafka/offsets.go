package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/wake"
)

const (
	// commitEvery is the least time between two commits to the group, however often there is a barrier.
	commitEvery = time.Second
	// lastCommitWait is how long a source that is giving up partitions tries to commit their offsets.
	lastCommitWait = 5 * time.Second
)

// progress is how far a partition has finished, and how much of that its group knows. An offset is -1 until it is known.
type progress struct {
	finished  Position
	committed int64
	// floor is where the feed began. A position before it is left from an earlier time that this member had the partition.
	floor int64
}

func newProgress(floor int64) progress {
	return progress{finished: Position{Offset: -1}, committed: -1, floor: floor}
}

// CommitPositions leaves the commit to keepCommitting or Close, so that it is tried again though no other barrier should come.
func (s *source) CommitPositions(_ context.Context, positions map[string]Position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = positions
	s.noteFinished()
	return nil
}

// noteFinished is called with the lock, and again when feeds are added, since a restored job has positions before it has feeds.
func (s *source) noteFinished() {
	for name, at := range s.finished {
		if f := s.feeds[name]; f != nil && at.Offset >= f.offsets.floor {
			f.offsets.finished = at
		}
	}
	wake.Nudge(s.toCommit)
}

func (s *source) committing() string { return fmt.Sprintf("committing offsets to group %q", s.Group) }

func (s *source) keepCommitting(ctx context.Context) {
	for {
		select {
		case <-s.toCommit:
		case <-ctx.Done():
			return
		}
		err := s.insist(ctx, s.committing(), s.commitFinished)
		switch {
		case ctx.Err() != nil:
		case err != nil && s.goesByGroup():
			s.fail(fmt.Errorf("group %q: %w", s.Group, err))
		case err != nil: // Only tools read these offsets, so the job goes on, and does not ask again for what it is denied.
			s.troubles.set(s.committing(), err)
			return
		}
		wake.Sleep(ctx, commitEvery)
	}
}

// commitLast returns an error only if it would recur in each run. After any other, the last records are read again.
func (s *source) commitLast() error {
	ctx, cancel := context.WithTimeout(context.Background(), lastCommitWait)
	defer cancel()
	err := s.insist(ctx, s.committing(), s.commitFinished)
	if isLasting(err) && s.goesByGroup() {
		return fmt.Errorf("group %q: %w", s.Group, err)
	}
	return nil
}

// commitFinished commits the offsets that the group does not have yet.
func (s *source) commitFinished(ctx context.Context) error {
	offsets, sent := kadm.Offsets{}, map[*feed]int64{}
	s.eachFeed(func(f *feed) {
		if at := f.offsets.finished; at.Offset != f.offsets.committed {
			offsets.AddOffset(f.topic, f.partition, at.Offset, at.Epoch-1)
			sent[f] = at.Offset
		}
	})
	if len(sent) == 0 {
		return nil
	}
	if err := s.commitOffsets(ctx, offsets); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for f, offset := range sent {
		f.offsets.committed = offset
	}
	return nil
}

func (s *source) commitOffsets(ctx context.Context, offsets kadm.Offsets) error {
	commit := s.commitFromOutside
	if s.member {
		commit = s.commitAsMember
	}
	response, err := commit(ctx, offsets)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

// commitFromOutside does not use kadm, which reports any failure to reach the brokers as an unknown topic.
func (s *source) commitFromOutside(ctx context.Context, offsets kadm.Offsets) (*kmsg.OffsetCommitResponse, error) {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = s.Group
	for name, partitions := range offsets {
		topic := kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: s.layout(name).id}
		for _, o := range partitions {
			partition := kmsg.NewOffsetCommitRequestTopicPartition()
			partition.Partition, partition.Offset, partition.LeaderEpoch = o.Partition, o.At, o.LeaderEpoch
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request.RequestWith(ctx, s.client)
}

func (s *source) commitAsMember(ctx context.Context, offsets kadm.Offsets) (response *kmsg.OffsetCommitResponse, err error) {
	byTopic := map[string]map[int32]kgo.EpochOffset{}
	for topic, partitions := range offsets {
		byTopic[topic] = map[int32]kgo.EpochOffset{}
		for partition, o := range partitions {
			byTopic[topic][partition] = kgo.EpochOffset{Epoch: o.LeaderEpoch, Offset: o.At}
		}
	}
	s.client.CommitOffsetsSync(ctx, byTopic, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, failure error) {
		response, err = answer, failure
	})
	return response, err
}

// groupOffsets returns those that the group has in a topic.
func (s *source) groupOffsets(ctx context.Context, topic string) (map[int32]Position, error) {
	offsets, err := s.admin.FetchOffsets(kadm.RequireStable(ctx), s.Group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %q: %w", s.Group, err)
	}
	positions := map[int32]Position{}
	for partition, o := range offsets[topic] {
		if o.Err != nil {
			return nil, fmt.Errorf("group %q: %w", s.Group, o.Err)
		}
		if o.At >= 0 {
			positions[partition] = Position{Offset: o.At, Epoch: o.LeaderEpoch + 1}
		}
	}
	return positions, nil
}
