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
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/connect/internal/remote"
)

// survey is what the topics had at one moment.
type survey struct {
	topics map[string]topicSurvey
}

type topicSurvey struct {
	id   [16]byte
	ends []int64 // of what is committed, by partition
}

var errNoTopic = errors.New("does not exist")

func (s *source) survey(ctx context.Context) error {
	request := kmsg.NewPtrMetadataRequest() // kadm's is cached, and this is to tell of changes
	for _, topic := range s.Topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	request.AllowAutoTopicCreation, _ = s.client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	metadata, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	next := &survey{map[string]topicSurvey{}}
	for _, topic := range metadata.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %q %w", *topic.Topic, errNoTopic)
		} else if err != nil {
			return fmt.Errorf("topic %q: %w", *topic.Topic, err)
		}
		next.topics[*topic.Topic] = topicSurvey{topic.TopicID, make([]int64, len(topic.Partitions))}
	}
	ends, err := s.admin.ListCommittedOffsets(ctx, s.Topics...)
	for topic, surveyed := range next.topics {
		if err == nil {
			err = fill(surveyed.ends, ends, topic)
		}
		if last := s.surveyed.Load(); last != nil && last.topics[topic].id != surveyed.id {
			return remote.Refuse(fmt.Errorf("topic %q has been deleted and made again", topic))
		}
	}
	if err == nil {
		s.surveyed.Store(next)
	}
	return err
}

// fill gives each partition of a topic its offset.
func fill(offsets []int64, listed kadm.ListedOffsets, topic string) error {
	for partition := range offsets {
		found, ok := listed.Lookup(topic, int32(partition))
		if !ok || found.Err != nil {
			return fmt.Errorf("%s: %w", nameOf(topic, int32(partition)), cmp.Or(found.Err, error(kerr.LeaderNotAvailable)))
		}
		offsets[partition] = found.Offset
	}
	return nil
}

// insist tries something until it works, fails for good, or the timeout has passed.
func (s *source) insist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	const spreading = 2 * time.Second // the time that news of a topic may take to reach a broker
	var last error
	for began := time.Now(); ; {
		err := try(ctx)
		if err == nil || isLasting(err) || errors.Is(err, errNoTopic) && time.Since(began) > spreading {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !wake.Sleep(ctx, 200*time.Millisecond) {
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			return fmt.Errorf("after trying for %v: %w", s.timeout(), last)
		}
	}
}

// keepSurveying also commits offsets. It outlasts an outage, however long.
func (s *source) keepSurveying(ctx context.Context) {
	for wake.Sleep(ctx, surveyEvery) {
		attempt, cancel := context.WithTimeout(ctx, s.timeout())
		err := s.survey(attempt)
		if errors.Is(err, errNoTopic) {
			err = s.insist(attempt, s.survey)
		}
		if isLasting(err) || errors.Is(err, errNoTopic) {
			s.fail(err)
		}
		s.commit(attempt, nil)
		cancel()
	}
}

// startsOf returns where to read some partitions of a topic from.
func (s *source) startsOf(ctx context.Context, topic string, partitions []int32, positions map[string]Position) (map[int32]Position, error) {
	surveyed := s.surveyed.Load().topics[topic]
	n := len(surveyed.ends)
	earliest, latest := make([]int64, n), make([]int64, n)
	listed, err := s.admin.ListStartOffsets(ctx, topic)
	if err = cmp.Or(err, fill(earliest, listed, topic)); err != nil {
		return nil, err
	}
	listed, err = s.admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, fill(latest, listed, topic)); err != nil {
		return nil, err
	}
	chosen, err := s.chosenStarts(ctx, topic, earliest, surveyed.ends)
	if err != nil {
		return nil, err
	}
	first := int32(n)
	for partition := range int32(n) {
		if at, known := positions[nameOf(topic, partition)]; known {
			first = at.FirstPartitions
		}
	}

	starts := map[int32]Position{}
	for _, partition := range partitions {
		at, known := positions[nameOf(topic, partition)]
		if !known {
			if at = (Position{earliest[partition], surveyed.id, first}); partition < first {
				at.Offset = chosen[partition]
			}
		}
		var loss string
		switch {
		case at.TopicID != surveyed.id:
			loss = "has been deleted and made again, or is of another cluster"
		case at.Offset < earliest[partition]:
			loss = fmt.Sprintf("was to be read from offset %d, but retention has deleted those before %d", at.Offset, earliest[partition])
		case at.Offset > latest[partition]:
			loss = fmt.Sprintf("was to be read from offset %d, but now ends at %d", at.Offset, latest[partition])
		}
		if loss != "" && !s.AllowLoss {
			return nil, remote.Refuse(fmt.Errorf("%s %s; %s", nameOf(topic, partition), loss, allowLoss))
		} else if loss != "" {
			at.Offset, at.TopicID = earliest[partition], surveyed.id
		}
		starts[partition] = at
	}
	return starts, nil
}

// chosenStarts returns where the Config says to start each partition.
func (s *source) chosenStarts(ctx context.Context, topic string, earliest, ends []int64) ([]int64, error) {
	starts := slices.Clone(earliest)
	if s.Start.latest {
		copy(starts, ends)
	} else if !s.Start.at.IsZero() {
		listed, err := s.admin.ListOffsetsAfterMilli(ctx, max(s.Start.at.UnixMilli(), 0), topic)
		if err = cmp.Or(err, fill(starts, listed, topic)); err != nil {
			return nil, err
		}
	}
	if !s.Start.group && (s.durable || s.Reread) {
		return starts, nil
	}
	committed, err := s.admin.FetchOffsets(kadm.RequireStable(ctx), s.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return starts, nil
	}
	for partition := range starts {
		if found, ok := committed.Lookup(topic, int32(partition)); ok && found.At >= 0 {
			starts[partition] = found.At
		}
	}
	return starts, cmp.Or(err, committed.Error())
}
