package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/flow"
)

// producer is the identity under which a transaction is written. Taking the transactional ID gives it a higher epoch.
type producer struct {
	id    int64
	epoch int16
}

func (c *connection) producer(ctx context.Context) (producer, error) {
	id, epoch, err := c.ProducerID(ctx)
	return producer{id, epoch}, err
}

// transact commits records and their marker as one transaction, and returns once every partition has its end.
func (s *sink) transact(ctx context.Context, out *transfer, marker flow.Marker) error {
	writer, err := s.conn.producer(ctx)
	if err != nil {
		return err
	}
	if err := s.checkNewTopics(ctx, writer, out.topics); err != nil {
		return err
	}
	if err := s.conn.BeginTransaction(); err != nil {
		return err
	}
	began := time.Now()
	next, err := s.fill(ctx, writer, out, marker)
	if errors.Is(err, flow.ErrRefused) { // The job will end, and readers of the topics should not wait for the timeout.
		_ = s.conn.EndTransaction(ctx, kgo.TryAbort)
		return err
	}
	if err == nil {
		err = s.conn.EndTransaction(ctx, kgo.TryCommit)
	}
	if err != nil {
		return s.deadline.explain(err, time.Since(began), s.conn.transactionTimeout())
	}
	s.deadline.met(time.Since(began))
	s.conn.patience.Progress()
	if err := s.awaitEnd(ctx, writer, out.written, next); err != nil {
		return err
	}
	s.stored = next
	return nil
}

// fill adds the records and the marker to the transaction.
func (s *sink) fill(ctx context.Context, writer producer, out *transfer, marker flow.Marker) (storedMarker, error) {
	if err := out.run(ctx); err != nil {
		return storedMarker{}, err
	}
	now, err := s.conn.producer(ctx)
	if err != nil {
		return storedMarker{}, err
	}
	if now != writer { // The client takes a new epoch by itself after some errors, which aborts what it has written.
		return storedMarker{}, errors.New("the transaction was aborted while it was being written")
	}
	written := slices.Sorted(maps.Keys(out.written))
	return s.addMarker(ctx, s.conn.Client, writer, s.stored.followedBy(marker, written, s.ownTopics()), written)
}

func (c *connection) transactionTimeout() time.Duration {
	timeout, _ := c.OptValue(kgo.TransactionTimeout).(time.Duration)
	return timeout
}

// transactionTimeout gives a commit that is too slow for its transaction a longer one. It is not long to begin with,
// because the transaction of a job that has died holds up all readers of its topics until it times out.
type transactionTimeout struct {
	raised   time.Duration // 0 for the client's own
	own      time.Duration // the client's own
	accepted time.Duration // the longest that is known to be allowed
}

// defaultLongestTransaction is that of a broker's transaction.max.timeout.ms.
const defaultLongestTransaction = 15 * time.Minute

// explain follows the failure of a transaction that had the given timeout.
func (t *transactionTimeout) explain(err error, took, timeout time.Duration) error {
	if took < timeout {
		return err
	}
	if t.raised == 0 {
		t.own = timeout
	}
	t.accepted, t.raised = timeout, 4*timeout
	if timeout < defaultLongestTransaction {
		t.raised = min(t.raised, defaultLongestTransaction)
	}
	return fmt.Errorf("it took longer than its transaction's timeout of %v, so the next is given more, up to the brokers' transaction.max.timeout.ms: %w", timeout, err)
}

// met follows a commit. Once they are quick again, the next client has its own timeout.
func (t *transactionTimeout) met(took time.Duration) {
	if took < t.own/2 {
		*t = transactionTimeout{}
	}
}

// lower reports whether an error says that the raised timeout is too long. If so it halves the raise.
func (t *transactionTimeout) lower(err error) bool {
	if !errors.Is(err, kerr.InvalidTransactionTimeout) || t.raised <= t.accepted {
		return false
	}
	t.raised = ((t.raised + t.accepted) / 2).Truncate(10 * time.Millisecond) // and so none of repairTimeouts
	if t.raised-t.accepted < t.accepted/10 {
		t.raised = t.accepted
	}
	return true
}
