package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// A broker refuses a whole batch for one record, and the client goes on to send those that follow. So a sink that
// streams its records cannot go on from a refusal without breaking their order, and its attempt fails. It is then
// careful for a while: it has only one batch under way for a partition, and halves one that is refused (sift).
const carefulFor = time.Minute

func (s *sink) needsCare() bool { return time.Since(s.refusedAt) < carefulFor }

// isRefusal reports whether an error is the fault of a record, or of one in its batch.
func isRefusal(err error) bool {
	const noSuchPartition = "invalid record partitioning choice" // the client has no value for this error
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp) || strings.Contains(err.Error(), noSuchPartition)
}

// transfer is the records of one attempt at a commit.
type transfer struct {
	*sink
	records []Record // those that no rule forbids
	letters []Record
	topics  []string        // all that it may write to
	learned map[string]bool // the topics whose rules have been read for this attempt
	written kadm.TopicsSet
}

// newTransfer sets aside the records that their topics' rules forbid.
func (s *sink) newTransfer(ctx context.Context, records []Record) (*transfer, error) {
	t := &transfer{sink: s, records: records, learned: map[string]bool{}, written: kadm.TopicsSet{}}
	var allowed []Record // nil until one is not
	topics, now := map[string]bool{}, time.Now()
	var state *topicState
	for i := range records {
		r := &records[i]
		if i == 0 || r.Topic != records[i-1].Topic {
			state = s.conn.topics[r.Topic]
			topics[r.Topic] = true
		}
		var cause error
		if state == nil || t.objection(state, r, now) != nil { // no record is refused by a rule that may be out of date
			var err error
			if state, err = t.freshRules(ctx, r.Topic); err != nil {
				return nil, err
			}
			cause = t.objection(state, r, now)
		}
		if cause == nil {
			if allowed != nil {
				allowed = append(allowed, *r)
			}
			continue
		}
		if allowed == nil {
			allowed = append(make([]Record, 0, len(records)), records[:i]...)
		}
		if err := t.setAside(ctx, *r, cause); err != nil {
			return nil, err
		}
	}
	if allowed != nil {
		t.records = allowed
	}
	if s.DeadLetters != "" && s.conn.careful { // sift may need it once the transaction has begun
		topics[s.DeadLetters] = true
		if _, err := t.freshRules(ctx, s.DeadLetters); err != nil {
			return nil, err
		}
	}
	if len(t.letters) > 0 {
		topics[s.DeadLetters] = true
	}
	for topic := range topics {
		if !s.conn.topics[topic].missing {
			t.topics = append(t.topics, topic)
		}
	}
	return t, nil
}

// objection judges a record's time only once a broker has refused something, as that goes by the broker's clock.
func (t *transfer) objection(state *topicState, r *Record, now time.Time) error {
	if err := state.check(r); err != nil || !t.conn.careful {
		return err
	}
	err := state.checkTime(r, now)
	if err != nil {
		t.refusedAt = now
	}
	return err
}

// freshRules reads a topic's rules, unless this attempt has. A topic that the Config names must exist.
func (t *transfer) freshRules(ctx context.Context, topic string) (*topicState, error) {
	if t.learned[topic] {
		return t.conn.topics[topic], nil
	}
	t.learned[topic] = true
	state, err := t.conn.learn(ctx, topic)
	if err == nil && state.missing && slices.Contains(t.Topics, topic) {
		return nil, remote.Refuse(fmt.Errorf("topic %q %w", topic, errNoTopic))
	}
	return state, err
}

// run sends the records, and dead letters in the place of those that are refused.
func (t *transfer) run(ctx context.Context) error {
	for records := t.records; len(records) > 0; {
		n := t.window(records)
		if err := t.sift(ctx, records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	for letters := range slices.Chunk(t.letters, maxBuffered) {
		refused, cause, err := t.send(ctx, letters)
		if err != nil {
			return err
		}
		if len(refused) > 0 {
			return remote.Refuse(fmt.Errorf("a dead letter for topic %q: %w", t.DeadLetters, cause))
		}
	}
	return nil
}

// window returns how many records to send at once. For a careful client that is as many as surely make one
// batch for each partition. A topic's first goes alone, since the client batches only once it knows the partitions.
func (t *transfer) window(records []Record) int {
	if !t.conn.careful {
		return len(records)
	}
	bytes, limit := 0, t.conn.topics[records[0].Topic].maxBytes
	for i := range records {
		state := t.conn.topics[records[i].Topic]
		bytes += records[i].size()
		limit = min(limit, state.maxBytes)
		if !state.isLoaded || bytes > limit || i == maxBuffered {
			return max(i, 1)
		}
	}
	return len(records)
}

// sift sends records, and finds by halving those that are to blame for a refusal. A batch
// that is refused is not stored, so the transaction goes on, and each partition keeps its order.
func (t *transfer) sift(ctx context.Context, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	refused, cause, err := t.send(ctx, records)
	if err != nil || len(refused) == 0 {
		return err
	}
	t.refusedAt = time.Now()
	switch {
	case !t.conn.careful:
		return fmt.Errorf("topic %q has refused a batch, and the next attempt will find the record to blame: %w", refused[0].Topic, cause)
	case len(records) == 1:
		return t.setAside(ctx, records[0], cause)
	}
	half := len(refused) / 2
	if err := t.sift(ctx, refused[:half]); err != nil {
		return err
	}
	return t.sift(ctx, refused[half:])
}

// send produces records, and waits for the answers. It returns those that were refused, and why the first was.
func (t *transfer) send(ctx context.Context, records []Record) (refused []Record, cause, err error) {
	var mu sync.Mutex
	var answers sync.WaitGroup
	failures, patience := map[*kgo.Record]error{}, t.conn.patience
	answered := func(r *kgo.Record, err error) {
		defer answers.Done()
		patience.Progress()
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failures[r] = err
		}
	}
	sent := make([]kgo.Record, len(records))
	answers.Add(len(records))
	for i := range records {
		t.conn.Produce(ctx, records[i].convert(&sent[i]), answered)
	}
	if err := t.conn.Flush(ctx); err != nil {
		return nil, nil, err
	}
	answers.Wait()

	for i := range sent {
		r := &sent[i]
		if i == 0 || r.Topic != sent[i-1].Topic {
			t.conn.topics[r.Topic].isLoaded = true
		}
		switch failure := failures[r]; {
		case failure == nil:
			t.noteWritten(r)
		case !isRefusal(failure):
			return nil, nil, fmt.Errorf("topic %q: %w", r.Topic, failure)
		case refused == nil:
			refused, cause = records[i:i+1:i+1], failure
		default:
			refused = append(refused, records[i])
		}
	}
	return refused, cause, nil
}

func (t *transfer) noteWritten(r *kgo.Record) {
	if _, noted := t.written[r.Topic][r.Partition]; !noted {
		t.written.Add(r.Topic, r.Partition)
	}
}

func (r *Record) convert(to *kgo.Record) *kgo.Record {
	*to = kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Timestamp: r.Time, Partition: r.Partition}
	for _, h := range r.Headers {
		to.Headers = append(to.Headers, kgo.RecordHeader(h))
	}
	return to
}
