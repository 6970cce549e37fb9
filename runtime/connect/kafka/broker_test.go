package kafka_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// These tests use a fake Kafka, whose answers they can change. Those in integration/servers use real brokers.

const patience = 2 * time.Minute

// broker is a test's own Kafka, and the directory for its jobs' state.
type broker struct {
	*kfake.Cluster
	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
	dir    string
}

// newBroker has the topics "in", of so many partitions, and "out" and "dead", of one.
func newBroker(t *testing.T, partitions int32) *broker {
	t.Parallel()
	b := &broker{t: t, dir: t.TempDir()}
	b.Cluster = must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"), kfake.SeedTopics(1, "out", "dead")))
	t.Cleanup(b.Close)
	b.client = b.newClient()
	b.admin = kadm.NewClient(b.client)
	return b
}

func (b *broker) newClient(opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(opts, kgo.SeedBrokers(b.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerLinger(0))...))
	b.t.Cleanup(client.Close)
	return client
}

func (b *broker) config(topics ...string) kafka.Config {
	return kafka.Config{Brokers: b.ListenAddrs(), Topics: topics}
}

// put adds records to a partition of "in".
func (b *broker) put(partition int32, texts ...string) {
	for _, text := range texts {
		check(b.t, b.client.ProduceSync(b.t.Context(), &kgo.Record{Topic: "in", Partition: partition, Value: []byte(text)}).FirstErr())
	}
}

// records returns what a reader of committed records sees in a topic's first partition.
func (b *broker) records(topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	reader := b.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer reader.Close()
	for next, end := int64(0), b.PartitionInfo(topic, 0).LastStableOffset; next < end; {
		check(b.t, ctx.Err())
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			next = r.Offset + 1
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		})
	}
	return records
}

func (b *broker) values(topic string) (texts []string) {
	for _, r := range b.records(topic) {
		texts = append(texts, string(r.Value))
	}
	return texts
}

// offsets returns a group's, by topic and partition.
func (b *broker) offsets(group string) kadm.OffsetResponses {
	offsets, err := b.admin.FetchOffsets(b.t.Context(), group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		check(b.t, err)
	}
	return offsets
}

// answer has the broker give the reply that a function returns, unless that is nil.
func answer[R kmsg.Request](b *broker, key kmsg.Key, reply func(R) kmsg.Response) {
	b.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		response := reply(request.(R))
		if response != nil {
			response.SetVersion(request.GetVersion())
		}
		return response, nil, response != nil
	})
}

func durableFlow() *flow.Flow {
	return flow.New("job", qos.Linear(1), flow.Durable(flow.CheckpointEvery(20*time.Millisecond)))
}

func plainFlow() *flow.Flow { return flow.New("job", qos.Linear(1)) }

// job runs on a node of its own.
type job struct {
	*runtime.Job
	t    *testing.T
	node *runtime.Node
}

func (b *broker) newNode() *runtime.Node {
	node := must(runtime.Start(b.t.Context(), runtime.WithDataDir(b.dir), runtime.WithLogger(slog.New(slog.DiscardHandler))))
	b.t.Cleanup(func() { _ = node.Shutdown(b.t.Context()) })
	return node
}

func (b *broker) start(f *flow.Flow) job {
	node := b.newNode()
	return job{must(node.Deploy(b.t.Context(), f)), b.t, node}
}

// wait returns the job's failure, once it has ended by itself.
func (j job) wait() error {
	ctx, cancel := context.WithTimeout(j.t.Context(), patience)
	defer cancel()
	err := j.Wait(ctx)
	_ = j.node.Shutdown(ctx)
	return err
}

func (j job) drain() {
	j.t.Helper()
	check(j.t, j.Drain(j.t.Context()))
	check(j.t, j.wait())
}

// until fails if the job ends first.
func (j job) until(what string, holds func() bool) {
	j.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if r := j.Report(); r.Ended || time.Now().After(deadline) {
			j.t.Fatalf("still not so: %s; ended %v, error %q, troubles %q, partitions %+v", what, r.Ended, r.Err, r.Troubles, r.Partitions)
		}
	}
}

func (j job) untilTrouble(text string) {
	j.t.Helper()
	j.until("a trouble says "+text, func() bool { return strings.Contains(strings.Join(j.Report().Troubles, "\n"), text) })
}

func (j job) untilCaughtUp(partitions int) {
	j.t.Helper()
	j.until("each partition is caught up", func() bool {
		all := j.Report().Partitions
		return len(all) == partitions && !slices.ContainsFunc(all, func(p runtime.PartitionReport) bool { return p.Lag != 0 })
	})
}

func mapped[T, U any](in flow.Stream[T], name string, convert func(T) U) flow.Stream[U] {
	return flow.Map(in, name, func(_ context.Context, v T) (U, error) { return convert(v), nil })
}

// reading returns a flow that adds the values of a source to out.
func reading(f *flow.Flow, c kafka.Config, out *fake.Destination[string]) *flow.Flow {
	flow.CommitTo(mapped(kafka.Source(f, "in", c), "text", func(r kafka.Record) string { return string(r.Value) }), "out", out.Open)
	return f
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error should say %q, and is: %v", part, err)
		}
	}
}

func mustBe(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d values, %.20q, and want %d, %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }
