package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/internal/backoff"
)

// topicRules are what a topic refuses, as far as that can be known beforehand.
type topicRules struct {
	missing   bool
	maxBytes  int
	compacted bool
	// How far a record's time may be from the broker's clock.
	before, after time.Duration
}

// defaultRules are for a topic whose settings cannot be read. The size is Kafka's default, less a little.
var defaultRules = topicRules{maxBytes: 1_000_012, before: math.MaxInt64, after: math.MaxInt64}

var (
	errMissing = errors.New("the topic does not exist")
	topicName  = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
)

// readRules reads the settings of a topic that exists.
func readRules(ctx context.Context, client *kgo.Client, topic string) (topicRules, error) {
	rules := defaultRules
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	if isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed) { // it may be allowed to write, all the same
		return rules, nil
	}
	if err != nil || len(described) != 1 {
		return rules, cmp.Or(err, error(kerr.UnknownServerError))
	}
	settings := map[string]string{}
	for _, c := range described[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	if limit, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
		rules.maxBytes = min(max(limit, 512), 64<<20)
	}
	rules.compacted = strings.Contains(settings["cleanup.policy"], "compact")
	if settings["message.timestamp.type"] != "LogAppendTime" {
		either := milliseconds(settings["message.timestamp.difference.max.ms"]) // before Kafka 4
		rules.before = min(either, milliseconds(settings["message.timestamp.before.max.ms"]))
		rules.after = min(either, milliseconds(settings["message.timestamp.after.max.ms"]))
	}
	return rules, nil
}

// milliseconds returns the longest Duration for a setting that is absent, or longer still.
func milliseconds(setting string) time.Duration {
	n, err := strconv.ParseInt(setting, 10, 64)
	if err != nil || n > math.MaxInt64/int64(time.Millisecond) {
		return math.MaxInt64
	}
	return time.Duration(n) * time.Millisecond
}

// size is a little more than a batch of only that record takes.
func (r *Record) size() int {
	const ofBatch, ofHeader = 100, 10
	size := ofBatch + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += ofHeader + len(h.Key) + len(h.Value)
	}
	return size
}

func (t *topicRules) check(r *Record) error {
	switch {
	case t.missing:
		return errMissing
	case r.size() > t.maxBytes:
		return fmt.Errorf("it is too large: it takes %d bytes, and max.message.bytes is %d", r.size(), t.maxBytes)
	case t.compacted && r.Key == nil:
		return errors.New("it has no key, and the topic is compacted")
	}
	return nil
}

// checkTime goes by this machine's clock. It leaves to the broker a record that is within a minute of a limit.
func (t *topicRules) checkTime(r *Record, now time.Time) error {
	const margin = time.Minute
	switch {
	case r.Time.IsZero():
	case r.Time.Sub(now.Add(margin)) > t.after:
		return fmt.Errorf("%s: its time is more than %v ahead", kerr.InvalidTimestamp.Message, t.after)
	case now.Add(-margin).Sub(r.Time) > t.before:
		return fmt.Errorf("%s: its time is more than %v ago", kerr.InvalidTimestamp.Message, t.before)
	}
	return nil
}

// topicState is what a connection knows of a topic.
type topicState struct {
	topicRules
	isLoaded bool // the client has sent it a record, and so knows its partitions
}

func (c *connection) batchLimit(topic string) int32 {
	if limit, ok := c.batchLimits.Load(topic); ok {
		return limit.(int32)
	}
	return int32(defaultRules.maxBytes)
}

// learn reads a topic's rules, whether or not they are known.
func (c *connection) learn(ctx context.Context, topic string) (*topicState, error) {
	known := c.topics[topic]
	exists, err := c.exists(ctx, topic, known == nil)
	if err != nil {
		return nil, err
	}
	c.patience.Progress()
	state := &topicState{topicRules: topicRules{missing: true}, isLoaded: known != nil && known.isLoaded}
	if exists {
		state.topicRules, err = readRules(ctx, c.Client, topic)
	}
	switch {
	case err != nil:
		return nil, err
	case state.isLoaded && exists && state.maxBytes != int(c.batchLimit(topic)):
		return nil, fmt.Errorf("max.message.bytes of topic %q has changed, which takes a new client", topic)
	case exists:
		c.batchLimits.Store(topic, int32(state.maxBytes))
	}
	c.topics[topic] = state
	return state, nil
}

// exists also holds for a topic that the client is to make. If isNew, it allows time for news of the topic to spread.
func (c *connection) exists(ctx context.Context, topic string, isNew bool) (bool, error) {
	if !topicName.MatchString(topic) {
		return false, nil
	}
	pauses := backoff.Backoff{Limit: 200 * time.Millisecond}
	for began := time.Now(); ; {
		layouts, err := layoutsOf(ctx, c.Client, topic)
		err = cmp.Or(err, layouts[topic].err)
		switch {
		case errors.Is(err, kerr.InvalidTopicException):
			return false, nil
		case !errors.Is(err, errNoTopic):
			return err == nil, err
		case !isNew || time.Since(began) > spreading/2:
			return createsTopics(c.Client), nil
		case !pauses.Wait(ctx):
			return false, ctx.Err()
		}
		c.patience.Progress()
	}
}
