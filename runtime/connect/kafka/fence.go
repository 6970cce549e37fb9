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

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// Kafka can lose the end of a transaction. Its coordinator decides, and then writes that decision to each partition, but
// it passes over a partition that has no leader, as all are just after a lone broker is killed (KAFKA-20734). There the
// transaction stays open, and shares the fate of the same producer's next one. Aborted records can so be committed
// with their repeats, and committed ones be aborted. The marker's group is such a partition too.
//
// So a sink begins no transaction while a partition has the last one open. A commit waits until all have its end (awaitEnd).
// A fence looks for any that has not, and sends it the coordinator's decision again, in a transaction with no records (endAgain).
//
// Taking the transactional ID makes the coordinator forget its decision, and the job could be killed just then. So a lost
// commit is finished first, under an epoch whose timeout is one of repairTimeouts. The coordinator stores that with the
// epoch, and it tells any later fence that the decision was to commit. Whatever is open after that was aborted.

// repairTimeouts are such as no user would choose. The second is for brokers that refuse the first.
var repairTimeouts = []time.Duration{899_993 * time.Millisecond, 9_973 * time.Millisecond}

// maxFenceRounds is more than it takes to finish a commit, to find a timeout that is allowed, and to store the marker again.
const maxFenceRounds = 16

// fence takes the transactional ID, and ends any transaction that is left open.
func (s *sink) fence(ctx context.Context) error {
	s.disconnect()
	if !s.durable {
		return s.attempt(ctx, func(ctx context.Context) error { return s.conn.Ping(ctx) })
	}
	f := &fencing{sink: s}
	for range maxFenceRounds {
		if err := s.attempt(ctx, f.round); err != nil || s.fenced {
			return err
		}
		s.disconnect()
	}
	return fmt.Errorf("a transaction of ID %q stays open, though it has been ended again; kafka-transactions.sh can find and abort it", s.TransactionalID)
}

type fencing struct {
	*sink
	refreshed bool
}

// round does the first thing that is needed, which the next round checks. If nothing is, the sink is fenced.
func (f *fencing) round(ctx context.Context) error {
	if err := f.conn.learnVersions(ctx); err != nil {
		return err
	}
	if acted, err := f.finishCommit(ctx); acted || err != nil {
		return err
	}
	// Taking the ID aborts any transaction that is open, and waits for one that is ending.
	writer, err := f.conn.producer(ctx)
	if f.deadline.lower(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("transactional ID %q: %w", f.TransactionalID, err)
	}
	f.conn.patience.Progress()
	found, err := f.inspect(ctx, writer)
	switch {
	case err != nil:
		return err
	case found.isUnfinished():
		return f.endAgain(ctx, writer, found.open, kgo.TryAbort)
	case f.isStale(found.stored) && !f.refreshed:
		f.refreshed = true
		return f.refresh(ctx, writer, found.stored)
	}
	f.stored, f.fenced = found.stored, true
	return nil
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
	stateOngoing       = "Ongoing"
	statePrepareCommit = "PrepareCommit"
	stateCommitted     = "CompleteCommit"
)

// lastTransaction is what the coordinator knows of the ID's.
type lastTransaction struct {
	state    string
	writer   producer
	isRepair bool
}

func (s *sink) lastTransaction(ctx context.Context) (lastTransaction, error) {
	var last kadm.DescribedTransaction
	err := whileCoordinatorIsBusy(ctx, func() error {
		described, err := s.conn.admin.DescribeTransactions(ctx, s.TransactionalID)
		last = described[s.TransactionalID]
		if len(described) == 0 {
			return cmp.Or(err, error(kerr.CoordinatorNotAvailable))
		}
		return last.Err
	})
	switch {
	case errors.Is(err, kerr.TransactionalIDNotFound):
		return lastTransaction{state: stateEmpty}, nil
	case err != nil:
		return lastTransaction{}, fmt.Errorf("transactional ID %q: %w", s.TransactionalID, err)
	}
	s.conn.patience.Progress()
	timeout := time.Duration(last.TimeoutMillis) * time.Millisecond
	return lastTransaction{last.State, producer{last.ProducerID, last.ProducerEpoch}, slices.Contains(repairTimeouts, timeout)}, nil
}

// finishCommit takes the next step, if the last transaction was committed and a partition has yet to hear of that.
func (s *sink) finishCommit(ctx context.Context) (acted bool, _ error) {
	if !s.conn.canInspect {
		return false, nil
	}
	last, err := s.lastTransaction(ctx)
	isCommitted := last.state == stateCommitted || last.state == statePrepareCommit
	switch {
	case err != nil || !isCommitted && !last.isRepair:
		return false, err
	case !isCommitted && last.state != stateEmpty && last.state != stateOngoing:
		return false, remote.Refuse(fmt.Errorf("the brokers lost the commit of a transaction of ID %q, and the job was stopped as it sent that again, for so long that they "+
			"have aborted it. Its records may be in only some of their partitions. To go on regardless, set another TransactionalID, and give the sink flow.NewDestination", s.TransactionalID))
	}
	found, err := s.inspect(ctx, last.writer)
	// A group does not show that its very first marker is pending.
	mayBePending := found.stored.commits == 0 && (!last.isRepair || !isCommitted)
	switch {
	case err != nil:
		return false, err
	case !found.isUnfinished() && !mayBePending && last.state != stateOngoing:
		s.markerIsGone = found.stored.commits == 0
		return false, nil
	case !last.isRepair: // What is open could also be the next transaction of another writer. This aborts that.
		return true, s.takeIDToRepair(ctx)
	}
	return true, s.endAgain(ctx, last.writer, found.open, kgo.TryCommit)
}

func (s *sink) takeIDToRepair(ctx context.Context) (err error) {
	for _, timeout := range repairTimeouts {
		var client *kgo.Client
		client, err = s.connect(nil, kgo.TransactionalID(s.TransactionalID), kgo.TransactionTimeout(timeout), kgo.WithHooks(s.troubles))
		if err != nil {
			return err
		}
		_, _, err = client.ProducerID(ctx)
		client.Close()
		if !errors.Is(err, kerr.InvalidTransactionTimeout) {
			break
		}
	}
	return err
}

// leftovers is what the brokers have of a producer's.
type leftovers struct {
	stored    storedMarker
	isPending bool // the group has a marker that is neither committed nor aborted
	open      kadm.TopicsSet
}

func (l leftovers) isUnfinished() bool { return l.isPending || len(l.open) > 0 }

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
