package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Kafka can lose the end of a transaction. Its coordinator decides, and then writes that decision to each partition, but
// it passes over a partition that has no leader, as all are just after a lone broker is killed (KAFKA-20734). There the
// transaction stays open, and shares the fate of the same producer's next one. Aborted records can so be committed
// with their repeats, and committed ones be aborted. The marker's group is such a partition too.
//
// So a sink begins no transaction while a partition has the last one open. A commit waits until all have its end
// (awaitEnd). A fence looks for any that has not, and sends it the coordinator's decision again, in a transaction with no records (repair).

// maxFenceRounds is more than a fence needs to repair the group, then the partitions, and then to store the marker again.
const maxFenceRounds = 8

// takeover is what a fence must remember if it fails half way.
type takeover struct {
	// committed is the coordinator's decision on the last transaction. Taking the ID makes it forget that.
	committed bool
	// writer is the identity that was taken. A repair that has begun must be finished
	// under it, since to take the ID again would abort what that is to commit.
	writer *producer
	// refreshed says that the marker has been stored again, which one fence does only once.
	refreshed bool
}

// fence takes the transactional ID, and ends any transaction that is left open.
func (s *sink) fence(ctx context.Context) error {
	s.disconnect()
	if !s.durable {
		return s.attempt(ctx, func(ctx context.Context) error { return s.conn.Ping(ctx) })
	}
	for round := range maxFenceRounds {
		err := s.attempt(ctx, func(ctx context.Context) error { return s.fenceRound(ctx, round) })
		if err != nil || s.fenced {
			return err
		}
		s.disconnect()
	}
	return fmt.Errorf("a transaction of ID %q stays open, though it has been ended again; kafka-transactions.sh can find and abort it", s.TransactionalID)
}

// fenceRound sets s.fenced if it finds nothing to do. Whatever it does is checked by the next round, under a new epoch.
func (s *sink) fenceRound(ctx context.Context, round int) error {
	if err := s.conn.learnVersions(ctx); err != nil {
		return err
	}
	isResumed := s.takeover.writer != nil
	if !isResumed {
		err := s.takeID(ctx)
		if s.deadline.lower(err) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	stored, acted, err := s.repair(ctx, round == 0)
	if err == nil || isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState) {
		s.takeover.writer = nil
	}
	if err == nil && !acted && !isResumed {
		s.stored, s.fenced, s.takeover = stored, true, takeover{}
	}
	return err
}

func (c *connection) learnVersions(ctx context.Context) error {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "actord", "1"
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	versions := kversion.FromApiVersionsResponse(response)
	c.canInspect = versions.HasKey(kmsg.DescribeProducers.Int16()) && versions.HasKey(kmsg.DescribeTransactions.Int16())
	c.patience.Progress()
	return nil
}

// The states of a transaction at its coordinator.
const (
	stateEmpty         = "Empty"
	stateCommitted     = "CompleteCommit"
	statePrepareCommit = "PrepareCommit"
)

func (s *sink) transactionState(ctx context.Context) (string, error) {
	described, err := s.conn.admin.DescribeTransactions(ctx, s.TransactionalID)
	err = cmp.Or(err, described[s.TransactionalID].Err)
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		return stateEmpty, nil
	}
	return described[s.TransactionalID].State, err
}

// takeID aborts any transaction that is open, and waits for one that is ending.
func (s *sink) takeID(ctx context.Context) error {
	if s.conn.canInspect {
		state, err := s.transactionState(ctx)
		if err != nil {
			return fmt.Errorf("transactional ID %q: %w", s.TransactionalID, err)
		}
		if state != stateEmpty {
			s.takeover.committed = state == stateCommitted || state == statePrepareCommit
		}
		s.conn.patience.Progress()
	}
	// The decision is to be only in this process's memory for as short a time as can be. So all that a repair needs must answer first.
	if s.takeover.committed {
		if _, err := s.inspect(ctx, producer{id: -1}); err != nil {
			return err
		}
	}
	writer, err := s.conn.producer(ctx)
	if err != nil {
		return fmt.Errorf("transactional ID %q: %w", s.TransactionalID, err)
	}
	s.takeover.writer = &writer
	s.conn.patience.Progress()
	return nil
}

// leftovers is what the brokers have of a producer's.
type leftovers struct {
	stored    storedMarker
	isPending bool // the group has a marker that is neither committed nor aborted
	open      kadm.TopicsSet
}

// inspect looks at the marker's group, the topics that it names, and those of the Config.
// A transaction that was committed names all its topics, once the group has its end.
func (s *sink) inspect(ctx context.Context, writer producer) (found leftovers, err error) {
	found.stored, err = s.readMarker(kadm.RequireStable(ctx))
	found.isPending = errors.Is(err, kerr.UnstableOffsetCommit) && s.conn.canInspect
	if err != nil && !found.isPending {
		return found, err
	}
	s.conn.patience.Progress()
	topics := union(found.stored.topics, s.ownTopics())
	layouts, err := layoutsOf(ctx, s.conn.Client, topics...)
	if err != nil {
		return found, err
	}
	found.open = kadm.TopicsSet{}
	for _, topic := range topics {
		err := s.conn.findOpen(ctx, writer, topic, layouts[topic], found.open)
		if err != nil && !isAny(err, errNoTopic, kerr.InvalidTopicException, kerr.TopicAuthorizationFailed) { // which matter once it is written to
			return found, err
		}
		s.conn.checked[topic] = err == nil
	}
	return found, nil
}

// repair does the first thing that is needed, if any is, and otherwise returns the marker.
func (s *sink) repair(ctx context.Context, isFirstRound bool) (_ storedMarker, acted bool, err error) {
	writer, committed := *s.takeover.writer, s.takeover.committed
	found, err := s.inspect(ctx, writer)
	// A group does not show that its very first marker is pending.
	mayBePending := isFirstRound && committed && found.stored.commits == 0
	switch {
	case err != nil:
		return storedMarker{}, false, err
	case found.isPending || mayBePending || len(found.open) > 0:
		return storedMarker{}, true, s.endAgain(ctx, writer, found.open, committed)
	case s.isStale(found.stored) && !s.takeover.refreshed:
		return storedMarker{}, true, s.refresh(ctx, writer, found.stored)
	}
	return found.stored, false, nil
}
