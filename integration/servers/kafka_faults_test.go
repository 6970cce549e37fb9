package servers_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/kafka"
)

// A kafkaHold stops a client just before it sends one kind of request, for as long as it is armed.
type kafkaHold struct {
	key            kmsg.Key
	drops          bool // the request is then lost, and not sent
	armed, reached atomic.Bool
}

func (h *kafkaHold) option() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return heldConn{conn, h}, err
	})
}

type heldConn struct {
	net.Conn
	hold *kafkaHold
}

func (c heldConn) Write(b []byte) (int, error) {
	if len(b) < 6 || binary.BigEndian.Uint16(b[4:]) != uint16(c.hold.key) || !c.hold.armed.Load() {
		return c.Conn.Write(b)
	}
	c.hold.reached.Store(true)
	for c.hold.armed.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	if c.hold.drops {
		return 0, errors.New("the request is lost")
	}
	return c.Conn.Write(b)
}

func numbered(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(prefix, i))
	}
	return texts
}

func awaitDelivered(t *testing.T, job *runtime.Job, n int) {
	t.Helper()
	eventually(t, "all is delivered", func() bool { return job.Report().Ended || job.Report().Delivered >= int64(n) })
	if r := job.Report(); r.Ended {
		t.Fatalf("the job has ended: %s", r.Err)
	}
}

// testKafkaKilledMidTransaction has transactions time out while the broker is down. One has only records, and the other its
// marker too. Whether the broker then loses their aborts depends on how it starts. In testKafkaUnreplicated that is certain.
func testKafkaKilledMidTransaction(t *testing.T) {
	needServers(t)
	t.Cleanup(func() { control(t, "start", "kafka") })
	type sink struct {
		hold  *kafkaHold
		topic string
		job   *runtime.Job
	}
	in, want := makeTopic(t, unique(), 1), numbered("", 1000)
	produce(t, in, 0, want[0])
	var sinks []sink
	for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.EndTxn} {
		hold, c, f := &kafkaHold{key: key, drops: true}, topics(makeTopic(t, unique(), 2)), durableFlow(unique())
		t.Cleanup(func() { hold.armed.Store(false) })
		c.Options = []kgo.Opt{hold.option(), kgo.TransactionTimeout(3 * time.Second)}
		kafka.Sink(kafka.Source(f, "in", topics(in)), "out", c)
		sinks = append(sinks, sink{hold, c.Topics[0], start(t, t.TempDir(), f)})
	}
	for _, s := range sinks {
		awaitDelivered(t, s.job, 1)
		s.hold.armed.Store(true)
	}
	produce(t, in, 0, want[1:]...)
	eventually(t, "the transactions are open", func() bool { return sinks[0].hold.reached.Load() && sinks[1].hold.reached.Load() })
	control(t, "kill", "kafka")
	for _, s := range sinks {
		s.hold.armed.Store(false)
	}
	control(t, "start", "kafka")
	for _, s := range sinks {
		awaitDelivered(t, s.job, len(want))
		mustHave(t, valuesOf(consumeAll(t, s.topic)), want...)
	}
	t.Logf("the coordinator passed over partitions %d times", bytes.Count(must(os.ReadFile(filepath.Join(serversDir, "kafka.log"))), []byte("find leader endpoint")))
}

// testKafkaOneBadRecord has a time that is too near the limit to be judged by the job's clock, and many that are not.
func testKafkaOneBadRecord(t *testing.T) {
	needServers(t)
	c := topics(makeTopic(t, unique(), 1, "message.timestamp.after.max.ms", "3600000"))
	c.DeadLetters = makeTopic(t, unique(), 1)
	var records []kafka.Record
	var good, bad []string
	for i, text := range numbered("", 30_000) {
		r := recordOf(text)
		if i == 0 || i == 12_345 {
			r.Time = time.Now().Add(time.Hour + 59*time.Second)
		} else if i%10 == 3 {
			r.Time = time.Now().Add(2 * time.Hour)
		}
		if r.Time.IsZero() {
			good = append(good, text)
		} else {
			bad = append(bad, text)
		}
		records = append(records, r)
	}
	check(t, writeRecords(t.TempDir(), unique(), c, records...))
	got := valuesOf(consumeAll(t, c.Topics[0]))
	mustHave(t, got, good...)
	if !slices.Equal(got, good) {
		t.Error("the records are out of order")
	}
	mustHave(t, valuesOf(consumeAll(t, c.DeadLetters)), bad...)
}
