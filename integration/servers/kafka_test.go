package servers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// TestKafka runs its parts in turn, since some take the broker away.
func TestKafka(t *testing.T) {
	t.Parallel()
	t.Run("log", func(t *testing.T) {
		connecttest.TestLog(t, func(t *testing.T) connecttest.Source[kafka.Record, kafka.Position] {
			c := topics(makeTopic(t, unique(), 3))
			c.Group = unique()
			return connecttest.Source[kafka.Record, kafka.Position]{
				Open: c.Log, Resumes: true, Text: valueOf, Append: func(partition int, texts []string) { produce(t, c.Topics[0], int32(partition), texts...) },
			}
		})
	})
	t.Run("committer", func(t *testing.T) {
		connecttest.TestCommitter(t, func(t *testing.T) connecttest.Destination[kafka.Record] {
			c := topics(makeTopic(t, unique(), 1))
			c.TransactionalID = unique()
			return connecttest.Destination[kafka.Record]{
				Open: c.Committer, Value: recordOf,
				Texts:        func() []string { return valuesOf(consumeAll(t, c.Topics[0])) },
				RemoveMarker: func() { check(t, must(admin().DeleteGroup(t.Context(), c.TransactionalID+".marker")).Err) },
			}
		})
	})
	t.Run("starts", testKafkaStarts)
	t.Run("only what is committed", testKafkaReadsOnlyWhatIsCommitted)
	t.Run("new partitions", testKafkaNewPartitions)
	t.Run("a partition that is ahead", testKafkaPartitionsFarApart)
	t.Run("rebalances", testKafkaRebalances)
	t.Run("a failed record is read again", testKafkaGroupKeepsAFailedRecord)
	t.Run("traces and births", testKafkaTracesAndBirths)
	t.Run("what cannot be read", testKafkaSourceErrors)
	t.Run("passwords", testKafkaPasswords)
	t.Run("refused records", testKafkaRefusedRecords)
	t.Run("one bad record among many", testKafkaOneBadRecord)
	t.Run("a kill with transactions open", testKafkaKilledMidTransaction)
	testFaults(t, "kafka")
}

// readToEnd returns the values that a durable job reads.
func readToEnd(dir, name string, c kafka.Config) ([]string, error) {
	f := durableFlow(name)
	c.StopAtEnd = true
	got := collect(kafka.Source(f, "in", c), valueOf)
	err := run(dir, f)
	return got(), err
}

func testKafkaStarts(t *testing.T) {
	topic, other, noon := makeTopic(t, unique(), 1), makeTopic(t, unique(), 2), time.Now().Add(-time.Hour)
	for i, text := range []string{"a", "b", "c"} {
		check(t, kafkaTools().ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(text), Timestamp: noon.Add(time.Duration(i) * time.Minute)}).FirstErr())
	}
	produce(t, other, 1, "x")
	for want, start := range map[string]kafka.Start{"a b c x": {}, "": kafka.Latest(), "b c x": kafka.At(noon.Add(time.Second)), "c x": kafka.GroupOffsets()} {
		c, offsets := topics(topic, other), kadm.Offsets{}
		offsets.AddOffset(topic, 0, 2, -1)
		c.Start, c.Group = start, unique()
		check(t, admin().CommitAllOffsets(t.Context(), c.Group, offsets))
		mustHave(t, must(readToEnd(t.TempDir(), "job", c)), strings.Fields(want)...)
		if offset := committedOffset(t, c.Group, topic); want != "" && offset != 3 {
			t.Errorf("after reading %q the group is at %d", want, offset)
		}
	}
	// Where it began is kept, though it read nothing.
	c, dir, name := topics(topic), t.TempDir(), unique()
	c.Start = kafka.Latest()
	must(readToEnd(dir, name, c))
	produce(t, topic, 0, "d")
	mustHave(t, must(readToEnd(dir, name, c)), "d")
	if offset := committedOffset(t, "actord."+name+".in", topic); offset != 4 {
		t.Errorf("the default group is at %d", offset)
	}
}

// testKafkaReadsOnlyWhatIsCommitted has a record behind a transaction that is still open when the job starts.
func testKafkaReadsOnlyWhatIsCommitted(t *testing.T) {
	c, f := topics(makeTopic(t, unique(), 1)), durableFlow(unique())
	producer := kafkaClient(t, kgo.TransactionalID(unique()), kgo.DefaultProduceTopic(c.Topics[0]))
	for _, text := range []string{"kept", "aborted", "open"} {
		check(t, producer.BeginTransaction())
		check(t, producer.ProduceSync(t.Context(), kgo.StringRecord(text)).FirstErr())
		if text != "open" {
			check(t, producer.EndTransaction(t.Context(), text == "kept"))
		}
	}
	produce(t, c.Topics[0], 0, "behind")
	c.StopAtEnd = true
	got := collect(kafka.Source(f, "in", c), valueOf)
	job := start(t, t.TempDir(), f)
	eventually(t, "it has read up to the open transaction", func() bool { return len(got()) > 0 })
	check(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	check(t, job.Wait(t.Context()))
	mustHave(t, got(), "kept", "behind")
}

func testKafkaNewPartitions(t *testing.T) {
	c, f := topics(makeTopic(t, unique(), 1)), durableFlow(unique())
	produce(t, c.Topics[0], 0, "old")
	c.Start = kafka.Latest()
	got := collect(kafka.Source(f, "in", c), valueOf)
	job := start(t, t.TempDir(), f)
	eventually(t, "it has started", func() bool { return len(job.Report().Partitions) == 1 })
	must(admin().UpdatePartitions(t.Context(), 2, c.Topics[0]))
	eventually(t, "the partition is there", func() bool {
		return kafkaClient(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), &kgo.Record{Topic: c.Topics[0], Partition: 1, Value: []byte("new")}).FirstErr() == nil
	})
	eventually(t, "it is read", func() bool { return len(got()) > 0 })
	mustHave(t, got(), "new")
}

// testKafkaPartitionsFarApart has more in the later partition than its feed holds.
func testKafkaPartitionsFarApart(t *testing.T) {
	const each = 24_000
	c, f, padding := topics(makeTopic(t, unique(), 2)), durableFlow(unique()), strings.Repeat(" ", 1000)
	for partition := range int32(2) {
		var texts []string
		for second := range each {
			texts = append(texts, fmt.Sprint(second+int(partition)*each, padding))
		}
		produce(t, c.Topics[0], partition, texts...)
	}
	c.StopAtEnd = true
	seconds := mapped(kafka.Source(f, "in", c), "parse", func(r kafka.Record) int64 { return must(strconv.ParseInt(string(bytes.TrimSpace(r.Value)), 10, 64)) })
	timed := flow.KeyBy(flow.EventTime(seconds, func(s int64) time.Time { return time.Unix(s, 0) }, 0), func(int64) int { return 0 })
	got := collect(flow.Window(timed, "count", flow.Tumbling(each/2*time.Second), func(n int, _ int64) int { return n + 1 }),
		func(p flow.Pane[int, int]) string { return fmt.Sprint(p.Value) })
	check(t, run(t.TempDir(), f))
	mustHave(t, got(), slices.Repeat([]string{fmt.Sprint(each / 2)}, 4)...)
}

