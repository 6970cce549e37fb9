package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/runtime/flow"
)

// A partition is stalled when it is behind and no records come. The client shows neither empty answers nor the errors that
// it retries, so the cause could be a quota, an open transaction, a broken connection, or offsets that compaction has left
// with no records. Only the last may be passed over. A probe, which is a fetch of one batch made beside the client, tells which.
const (
	firstProbe, longestProbePause = 2 * time.Second, 10 * time.Second
	// probeAgain is the pause after a probe that has found a record. It is long, since that record is fetched twice.
	probeAgain = time.Minute
	// stallShownAfter lets an ordinary transaction or change of leader pass without a word.
	stallShownAfter = 5 * time.Second
)

var (
	errNotArrived = errors.New("its leader has records that have yet to arrive")
	errNoBatch    = errors.New("its leader sends nothing, though it says that it has more")
)

// wait returns once the feed has records, or the reader has passed over offsets that have none.
func (r *reader) wait(ctx context.Context) error {
	r.update(nil)
	var stalled *stall
	var due <-chan time.Time
	for from := r.at.Offset; r.at.Offset == from && r.isEmpty(); {
		if stalled == nil && r.lag() > 0 {
			stalled = &stall{reader: r, since: time.Now(), pauses: backoff.Backoff{First: firstProbe, Limit: longestProbePause}}
			due = time.After(stalled.pauses.Next())
		}
		select {
		case <-r.changed:
		case <-due:
			due = time.After(stalled.look(ctx))
		case <-ctx.Done():
			stalled.end()
			return ctx.Err()
		case <-r.source.alive.Done():
			stalled.end()
			return context.Cause(r.source.alive)
		}
	}
	stalled.end()
	return nil
}

type stall struct {
	*reader
	since   time.Time
	pauses  backoff.Backoff
	cause   error
	probeAt time.Time // the earliest time for the next probe
	shown   string
}

// look probes, unless another partition is doing so, and shows the cause. It returns when to look again.
func (s *stall) look(ctx context.Context) time.Duration {
	if s.source.troubles.throttled() != nil { // That is shown once for all partitions, and a probe would use up more of the quota.
		s.end()
		return s.pauses.Next()
	}
	what := "reading " + nameOf(s.topic, s.partition)
	if !time.Now().Before(s.probeAt) && s.source.probing.CompareAndSwap(false, true) {
		s.shown = what
		s.cause = s.source.troubles.showIfSlow(what, stallShownAfter, func() error { return s.passEmptyOffsets(ctx) })
		s.source.probing.Store(false)
		if errors.Is(s.cause, errNotArrived) {
			s.probeAt = time.Now().Add(probeAgain)
		}
	}
	switch untilShown := stallShownAfter - time.Since(s.since); {
	case errors.Is(s.cause, flow.ErrRefused):
		s.source.fail(s.cause)
	case untilShown > 0:
		return min(s.pauses.Next(), untilShown)
	case ctx.Err() == nil:
		s.source.troubles.set(what, s.cause)
	}
	return s.pauses.Next()
}

// end takes a nil stall.
func (s *stall) end() {
	if s != nil && s.shown != "" {
		s.source.troubles.set(s.shown, nil)
	}
}

// passEmptyOffsets moves the reader over the offsets that the leader shows to have no records. It returns what stops it.
func (r *reader) passEmptyOffsets(ctx context.Context) error {
	for r.lag() > 0 && !r.isDone() {
		next, err := r.probe(ctx)
		switch {
		case !r.isEmpty():
			return nil
		case errors.Is(err, kerr.OffsetOutOfRange) && !r.source.AllowLoss:
			return lossError(nameOf(r.topic, r.partition), errOutOfRange)
		case errors.Is(err, kerr.OffsetOutOfRange):
			next, err = r.earliest(ctx)
		}
		if err != nil || next <= r.at.Offset {
			return err
		}
		r.skipTo(next)
	}
	return nil
}

// earliest returns the first offset that retention has left.
func (r *reader) earliest(ctx context.Context) (int64, error) {
	listed, err := list(ctx, r.source.admin.ListStartOffsets, r.topic, []int32{r.partition})
	if err == nil {
		r.source.noteLoss(nameOf(r.topic, r.partition), errOutOfRange)
	}
	return listed[r.partition].Offset, err
}

// probe returns the offset after the batch at the reader's position, if that batch has no record to be read.
func (r *reader) probe(ctx context.Context) (next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.source.timeout())
	defer cancel()
	answer, err := r.fetchBatch(ctx)
	if err != nil {
		return 0, err
	}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: r.at.Offset, IsolationLevel: kgo.ReadCommitted(), Topic: r.topic, Partition: r.partition}
	batch, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	switch {
	case batch.Err != nil:
		return 0, batch.Err
	case len(batch.Records) > 0:
		return 0, errNotArrived
	case next > r.at.Offset || batch.HighWatermark <= r.at.Offset:
		return next, nil
	case batch.LastStableOffset <= r.at.Offset:
		return 0, fmt.Errorf("it waits for the end of a transaction, which is open from offset %d", batch.LastStableOffset)
	case len(answer.RecordBatches) > 0:
		return 0, errNotArrived
	}
	// A broker sends a batch if it has one, except from tiered storage that is busy. A compacted topic cannot have that.
	rules, err := readRules(ctx, r.source.client, r.topic)
	if err != nil || !rules.compacted {
		return 0, errors.Join(errNoBatch, err)
	}
	return batch.LastStableOffset, nil
}

func (r *reader) fetchBatch(ctx context.Context) (*kmsg.FetchResponseTopicPartition, error) {
	layout := r.source.layout(r.topic)
	leader := layout.leaderOf(r.partition)
	if leader.broker < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	const readCommitted, oneBatch = 1, 1 // a broker sends the first batch whole, whatever the limit
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.CurrentLeaderEpoch = r.partition, leader.epoch
	partition.FetchOffset, partition.PartitionMaxBytes = r.at.Offset, oneBatch
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = readCommitted, oneBatch
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic, TopicID: layout.id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, r.source.client.Broker(int(leader.broker)))
	switch {
	case err != nil:
		return nil, err
	case response.ErrorCode != 0:
		return nil, kerr.ErrorForCode(response.ErrorCode)
	case response.ThrottleMillis > 0:
		return nil, errThrottled
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return nil, errNoBatch
	}
	return &response.Topics[0].Partitions[0], nil
}
