package kafka_test

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// stallingConn delivers nothing while its gate is locked.
type stallingConn struct {
	net.Conn
	gate *sync.RWMutex
}

func (c stallingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.gate.RLock()
	defer c.gate.RUnlock()
	return n, err
}

// The stall outlasts IdleAfter many times, and event time would follow the clock if it were taken for idleness.
func TestStalledNetworkIsNotIdleness(t *testing.T) {
	b := newBroker(t, 1)
	var gate sync.RWMutex
	c, f, counts := b.config("in"), durableFlow(), new(fake.Destination[int])
	c.Options = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return stallingConn{conn, &gate}, err
	})}
	in := kafka.Source(f, "in", c, flow.IdleAfter(time.Second), flow.AdvanceWhenIdle())
	timed := flow.KeyBy(flow.EventTime(in, func(r kafka.Record) time.Time { return r.Time }, 0), func(kafka.Record) int { return 0 })
	panes := flow.Window(timed, "count", flow.Tumbling(100*time.Millisecond), func(n int, _ kafka.Record) int { return n + 1 })
	flow.CommitTo(mapped(panes, "value", func(p flow.Pane[int, int]) int { return p.Value }), "out", counts.Open)
	b.put(0, "before")
	j := b.start(f)
	j.untilCaughtUp(1)

	sent := 1
	func() {
		gate.Lock()
		defer gate.Unlock()
		j.untilTrouble("where its partitions end")
		j.until("its lag is unknown", func() bool { return j.Report().Partitions[0].Lag != 0 })
		for stalledAt := time.Now(); sent < 10; sent++ { // made during the stall
			record := &kgo.Record{Topic: "in", Timestamp: stalledAt.Add(-time.Second)}
			check(t, b.client.ProduceSync(t.Context(), record).FirstErr())
		}
	}()
	j.until("every record is counted, or dropped", func() bool {
		total := int(j.Report().Dropped)
		for _, n := range counts.Values() {
			total += n
		}
		return total == sent
	})
	if dropped := j.Report().Dropped; dropped != 0 {
		t.Errorf("%d records were dropped as late", dropped)
	}
	j.until("the trouble is over", func() bool { return len(j.Report().Troubles) == 0 })
}

func TestLagGrowsWhileTheReaderIsBlocked(t *testing.T) {
	b := newBroker(t, 1)
	f, release := plainFlow(), make(chan struct{})
	defer close(release)
	c := b.config("in")
	c.Reread = true
	flow.Sink(kafka.Source(f, "in", c, flow.Queue(1)), "out", func(context.Context, kafka.Record) error {
		<-release
		return nil
	}, flow.Queue(1))
	j := b.start(f)
	const sent = 200
	for range sent {
		b.put(0, "x")
	}
	j.until("the lag is all that has not been emitted", func() bool {
		r := j.Report()
		return len(r.Partitions) == 1 && r.Emitted < sent/2 && r.Partitions[0].Lag >= sent-r.Emitted
	})
}

func TestStopAtEndOutlastsAQuota(t *testing.T) {
	b := newBroker(t, 1)
	b.put(0, "a", "b")
	var throttled atomic.Bool
	throttled.Store(true)
	answer(b, kmsg.Fetch, func(*kmsg.FetchRequest) kmsg.Response {
		if !throttled.Load() {
			return nil
		}
		return &kmsg.FetchResponse{ThrottleMillis: 100}
	})
	c, out := b.config("in"), new(fake.Destination[string])
	c.StopAtEnd = true
	j := b.start(reading(durableFlow(), c, out))
	j.untilTrouble("quota")
	throttled.Store(false)
	check(t, j.wait())
	mustBe(t, out.Values(), "a", "b")
}

// emptyBatch is what compaction leaves of a batch of one record.
func emptyBatch(offset int64) []byte {
	batch := (&kmsg.RecordBatch{FirstOffset: offset, Magic: 2, ProducerID: -1}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func TestOffsetsWithNoRecordsAtTheEnd(t *testing.T) {
	for name, test := range map[string]struct {
		policy  string
		batches []byte
		passes  bool
	}{
		"an empty batch":               {"compact", emptyBatch(0), true},
		"no batch":                     {"compact", nil, true},
		"no batch, with no compaction": {"delete", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			check(t, b.CreateTopic("rows", 1, map[string]string{"cleanup.policy": test.policy}))
			check(t, b.client.ProduceSync(t.Context(), &kgo.Record{Topic: "rows", Key: []byte("gone")}).FirstErr())
			answer(b, kmsg.Fetch, func(request *kmsg.FetchRequest) kmsg.Response {
				partition := kmsg.NewFetchResponseTopicPartition()
				partition.HighWatermark, partition.LastStableOffset, partition.RecordBatches = 1, 1, test.batches
				b.SleepControl(func() { time.Sleep(time.Duration(request.MaxWaitMillis) * time.Millisecond) })
				return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}}
			})
			c, out := b.config("rows"), new(fake.Destination[string])
			c.StopAtEnd = true
			j := b.start(reading(durableFlow(), c, out))
			if test.passes {
				check(t, j.wait())
			} else {
				j.untilTrouble("sends nothing")
			}
			mustBe(t, out.Values())
		})
	}
}

func TestLatestKeepsItsPlaceInAQuietPartition(t *testing.T) {
	for name, stopAtEnd := range map[string]bool{"member": false, "StopAtEnd": true} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 2)
			c, out := b.config("in"), new(fake.Destination[string])
			c.Start, c.StopAtEnd = kafka.Latest(), stopAtEnd
			b.put(1, "old")
			first := b.start(reading(plainFlow(), c, out))
			if !stopAtEnd {
				first.untilCaughtUp(2)
				first.Cancel() // so that it commits nothing at its end
			}
			_ = first.wait()

			b.put(0, "a")
			b.put(1, "b")
			c.StopAtEnd = true
			check(t, b.start(reading(plainFlow(), c, out)).wait())
			mustBe(t, sorted(out.Values()), "a", "b")
		})
	}
}

func TestMemberReadsANewPartitionWhole(t *testing.T) {
	b := newBroker(t, 1)
	c, out := b.config("in"), new(fake.Destination[string])
	c.Start = kafka.Latest()
	b.put(0, "old")
	j := b.start(reading(plainFlow(), c, out))
	j.untilCaughtUp(1)
	must(b.admin.UpdatePartitions(t.Context(), 2, "in"))
	b.client = b.newClient()
	b.put(1, "first")
	j.until("it is read", func() bool { return len(out.Values()) > 0 })
	j.drain()
	mustBe(t, out.Values(), "first")
}

// A member that is put out of its group loses its partitions, and gets them back when it joins again.
func TestMemberKeepsItsPartitionsOpenWhileItRejoins(t *testing.T) {
	b := newBroker(t, 1)
	c, out := b.config("in"), new(fake.Destination[string])
	c.Options = []kgo.Opt{kgo.HeartbeatInterval(50 * time.Millisecond)}
	j := b.start(reading(plainFlow(), c, out))
	j.untilCaughtUp(1)
	joins := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.UnknownServerError, Count: -1})
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.IllegalGeneration})
	j.untilTrouble("UNKNOWN_SERVER_ERROR")
	if all := j.Report().Partitions; len(all) != 1 || all[0].State == "ended" || all[0].Lag == 0 {
		t.Errorf("its partitions are %+v", all)
	}
	joins.Remove()
	b.put(0, "after")
	j.until("it reads on", func() bool { return len(out.Values()) > 0 })
	j.drain()
	mustBe(t, out.Values(), "after")
}

