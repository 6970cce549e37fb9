package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// spreading is the time that news of a new topic may take to reach a broker.
const spreading = 2 * time.Second

var errNoTopic = errors.New("does not exist")

// layout is what a broker knows of a topic.
type layout struct {
	err     error    // why it knows nothing
	id      [16]byte // zero if the brokers give topics no IDs
	leaders []leader // by partition
}

// leader is that of a partition. Its broker is -1 if there is none, and its epoch if the brokers count none.
type leader struct{ broker, epoch int32 }

func nameOf(topic string, partition int32) string { return topic + "/" + strconv.Itoa(int(partition)) }

// layoutsOf asks a broker, where kadm would answer from the client's cache.
func layoutsOf(ctx context.Context, client *kgo.Client, topics ...string) (map[string]layout, error) {
	layouts := map[string]layout{}
	if len(topics) == 0 { // which a broker would take for all
		return layouts, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = createsTopics(client)
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		layouts[topic] = layout{err: fmt.Errorf("the broker said nothing of topic %q", topic)}
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			layouts[*topic.Topic] = layoutOf(topic)
		}
	}
	return layouts, nil
}

func layoutOf(topic kmsg.MetadataResponseTopic) layout {
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return layout{err: fmt.Errorf("topic %q %w", *topic.Topic, errNoTopic)}
	case err != nil:
		return layout{err: fmt.Errorf("topic %q: %w", *topic.Topic, err)}
	}
	l := layout{id: topic.TopicID, leaders: make([]leader, len(topic.Partitions))}
	for _, p := range topic.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(l.leaders) {
			l.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
		}
	}
	return l
}

func (l layout) leaderOf(partition int32) leader {
	if int(partition) >= len(l.leaders) {
		return leader{-1, -1}
	}
	return l.leaders[partition]
}

func (l layout) partitions() []int32 {
	partitions := make([]int32, len(l.leaders))
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

// isOtherTopic compares two IDs under one name. A topic that had no ID gains one when its brokers are upgraded, and is still the same.
func isOtherTopic(a, b [16]byte) bool { return a != b && a != [16]byte{} && b != [16]byte{} }

func createsTopics(client *kgo.Client) bool {
	creates, _ := client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	return creates
}
