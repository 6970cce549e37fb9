package servers_test

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// brokerVariable tells a child where its parent's fake is.
const brokerVariable = "SERVERS_TEST_BROKER"

var broker = sync.OnceValue(func() string {
	if serversDir != "" {
		return address(0)
	} else if parents := os.Getenv(brokerVariable); parents != "" {
		return parents
	}
	return must(kfake.NewCluster(kfake.NumBrokers(1))).ListenAddrs()[0]
})

func kafkaClient(tb testing.TB, opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(broker()), kgo.MetadataMinAge(100 * time.Millisecond), kgo.ProducerLinger(0)}, opts...)...))
	tb.Cleanup(client.Close)
	return client
}

// kafkaTools is a client for setting up and checking, which sends each record to its Partition.
var kafkaTools = sync.OnceValue(func() *kgo.Client { return newKafkaTools(broker()) })

func newKafkaTools(seeds ...string) *kgo.Client {
	return must(kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1)))
}

func admin() *kadm.Client { return kadm.NewClient(kafkaTools()) }

// makeTopic takes pairs of a setting and its value.
func makeTopic(tb testing.TB, topic string, partitions int32, settings ...string) string {
	configs := map[string]*string{}
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = &pair[1]
	}
	must(admin().CreateTopic(tb.Context(), partitions, 1, configs, topic))
	endsOf(tb, topic)
	return topic
}

// endsOf waits for a topic to be usable, and returns where what is committed ends.
func endsOf(tb testing.TB, topic string) map[int32]kadm.ListedOffset {
	return endsAt(tb, kafkaTools(), topic)
}

func endsAt(tb testing.TB, tools *kgo.Client, topic string) (ends map[int32]kadm.ListedOffset) {
	eventually(tb, "the topic has leaders", func() bool {
		listed, err := kadm.NewClient(tools).ListCommittedOffsets(tb.Context(), topic)
		ends = listed[topic]
		return err == nil && listed.Error() == nil && len(ends) > 0
	})
	return ends
}

func produce(tb testing.TB, topic string, partition int32, texts ...string) {
	produceAt(tb, kafkaTools(), topic, partition, texts...)
}

func produceAt(tb testing.TB, tools *kgo.Client, topic string, partition int32, texts ...string) {
	var records []*kgo.Record
	for _, text := range texts {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(text)})
	}
	check(tb, tools.ProduceSync(tb.Context(), records...).FirstErr())
}

// consume returns what a reader of committed records sees now.
func consume(tb testing.TB, topic string) []*kgo.Record { return consumeAt(tb, kafkaTools(), topic) }

// consumeAt is consume for the brokers that a client has.
func consumeAt(tb testing.TB, tools *kgo.Client, topic string) (records []*kgo.Record) {
	ends, seeds := endsAt(tb, tools, topic), tools.OptValue(kgo.SeedBrokers).([]string)
	maps.DeleteFunc(ends, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	client := must(kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(50*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond)))
	defer client.Close()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	for len(ends) > 0 {
		check(tb, ctx.Err())
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition].Offset {
				delete(ends, r.Partition)
			}
		})
	}
	return records
}

// consumeAll first waits for transactions that are ending, since their records are seen a moment after their commit.
func consumeAll(tb testing.TB, topic string) []*kgo.Record {
	return consumeAllAt(tb, kafkaTools(), topic)
}

func consumeAllAt(tb testing.TB, tools *kgo.Client, topic string) []*kgo.Record {
	eventually(tb, "no transaction is open", func() bool {
		all, err := kadm.NewClient(tools).ListEndOffsets(tb.Context(), topic)
		return err == nil && maps.EqualFunc(all[topic], endsAt(tb, tools, topic), func(a, b kadm.ListedOffset) bool { return a.Offset == b.Offset })
	})
	return consumeAt(tb, tools, topic)
}

func valuesOf(records []*kgo.Record) (texts []string) {
	for _, r := range records {
		texts = append(texts, string(r.Value))
	}
	return texts
}

func valueOf(r kafka.Record) string     { return string(r.Value) }
func recordOf(text string) kafka.Record { return kafka.Record{Value: []byte(text)} }

func topics(names ...string) kafka.Config {
	return kafka.Config{Brokers: []string{broker()}, Topics: names}
}

// committedOffset returns a group's offset in a topic's first partition, or -1.
func committedOffset(tb testing.TB, group, topic string) int64 {
	offsets, err := admin().FetchOffsets(tb.Context(), group)
	if found, ok := offsets.Lookup(topic, 0); ok {
		return found.At
	} else if !errors.Is(err, kerr.GroupIDNotFound) {
		check(tb, err)
	}
	return -1
}

type kafkaRig rig

func (r kafkaRig) setUp(t *testing.T) {
	makeTopic(t, r.Name+"-in", 3)
	makeTopic(t, r.Name+"-out", 2)
}

func (r kafkaRig) feed(t *testing.T, words []string) {
	produce(t, r.Name+"-in", rand.Int32N(3), words...)
}
func (r kafkaRig) output(t *testing.T) []string { return valuesOf(consume(t, r.Name+"-out")) }

func (r kafkaRig) source(f *flow.Flow) flow.Stream[string] {
	return mapped(kafka.Source(f, "in", topics(r.Name+"-in")), "word", valueOf)
}

func (r kafkaRig) sink(counts flow.Stream[string], loser *replyLoser) {
	c := topics(r.Name + "-out")
	// With no retries the client cannot itself ask again for a reply that is lost.
	c.Timeout, c.Options = timeout, []kgo.Opt{kgo.Dialer(loser.DialContext), kgo.TransactionTimeout(2 * timeout), kgo.RetryTimeoutFn(func(key int16) time.Duration {
		if key == kmsg.EndTxn.Int16() {
			return 1
		}
		return patience
	})}
	kafka.Sink(mapped(counts, "record", func(text string) kafka.Record { return kafka.Record{Key: []byte(text), Value: []byte(text)} }), "out", c)
}

func (kafkaRig) isCommit(sent []byte) bool {
	return len(sent) > 6 && binary.BigEndian.Uint16(sent[4:]) == uint16(kmsg.EndTxn)
}