func TestOffsetIsCommittedOnceTheSinkHasFinished(t *testing.T) {
	b := newBroker(t, 1)
	c, out, release := b.config("in"), new(fake.Destination[string]), make(chan struct{})
	c.Group = "group"
	committed := func() int64 { return b.offsets("group")["in"][0].At }
	j := b.start(reading(plainFlow(), c, out))
	b.put(0, "a")
	j.until("the first is committed", func() bool { return committed() == 1 })

	out.Intercept(func(ctx context.Context, commit func() error) error {
		select {
		case <-release:
			return commit()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	b.put(0, "b")
	j.until("the second is read", func() bool { return j.Report().Emitted == 2 })
	j.Cancel()
	_ = j.wait()
	if committed() != 1 {
		t.Fatalf("the group is at %d, though the sink has only %q", committed(), out.Values())
	}

	close(release)
	failures := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1})
	j = b.start(reading(plainFlow(), c, out))
	j.untilTrouble("OFFSET_METADATA_TOO_LARGE")
	failures.Remove()
	j.until("the second is committed", func() bool { return committed() == 2 })
	mustBe(t, out.Values(), "a", "b")
}

func TestStateBelowAGroupIsRefused(t *testing.T) {
	b := newBroker(t, 1)
	deploy := func(c kafka.Config) error {
		f := plainFlow()
		keyed := flow.KeyBy(kafka.Source(f, "in", c), func(kafka.Record) int { return 0 })
		totals := flow.Aggregate(keyed, "total", func(n int, _ kafka.Record) int { return n + 1 })
		flow.Sink(totals, "out", func(context.Context, flow.Change[int, int]) error { return nil })
		_, err := b.newNode().Deploy(t.Context(), f)
		return err
	}
	c := b.config("in")
	mustSay(t, deploy(c), `"total"`, "Durable")
	c.Reread = true
	check(t, deploy(c))
}

func TestTopicThatGainsAnID(t *testing.T) {
	b := newBroker(t, 1)
	c, out := b.config("in"), new(fake.Destination[string])
	c.StopAtEnd = true
	old := c
	old.Options = []kgo.Opt{kgo.MaxVersions(kversion.V2_7_0())}
	for i, config := range []kafka.Config{old, c, old} {
		b.put(0, "abc"[i:i+1])
		check(t, b.start(reading(durableFlow(), config, out)).wait())
	}
	mustBe(t, out.Values(), "a", "b", "c")

	check(t, b.DeleteTopic("in"))
	check(t, b.CreateTopic("in", 1, nil))
	b.client = b.newClient()
	b.put(0, "w", "x", "y", "z")
	mustSay(t, b.start(reading(durableFlow(), c, out)).wait(), "in/0", "made again", "AllowLoss")
	c.AllowLoss = true
	check(t, b.start(reading(durableFlow(), c, out)).wait())
	mustBe(t, out.Values(), "a", "b", "c", "w", "x", "y", "z")
}

// The broker says that the epoch in which three records were read ended after the first.
func TestLogThatLostItsEndAndGrew(t *testing.T) {
	for name, newFlow := range map[string]func() *flow.Flow{"checkpoint": durableFlow, "group": plainFlow} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			c, out := b.config("in"), new(fake.Destination[string])
			c.StopAtEnd = true
			b.put(0, "a", "b", "c")
			check(t, b.start(reading(newFlow(), c, out)).wait())
			answer(b, kmsg.OffsetForLeaderEpoch, func(*kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
				return &kmsg.OffsetForLeaderEpochResponse{Topics: []kmsg.OffsetForLeaderEpochResponseTopic{
					{Topic: "in", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}},
				}}
			})
			mustSay(t, b.start(reading(newFlow(), c, out)).wait(), "in/0", "up to offset 3", "from offset 1 on", "AllowLoss")
			c.AllowLoss = true
			check(t, b.start(reading(newFlow(), c, out)).wait())
			mustBe(t, out.Values(), "a", "b", "c", "b", "c")
		})
	}
}

func TestRetentionOvertakesARunningSource(t *testing.T) {
	for name, allow := range map[string]bool{"by default": false, "AllowLoss": true} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			c, out := b.config("in"), new(fake.Destination[string])
			c.AllowLoss = allow
			j := b.start(reading(durableFlow(), c, out))
			j.untilCaughtUp(1)
			outage := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1})
			j.until("no fetch is waiting", func() bool { return outage.Hits() > 1 })
			b.put(0, "a", "b")
			check(t, b.DeleteRecords("in", 0, 2))
			if !allow {
				j.untilTrouble("KAFKA_STORAGE_ERROR")
				outage.Remove()
				mustSay(t, j.wait(), "in/0", "retention", "AllowLoss")
				return
			}
			j.until("it knows that it is behind", func() bool { return j.Report().Partitions[0].Lag == 2 })
			outage.Remove()
			j.untilCaughtUp(1)
			b.put(0, "c")
			j.until("it reads on", func() bool { return len(out.Values()) > 0 })
			mustBe(t, out.Values(), "c")
		})
	}
}

func TestTableLoadsFromABusyTopic(t *testing.T) {
	b := newBroker(t, 1)
	b.put(0, "first", "last")
	f, out := plainFlow(), new(fake.Destination[bool])
	c := b.config("in")
	c.Reread = true
	rows := flow.KeyBy(kafka.Source(f, "rows", c), func(r kafka.Record) string { return string(r.Value) })
	values := flow.KeyBy(flow.FromSlice(f, "values", []string{"last"}), func(text string) string { return text })
	found := flow.Lookup(values, rows, "find", nil, func(_ string, _ kafka.Record, found bool) bool { return found })
	flow.CommitTo(found, "out", out.Open)
	b.start(f).until("the value is looked up", func() bool {
		b.put(0, "more")
		return len(out.Values()) > 0
	})
	if !out.Values()[0] {
		t.Error("the table had not loaded")
	}
}
