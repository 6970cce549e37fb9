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
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/actord/actord/internal/backoff"
)

// This file finds and ends transactions that are left open. The top of fence.go says why.

// checkNewTopics precedes a transaction. Every transaction that was committed has its end by
// then, so one that is open in a topic which the fence did not know of must have been aborted.
func (s *sink) checkNewTopics(ctx context.Context, writer producer, topics []string) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return s.conn.checked[topic] })
	layouts, err := layoutsOf(ctx, s.conn.Client, topics...)
	if err != nil {
		return err
	}
	open := kadm.TopicsSet{}
	for _, topic := range topics {
		err := s.conn.findOpen(ctx, writer, topic, layouts[topic], open)
		isToBeMade := errors.Is(err, errNoTopic) && createsTopics(s.conn.Client)
		if err != nil && !isToBeMade {
			return err
		}
		s.conn.checked[topic] = true
	}
	if len(open) == 0 {
		return nil
	}
	return cmp.Or(s.endAgain(ctx, writer, open, kgo.TryAbort), fmt.Errorf("the brokers had lost the abort of a transaction in %v, which has been sent again", open.Topics()))
}

// findOpen adds to open those partitions of a topic in which the writer has a transaction open.
func (c *connection) findOpen(ctx context.Context, writer producer, topic string, l layout, open kadm.TopicsSet) error {
	if l.err != nil || !c.canInspect {
		return l.err
	}
	var all kadm.TopicsSet
	all.Add(topic, l.partitions()...)
	found, err := c.openIn(ctx, writer, all)
	open.Merge(found)
	c.patience.Progress()
	return err
}

func (c *connection) openIn(ctx context.Context, writer producer, partitions kadm.TopicsSet) (open kadm.TopicsSet, _ error) {
	described, err := c.admin.DescribeProducers(ctx, partitions)
	for topic, ofTopic := range partitions {
		for partition := range ofTopic {
			answer, ok := described[topic].Partitions[partition]
			if !ok || answer.Err != nil {
				return nil, fmt.Errorf("reading the transactions of %s: %w", nameOf(topic, partition), cmp.Or(answer.Err, err, error(kerr.LeaderNotAvailable)))
			}
			if state, ok := answer.ActiveProducers[writer.id]; ok && state.CurrentTxnStartOffset >= 0 {
				open.Add(topic, partition)
			}
		}
	}
	return open, nil
}

// awaitEnd follows a commit. It fails if the coordinator has finished, and a partition or the group still lacks the end.
func (s *sink) awaitEnd(ctx context.Context, writer producer, written kadm.TopicsSet, marker storedMarker) error {
	if !s.conn.canInspect {
		return nil
	}
	const grace = time.Second // a group shows the end a moment after it has it
	pauses := backoff.Backoff{First: 2 * time.Millisecond, Limit: 100 * time.Millisecond}
	for checkAt := time.Now().Add(grace); ; {
		var err error
		last := lastTransaction{state: statePrepareCommit}
		if time.Now().After(checkAt) {
			last, err = s.lastTransaction(ctx)
		}
		if err != nil {
			return err
		}
		hasEnded, err := s.hasEnded(ctx, writer, written, marker)
		switch {
		case hasEnded || err != nil:
			return err
		case last.state != statePrepareCommit:
			return errors.New("the brokers have lost the end of a transaction, which will be sent again")
		case !pauses.Wait(ctx):
			return ctx.Err()
		}
	}
}

func (s *sink) hasEnded(ctx context.Context, writer producer, written kadm.TopicsSet, marker storedMarker) (bool, error) {
	stored, err := s.readMarker(ctx)
	if err != nil || stored.commits < marker.commits {
		return false, err
	}
	open, err := s.conn.openIn(ctx, writer, written)
	return err == nil && len(open) == 0, err
}

// endAgain ends the writer's transaction in some partitions and in the marker's group.
func (s *sink) endAgain(ctx context.Context, writer producer, open kadm.TopicsSet, commit kgo.TransactionEndTry) error {
	return s.transactByHand(ctx, writer, commit, func(client *kgo.Client) error {
		if err := s.addGroup(ctx, client, writer); err != nil || len(open) == 0 {
			return err
		}
		request := kmsg.NewPtrAddPartitionsToTxnRequest()
		request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.TransactionalID, writer.id, writer.epoch
		for _, topic := range open.IntoList() {
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic.Topic, Partitions: topic.Partitions})
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
		return err
	})
}

// refresh stores a marker again.
func (s *sink) refresh(ctx context.Context, writer producer, m storedMarker) error {
	return s.transactByHand(ctx, writer, kgo.TryCommit, func(client *kgo.Client) error {
		_, err := s.addMarker(ctx, client, writer, m.followedBy(m.Marker, nil, s.ownTopics()), nil)
		return err
	})
}

// transactByHand makes a transaction with no records, which the client would not end. It has a client of its
// own, for the versions of the requests in which a producer, and not a record, adds a partition to a transaction.
func (s *sink) transactByHand(ctx context.Context, writer producer, commit kgo.TransactionEndTry, fill func(*kgo.Client) error) error {
	versions := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.AddPartitionsToTxn: 3, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4} {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	client, err := s.connect(nil, kgo.MaxVersions(versions), kgo.WithHooks(s.troubles))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := fill(client); err != nil {
		return err
	}
	s.conn.patience.Progress()
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = s.TransactionalID, writer.id, writer.epoch, bool(commit)
	return whileCoordinatorIsBusy(ctx, func() error {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// whileCoordinatorIsBusy repeats a request for as long as the coordinator is starting, moving, or ending the transaction before.
func whileCoordinatorIsBusy(ctx context.Context, request func() error) error {
	pauses := backoff.Backoff{First: 5 * time.Millisecond, Limit: 200 * time.Millisecond}
	for {
		err := request()
		isBusy := isAny(err, kerr.ConcurrentTransactions, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator)
		if !isBusy || !pauses.Wait(ctx) {
			return err
		}
	}
}
