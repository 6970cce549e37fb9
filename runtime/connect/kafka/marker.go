package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// A marker is the metadata of an offset, which a transaction can commit with its
// records. It is in a group of its own, and the offset counts the commits.

func (s *sink) markerGroup() string { return s.TransactionalID + ".marker" }

func (s *sink) readMarker(ctx context.Context) error {
	offsets, err := kadm.NewClient(s.client).FetchOffsets(ctx, s.markerGroup())
	if err = cmp.Or(err, offsets.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	var newest kadm.Offset
	offsets.Each(func(o kadm.OffsetResponse) {
		if o.At > newest.At {
			newest = o.Offset
		}
	})
	if s.marker, s.commits = (flow.Marker{}), newest.At; newest.At > 0 && json.Unmarshal([]byte(newest.Metadata), &s.marker) != nil {
		return remote.Refuse(fmt.Errorf("group %q has offsets that are no marker; delete it, or set another TransactionalID", s.markerGroup()))
	}
	return nil
}

// addMarker adds one to the transaction, as an offset of a topic that exists. The client does that only for a member of the group.
func (s *sink) addMarker(ctx context.Context, topic string, marker flow.Marker) error {
	id, epoch, err := s.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = s.TransactionalID, id, epoch, s.markerGroup()
	added, err := add.RequestWith(ctx, s.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return err
	}

	text, _ := json.Marshal(marker) // it has nothing that can fail
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset, offset.Metadata = s.commits+1, new(string(text))
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = s.TransactionalID, id, epoch, s.markerGroup()
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
	committed, err := commit.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	if len(committed.Topics) != 1 || len(committed.Topics[0].Partitions) != 1 {
		return errors.New("the broker did not say whether it took the marker")
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}
