package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// A marker is the metadata of an offset, which a transaction can commit with its records. It is in a group
// of its own, and the offset counts the commits. Kafka drops an offset with its topic, so a marker is stored under
// several. Kafka also drops an offset that is old, so a sink with nothing to write stores its marker again.
const (
	// otherHomes is how many of the last marker's topics a marker is stored under, beside those that its commit wrote to.
	otherHomes = 8
	// refreshAfter is far less than offsets.retention.minutes and transactional.id.expiration.ms, which are 7 days by default.
	refreshAfter = 15 * time.Minute
)

// storedMarker is a marker as its group has it. The exported fields are its metadata.
type storedMarker struct {
	flow.Marker
	StoredAt int64 `json:"stored_at"` // in Unix milliseconds

	commits int64    // 0 if there is no marker
	topics  []string // that have it or an older one, the newest first
}

func (s *sink) markerGroup() string { return s.TransactionalID + ".marker" }

// ownTopics returns those that the Config names.
func (s *sink) ownTopics() []string {
	if s.DeadLetters == "" {
		return s.Topics
	}
	return append(slices.Clip(s.Topics), s.DeadLetters)
}

// followedBy returns the marker of the next commit.
func (m storedMarker) followedBy(marker flow.Marker, written, own []string) storedMarker {
	earlier := slices.DeleteFunc(slices.Clone(m.topics), func(topic string) bool { return slices.Contains(written, topic) })
	topics := union(written, own, earlier[:min(len(earlier), otherHomes)])
	return storedMarker{Marker: marker, StoredAt: time.Now().UnixMilli(), commits: m.commits + 1, topics: topics}
}

// union keeps the order.
func union(lists ...[]string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(lists...), func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (s *sink) isStale(m storedMarker) bool {
	return m.commits > 0 && time.Since(time.UnixMilli(m.StoredAt)).Abs() >= s.refreshAfter
}

// readMarker returns the newest that is committed. If ctx is to kadm.RequireStable and a transaction
// has another pending, the error is kerr.UnstableOffsetCommit, and only the marker's topics are returned.
func (s *sink) readMarker(ctx context.Context) (storedMarker, error) {
	offsets, err := s.conn.admin.FetchOffsets(ctx, s.markerGroup())
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return storedMarker{}, fmt.Errorf("group %q: %w", s.markerGroup(), err)
	}
	newestFirst := offsets.Sorted()
	slices.SortStableFunc(newestFirst, func(a, b kadm.OffsetResponse) int { return cmp.Compare(b.At, a.At) })
	var m storedMarker
	for _, o := range newestFirst {
		m.topics = append(m.topics, o.Topic)
	}
	if err := offsets.Error(); err != nil {
		return m, fmt.Errorf("group %q: %w", s.markerGroup(), err)
	}
	if len(newestFirst) == 0 || newestFirst[0].At <= 0 {
		return m, nil
	}
	m.commits = newestFirst[0].At
	if json.Unmarshal([]byte(newestFirst[0].Metadata), &m) != nil {
		return storedMarker{}, remote.Refuse(fmt.Errorf("group %q has offsets that are no marker; delete it, or set another TransactionalID", s.markerGroup()))
	}
	return m, nil
}

// addGroup makes the marker's group a part of the transaction. The client does that only for a member of the group.
func (s *sink) addGroup(ctx context.Context, client *kgo.Client, writer producer) error {
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Group = s.TransactionalID, writer.id, writer.epoch, s.markerGroup()
	return whileCoordinatorIsBusy(ctx, func() error {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// addMarker adds one to the transaction, and returns it with the topics that took it. Those that are written to must.
// Any other may have been deleted, or be closed to the sink.
func (s *sink) addMarker(ctx context.Context, client *kgo.Client, writer producer, m storedMarker, written []string) (storedMarker, error) {
	if err := s.addGroup(ctx, client, writer); err != nil {
		return m, err
	}
	text, _ := json.Marshal(m) // it has nothing that can fail
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset, offset.Metadata = m.commits, new(string(text))
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Group = s.TransactionalID, writer.id, writer.epoch, s.markerGroup()
	for _, topic := range m.topics {
		if s.conn.checked[topic] {
			request.Topics = append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}})
		}
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return m, err
	}
	taken := map[string]bool{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err := kerr.ErrorForCode(partition.ErrorCode)
			canDoWithout := isAny(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed) && !slices.Contains(written, topic.Topic)
			if err != nil && !canDoWithout {
				return m, fmt.Errorf("storing the marker in group %q, under topic %q: %w", s.markerGroup(), topic.Topic, err)
			}
			taken[topic.Topic] = err == nil
		}
	}
	m.topics = slices.DeleteFunc(slices.Clone(m.topics), func(topic string) bool { return !taken[topic] })
	if len(m.topics) == 0 {
		return m, errors.New("the broker has taken the marker under no topic")
	}
	return m, nil
}

// refuseRepeat is for the first output of a state that an earlier run made, and seems to have committed. The state cannot
// know, if that run was killed before its next checkpoint. An empty commit leaves the coordinator to tell the next run the same.
func (s *sink) refuseRepeat(ctx context.Context) error {
	writer, err := s.conn.producer(ctx)
	if err == nil {
		err = s.endAgain(ctx, writer, nil, kgo.TryCommit)
	}
	return cmp.Or(err, remote.Refuse(fmt.Errorf("transactional ID %q has committed, but its marker is gone from group %q, so the output "+
		"that this state holds could be repeated. To write it regardless, set another TransactionalID", s.TransactionalID, s.markerGroup())))
}

// keepFresh fences again whenever the marker is stale, since that stores it again.
func (s *sink) keepFresh(ctx context.Context) {
	const what = "keeping its marker from expiring"
	every := s.refreshAfter / 4
	pauses := backoff.Backoff{First: time.Second, Limit: every}
	for pause := every; wake.Sleep(ctx, pause); {
		err := s.inTurn(ctx, func() error {
			if !s.isStale(s.stored) {
				return nil
			}
			return s.renew(ctx)
		})
		if ctx.Err() != nil {
			return
		}
		s.troubles.set(what, err)
		pause = every
		if err == nil {
			pauses.Reset()
		} else {
			pause = pauses.Next()
		}
	}
}