func testKafkaRebalances(t *testing.T) {
	c, out := topics(makeTopic(t, unique(), 4)), new(fake.Destination[string])
	c.Group, c.Options = unique(), []kgo.Opt{kgo.HeartbeatInterval(100 * time.Millisecond)}
	join := func() *runtime.Job {
		f := flow.New("job", qos.Linear(1))
		flow.CommitTo(mapped(kafka.Source(f, "in", c), "text", valueOf), "out", out.Open)
		return start(t, t.TempDir(), f)
	}
	var want []string
	feedUntil := func(what string, holds func() bool) {
		eventually(t, what, func() bool {
			want = append(want, fmt.Sprint(len(want)))
			produce(t, c.Topics[0], int32(len(want)%4), want[len(want)-1])
			return holds()
		})
	}
	distinct := func() []string { return slices.Compact(slices.Sorted(slices.Values(out.Values()))) }
	first := join()
	feedUntil("the first reads", func() bool { return first.Report().Emitted > 8 })
	second := join()
	feedUntil("the second has a share", func() bool { return second.Report().Emitted > 8 })
	check(t, first.Drain(t.Context()))
	feedUntil("the second has all", func() bool { return len(second.Report().Partitions) == 4 })
	eventually(t, "nothing is lost", func() bool { return len(distinct()) >= len(want) })
	check(t, second.Drain(t.Context()))
	mustHave(t, distinct(), want...)
	if end := endsOf(t, c.Topics[0])[0].Offset; committedOffset(t, c.Group, c.Topics[0]) != end {
		t.Errorf("the group is at %d of %d", committedOffset(t, c.Group, c.Topics[0]), end)
	}
}

func testKafkaGroupKeepsAFailedRecord(t *testing.T) {
	c := topics(makeTopic(t, unique(), 1))
	c.Group = unique()
	produce(t, c.Topics[0], 0, "good", "bad", "after")
	build := func(opts ...flow.Option) *flow.Flow {
		f := flow.New("job", qos.Linear(1))
		flow.Sink(kafka.Source(f, "in", c), "out", func(_ context.Context, r kafka.Record) error {
			if valueOf(r) == "bad" {
				return errors.New("it is bad")
			}
			return nil
		}, opts...)
		return f
	}
	mustSay(t, run(t.TempDir(), build()), "it is bad")
	if offset := committedOffset(t, c.Group, c.Topics[0]); offset > 1 {
		t.Fatalf("the group has gone on to %d", offset)
	}
	start(t, t.TempDir(), build(flow.OnError(flow.Skip)))
	eventually(t, "one that is skipped is passed", func() bool { return committedOffset(t, c.Group, c.Topics[0]) == 3 })
}

const traceID = "0af7651916cd43dd8448eb211c80319c"

const traceParent = "00-" + traceID + "-b7ad6b7169203331-01"

func traced(t *testing.T) runtime.Option {
	provider := sdktrace.NewTracerProvider()
	t.Cleanup(func() { _ = provider.Shutdown(context.Background()) })
	return runtime.WithTracerProvider(provider)
}

func testKafkaTracesAndBirths(t *testing.T) {
	in, out, f := topics(makeTopic(t, unique(), 1)), makeTopic(t, unique(), 1), durableFlow(unique())
	sent := &kgo.Record{Topic: in.Topics[0], Key: []byte{}, Timestamp: time.Now().Add(-time.Hour), Headers: []kgo.RecordHeader{{Key: "own"}, {Key: "traceparent", Value: []byte(traceParent)}}}
	check(t, kafkaTools().ProduceSync(t.Context(), sent).FirstErr())
	in.StopAtEnd, in.BornAtRecordTime = true, true
	kafka.Sink(mapped(kafka.Source(f, "in", in), "move", func(r kafka.Record) kafka.Record { r.Topic = out; return r }), "out", topics(), flow.AtOnce())
	job := start(t, t.TempDir(), f, traced(t))
	check(t, job.Wait(t.Context()))
	got := consumeAll(t, out)[0]
	if parent := string(got.Headers[1].Value); len(got.Headers) != 2 || !strings.Contains(parent, traceID) || parent == traceParent {
		t.Errorf("its headers are %s", got.Headers)
	}
	if got.Value != nil || got.Key == nil || got.Timestamp.UnixMilli() != sent.Timestamp.UnixMilli() || got.Attrs.IsTransactional() || job.Report().Max < time.Hour {
		t.Errorf("it came as %+v, after %v", got, job.Report().Max)
	}
}

