package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// start is where a partition is read from, and where it ended at the time asked.
type start struct {
	Position
	end   int64
	asked time.Time
}

// startsOf returns where to read some partitions of a topic from. It fails if a position is no longer in its log, unless that is allowed.
func (s *source) startsOf(ctx context.Context, topic string, partitions []int32, positions map[string]Position) (map[int32]start, error) {
	if int(slices.Max(partitions)) >= len(s.layout(topic).leaders) { // another member of the group has seen it first
		if err := s.survey(ctx); err != nil {
			return nil, err
		}
	}
	layout := s.layout(topic)
	wanted, first, err := s.wantedStarts(ctx, topic, partitions, positions)
	if err != nil {
		return nil, err
	}
	cuts, err := s.epochEnds(ctx, topic, wanted)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	earliest, err := list(ctx, s.admin.ListStartOffsets, topic, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := list(ctx, s.admin.ListEndOffsets, topic, partitions)
	if err != nil {
		return nil, err
	}

	starts := map[int32]start{}
	for _, partition := range partitions {
		at, isWanted := wanted[partition]
		if !isWanted {
			at = Position{Offset: earliest[partition].Offset}
		}
		log := logBounds{layout.id, earliest[partition].Offset, ends[partition].Offset}
		cut, isCut := cuts[partition]
		if resume, loss := log.check(at, cut, isCut); loss != nil {
			if !s.AllowLoss {
				return nil, lossError(nameOf(topic, partition), loss)
			}
			s.noteLoss(nameOf(topic, partition), loss)
			at = Position{Offset: resume}
		}
		at.TopicID, at.FirstPartitions = cmp.Or(layout.id, at.TopicID), first
		starts[partition] = start{at, log.end, asked}
	}
	return starts, nil
}

// wantedStarts returns the positions of some partitions, or for those that have none what the Config chooses.
// It leaves out those that are to be read whole. It also returns how many partitions the topic had when it was first read.
func (s *source) wantedStarts(ctx context.Context, topic string, partitions []int32, positions map[string]Position) (wanted map[int32]Position, first int32, err error) {
	all := s.layout(topic).partitions()
	first = int32(len(all))
	for _, partition := range all {
		if at, known := positions[nameOf(topic, partition)]; known {
			first = at.FirstPartitions
		}
	}
	wanted = map[int32]Position{}
	var unread []int32
	for _, partition := range partitions {
		if at, known := positions[nameOf(topic, partition)]; known {
			wanted[partition] = at
		} else if partition < first {
			unread = append(unread, partition)
		}
	}
	if len(unread) == 0 {
		return wanted, first, nil
	}
	chosen, err := s.chosenStarts(ctx, topic)
	for _, partition := range unread {
		if at, ok := chosen[partition]; ok {
			wanted[partition] = at
		}
	}
	return wanted, first, err
}

// chosenStarts returns where the group or the Config says to start a topic's partitions. The others start at their earliest records.
//
// A source that goes by its group commits the starts of all the partitions before it reads any. The next run then does not
// choose again for one that was quiet, and a partition with no offset, in a topic that has some, must have been added since.
func (s *source) chosenStarts(ctx context.Context, topic string) (map[int32]Position, error) {
	if s.goesByGroup() || s.Start.group {
		committed, err := s.groupOffsets(ctx, topic)
		if err != nil || len(committed) > 0 {
			return committed, err
		}
	}
	lister := s.admin.ListCommittedOffsets
	if !s.Start.at.IsZero() {
		lister = func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return s.admin.ListOffsetsAfterMilli(ctx, max(s.Start.at.UnixMilli(), 0), topics...)
		}
	} else if !s.Start.latest {
		return nil, nil
	}
	chosen, err := list(ctx, lister, topic, s.layout(topic).partitions())
	if err != nil || !s.goesByGroup() {
		return chosen, err
	}
	offsets := kadm.Offsets{}
	for partition, at := range chosen {
		offsets.AddOffset(topic, partition, at.Offset, at.Epoch-1)
	}
	return chosen, s.commitOffsets(ctx, offsets)
}

