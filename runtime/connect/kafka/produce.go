package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/connect/internal/remote"
)

// topicRules are what a topic refuses, as far as that can be known beforehand.
type topicRules struct {
	maxBytes  int
	compacted bool
	missing   error
}

// defaultMaxBytes is Kafka's, less a little.
const defaultMaxBytes = 1_000_012

func (s *sink) knownRules(topic string) topicRules {
	if rules, ok := s.topics.Load(topic); ok {
		return rules.(topicRules)
	}
	return topicRules{maxBytes: defaultMaxBytes}
}

func (s *sink) rulesOf(ctx context.Context, topic string) (topicRules, error) {
	if rules, ok := s.topics.Load(topic); ok {
		return rules.(topicRules), nil
	}
	rules := s.knownRules(topic)
	creates, _ := s.client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	for tries := 1; ; tries++ {
		described, err := kadm.NewClient(s.client).DescribeTopicConfigs(ctx, topic)
		if isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed) { // it may be allowed to write, all the same
			break
		} else if err != nil || len(described) != 1 {
			return rules, cmp.Or(err, error(kerr.UnknownServerError))
		}
		if err := described[0].Err; isAny(err, kerr.UnknownTopicOrPartition, kerr.InvalidTopicException) && !creates {
			if tries < 5 && wake.Sleep(ctx, 200*time.Millisecond) { // news of it may be on its way
				continue
			}
			rules.missing = errors.New("the topic does not exist")
		}
		for _, c := range described[0].Configs {
			if limit, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
				rules.maxBytes = min(max(limit, 512), 64<<20)
			} else if c.Key == "cleanup.policy" {
				rules.compacted = strings.Contains(c.MaybeValue(), "compact")
			}
		}
		break
	}
	s.topics.Store(topic, rules)
	return rules, ctx.Err()
}

// size is a little more than a batch of only that record takes.
func (r Record) size() int {
	const ofBatch, ofHeader = 100, 10
	size := ofBatch + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += ofHeader + len(h.Key) + len(h.Value)
	}
	return size
}

func (t topicRules) check(r Record) error {
	switch {
	case t.missing != nil:
		return t.missing
	case r.size() > t.maxBytes:
		return fmt.Errorf("it is too large: it takes %d bytes, and max.message.bytes is %d", r.size(), t.maxBytes)
	case t.compacted && r.Key == nil:
		return errors.New("it has no key, and the topic is compacted")
	}
	return nil
}

func isRefusal(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// sending is the records of one attempt.
type sending struct {
	*sink
	patience *remote.Patience
	topic    string // one that has been written to

	mu        sync.Mutex
	err       error
	suspected []int
}

// produce sends records, or dead letters in their place, and returns a topic that it has written to.
//
// A broker refuses a whole batch for one record, and that ends the transaction.
// So the next attempt sends those records one at a time, and the one after leaves out any that was to blame.
func (s *sink) produce(ctx context.Context, patience *remote.Patience, records []Record) (string, error) {
	out := &sending{sink: s, patience: patience}
	sent := make([]kgo.Record, len(records))
	var rules topicRules
	var err error
	for i := 0; i < len(records) && err == nil; i++ {
		r := &records[i]
		if i == 0 || r.Topic != records[i-1].Topic {
			if rules, err = s.rulesOf(ctx, r.Topic); err != nil {
				break
			}
		}
		switch cause := cmp.Or(s.refused[i], rules.check(*r)); {
		case cause != nil:
			err = out.bury(ctx, *r, cause)
		case s.suspects[i]:
			if err = out.flush(ctx); err != nil {
				break
			}
			if err = s.client.ProduceSync(ctx, r.convert(&sent[i])).FirstErr(); isRefusal(err) {
				s.refused[i] = err
			}
			out.topic = r.Topic
			patience.Progress()
		default:
			out.send(ctx, r.convert(&sent[i]), i)
		}
	}
	if err == nil {
		err = out.flush(ctx)
	}
	return out.topic, err
}

func (r *Record) convert(to *kgo.Record) *kgo.Record {
	*to = kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Timestamp: r.Time, Partition: r.Partition}
	for _, h := range r.Headers {
		to.Headers = append(to.Headers, kgo.RecordHeader(h))
	}
	return to
}

// send takes a place of -1 for a dead letter.
func (s *sending) send(ctx context.Context, r *kgo.Record, place int) {
	s.topic = r.Topic
	s.client.Produce(ctx, r, func(_ *kgo.Record, err error) {
		if s.patience.Progress(); err == nil {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if isRefusal(err) && place < 0 {
			err = remote.Refuse(err)
		} else if isRefusal(err) {
			s.suspected = append(s.suspected, place)
		}
		s.err = cmp.Or(s.err, fmt.Errorf("topic %q: %w", r.Topic, err))
	})
}

func (s *sending) flush(ctx context.Context) error {
	err := s.client.Flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, place := range s.suspected {
		s.suspects[place] = true
	}
	return cmp.Or(s.err, err)
}

func (s *sending) bury(ctx context.Context, r Record, cause error) error {
	if s.DeadLetters == "" {
		return remote.Refuse(fmt.Errorf("a record for topic %q, with the key %.40q: %w; to set such records aside, give the kafka.Config DeadLetters", r.Topic, r.Key, cause))
	}
	rules, err := s.rulesOf(ctx, s.DeadLetters)
	if err != nil || rules.missing != nil {
		return cmp.Or(err, remote.Refuse(fmt.Errorf("the topic for dead letters, %q, does not exist", s.DeadLetters)))
	}
	notes := []Header{{remote.ErrorHeader, fmt.Appendf(nil, "%.150s", cause)}, {remote.ToHeader, fmt.Appendf(nil, "%.250s", r.Topic)}}
	letter := Record{Topic: s.DeadLetters, Key: r.Key, Headers: slices.Concat(r.Headers, notes)}
	if letter.size() > rules.maxBytes/2 {
		letter.Key, letter.Headers = nil, notes
	}
	const ofPart = 60 // its header, and a key
	for part, value := range remote.Parts(r.Value, max(rules.maxBytes-letter.size()-ofPart, 1)) {
		next := letter
		if next.Value = value; part != "" {
			next.Headers = append(slices.Clip(next.Headers), Header{remote.PartHeader, []byte(part)})
		}
		if next.Key == nil && (part != "" || rules.compacted) { // so that the parts stay together
			next.Key = fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(r.Value))
		}
		s.send(ctx, next.convert(new(kgo.Record)), -1)
	}
	return nil
}