func testKafkaSourceErrors(t *testing.T) {
	_, err := readToEnd(t.TempDir(), unique(), topics("missing"))
	mustSay(t, err, `topic "missing" does not exist`)
	_, err = readToEnd(t.TempDir(), unique(), kafka.Config{Topics: []string{"a"}})
	mustSay(t, err, "takes Brokers")
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	check(t, closed.Close())
	_, err = readToEnd(t.TempDir(), unique(), kafka.Config{Brokers: []string{closed.Addr().String()}, Topics: []string{"a"}, Timeout: timeout})
	mustSay(t, err, closed.Addr().String(), "after trying for 1s")

	c, dir, name := topics(makeTopic(t, unique(), 1)), t.TempDir(), unique()
	produce(t, c.Topics[0], 0, "read")
	must(readToEnd(dir, name, c))
	produce(t, c.Topics[0], 0, "deleted", "left")
	before := kadm.Offsets{}
	before.AddOffset(c.Topics[0], 0, 2, -1)
	check(t, must(admin().DeleteRecords(t.Context(), before)).Error())
	_, err = readToEnd(dir, name, c)
	mustSay(t, err, c.Topics[0]+"/0", "from offset 1", "retention has deleted those before 2", "AllowLoss")

	member := flow.New(name, qos.Linear(1)) // of the same group, and so at the same offset
	collect(kafka.Source(member, "in", c), valueOf)
	mustSay(t, run(dir, member), c.Topics[0]+"/0", "retention")

	c.AllowLoss = true
	mustHave(t, must(readToEnd(dir, name, c)), "left")
}

func writeRecords(dir, name string, c kafka.Config, records ...kafka.Record) error {
	f := durableFlow(name)
	kafka.Sink(flow.FromSlice(f, "in", records), "out", c)
	return run(dir, f)
}

func testKafkaPasswords(t *testing.T) {
	needServers(t)
	c := kafka.Config{Brokers: []string{address(1)}, Topics: []string{makeTopic(t, unique(), 1)}}
	c.Options = []kgo.Opt{kgo.SASL(plain.Auth{User: "actord", Pass: "secret"}.AsMechanism())}
	check(t, writeRecords(t.TempDir(), unique(), c, recordOf("a")))
	consumeAll(t, c.Topics[0])
	mustHave(t, must(readToEnd(t.TempDir(), unique(), c)), "a")

	c.Options = []kgo.Opt{kgo.SASL(plain.Auth{User: "actord", Pass: "wrong"}.AsMechanism())}
	_, err := readToEnd(t.TempDir(), unique(), c)
	mustSay(t, err, "SASL_AUTHENTICATION_FAILED")
	mustSay(t, writeRecords(t.TempDir(), unique(), c, recordOf("a")), "SASL_AUTHENTICATION_FAILED")
}

func testKafkaRefusedRecords(t *testing.T) {
	const limit = 2000
	topic := makeTopic(t, unique(), 1, "max.message.bytes", fmt.Sprint(limit), "message.timestamp.after.max.ms", "3600000")
	large := kafka.Record{Key: []byte("key"), Value: bytes.Repeat([]byte("0123456789"), limit/2)}
	cases := map[string]kafka.Record{"too large": large, "the topic does not exist": {Topic: "missing", Value: []byte("lost")}}
	if serversDir != "" { // one that only the broker finds fault with
		cases["INVALID_TIMESTAMP"] = kafka.Record{Value: []byte("from the future"), Time: time.Now().Add(24 * time.Hour)}
	}
	var want []string
	for cause, bad := range cases {
		c, dir, name := topics(topic), t.TempDir(), unique()
		good := []string{"before " + cause, "after " + cause}
		records := []kafka.Record{recordOf(good[0]), bad, recordOf(good[1])}
		mustSay(t, writeRecords(dir, name, c, records...), cause, "DeadLetters")

		c.DeadLetters = makeTopic(t, unique(), 3, "max.message.bytes", fmt.Sprint(limit))
		check(t, writeRecords(dir, name, c, records...))
		letters := consumeAll(t, c.DeadLetters)
		if strings.Join(valuesOf(letters), "") != valueOf(bad) || !strings.Contains(string(letters[0].Headers[0].Value), cause) {
			t.Errorf("the letters are %.30q, with %s", valuesOf(letters), letters[0].Headers)
		}
		want = append(want, good...)
	}
	mustHave(t, valuesOf(consumeAll(t, topic)), want...)
}