// list returns an offset for each of some partitions. It does not mind if the topic's others have no leader.
func list(ctx context.Context, lister func(context.Context, ...string) (kadm.ListedOffsets, error), topic string, partitions []int32) (map[int32]Position, error) {
	listed, err := lister(ctx, topic)
	positions := map[int32]Position{}
	for _, partition := range partitions {
		found, ok := listed.Lookup(topic, partition)
		if !ok || found.Err != nil || found.Offset < 0 {
			return nil, fmt.Errorf("%s: %w", nameOf(topic, partition), cmp.Or(found.Err, err, error(kerr.LeaderNotAvailable)))
		}
		positions[partition] = Position{Offset: found.Offset, Epoch: found.LeaderEpoch + 1}
	}
	return positions, nil
}

// epochEnds returns, for the positions that have an epoch, the offset at which the log now ends that epoch.
func (s *source) epochEnds(ctx context.Context, topic string, positions map[int32]Position) (map[int32]int64, error) {
	layout, ends := s.layout(topic), map[int32]int64{}
	var request kadm.OffsetForLeaderEpochRequest
	for partition, at := range positions {
		if at.Epoch > 0 && layout.leaderOf(partition).epoch >= 0 && !isOtherTopic(at.TopicID, layout.id) {
			request.Add(topic, partition, at.Epoch-1)
		}
	}
	if len(request) == 0 {
		return ends, nil
	}
	answers, err := s.admin.OffsetForLeaderEpoch(ctx, request)
	for partition, epoch := range request[topic] {
		answer, ok := answers[topic][partition]
		switch {
		case !ok || answer.Err != nil:
			return nil, fmt.Errorf("%s: %w", nameOf(topic, partition), cmp.Or(answer.Err, err, error(kerr.LeaderNotAvailable)))
		case answer.EndOffset >= 0:
			ends[partition] = answer.EndOffset
		case epoch > layout.leaderOf(partition).epoch: // The log has never come so far, as when it is restored from a backup.
			ends[partition] = 0
		}
	}
	return ends, nil
}

// logBounds is what a partition's log holds.
type logBounds struct {
	topicID       [16]byte
	earliest, end int64
}

// check returns what is lost, if the log does not go on from a position, and where what is left begins.
// If hasEpoch is set, the records of the position's epoch end at epochEnd.
func (l logBounds) check(at Position, epochEnd int64, hasEpoch bool) (resume int64, loss error) {
	switch {
	case isOtherTopic(at.TopicID, l.topicID):
		return l.earliest, errors.New("has been deleted and made again, or is of another cluster")
	case at.Offset < l.earliest:
		return l.earliest, fmt.Errorf("was to be read from offset %d, but retention has deleted those before %d", at.Offset, l.earliest)
	case hasEpoch && epochEnd < at.Offset:
		return max(epochEnd, l.earliest), cutAt(at.Offset, epochEnd)
	case at.Offset > l.end:
		return l.earliest, fmt.Errorf("was to be read from offset %d, but now ends at %d", at.Offset, l.end)
	}
	return at.Offset, nil
}

var errOutOfRange = fmt.Errorf("has lost records that were yet to be read, as to retention: %w", kerr.OffsetOutOfRange)

func cutAt(read, cut int64) error {
	return fmt.Errorf("was read up to offset %d, but the brokers have since lost its records from offset %d on, as in an unclean election", read, cut)
}

func lossError(partition string, loss error) error {
	return remote.Refuse(fmt.Errorf("%s %w; to go on with the records that are left, set AllowLoss in kafka.Config", partition, loss))
}

// noteLoss puts a loss that is allowed in the log.
func (s *source) noteLoss(partition string, loss error) {
	what := "going on after a loss in " + partition
	s.troubles.set(what, loss)
	s.troubles.set(what, nil)
}
