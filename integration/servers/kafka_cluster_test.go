package servers_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// TestKafkaCluster does not run beside other tests, since its three JVMs take the whole of a small machine.
func TestKafkaCluster(t *testing.T) {
	c := newKafkaCluster(t)
	c.run("TLS, SCRAM and the permissions of the manual", testKafkaLeastPermissions)
	c.run("leaders and coordinators are killed", testKafkaKilledBrokers)
	c.run("a partition with no replica", testKafkaUnreplicated)
}

func testKafkaLeastPermissions(t *testing.T, c *kafkaCluster) {
	const user, password = "billing", "secret"
	in, out, dead, name := c.replicatedTopic(), c.replicatedTopic(), c.replicatedTopic(), unique()
	allowed := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:" + user).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	for _, acl := range []*kadm.ACLBuilder{
		allowed().Topics(in).Operations(kadm.OpRead),
		allowed().Groups("actord."+name+".in", "actord."+name+".out.marker").Operations(kadm.OpRead),
		allowed().Topics(out, dead).Operations(kadm.OpWrite, kadm.OpRead),
		allowed().TransactionalIDs("actord." + name + ".out").Operations(kadm.OpWrite),
	} {
		for _, created := range must(c.admin.CreateACLs(t.Context(), acl)) {
			check(t, created.Err)
		}
	}
	// A broker that knows the user has the ACLs too, which come before it in the cluster's log.
	check(t, must(c.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})).Error())
	as := func(password string, trust *tls.Config, topic string) kafka.Config {
		options := []kgo.Opt{kgo.DialTLSConfig(trust), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism())}
		return kafka.Config{Brokers: c.secure, Topics: []string{topic}, Options: options}
	}
	for _, address := range c.secure {
		client := must(kgo.NewClient(append(as(password, c.tls, in).Options, kgo.SeedBrokers(address))...))
		eventually(t, "the broker knows the user", func() bool { return client.Ping(t.Context()) == nil })
		client.Close()
	}

	c.produce(in, 1, "a", "b")
	f, source, sink := durableFlow(name), as(password, c.tls, in), as(password, c.tls, out)
	source.StopAtEnd, sink.DeadLetters = true, dead
	kafka.Sink(mapped(kafka.Source(f, "in", source), "spoil", func(r kafka.Record) kafka.Record {
		if valueOf(r) == "b" {
			r.Time = time.Now().Add(24 * time.Hour)
		}
		return r
	}), "out", sink)
	check(t, run(t.TempDir(), f))
	mustHave(t, valuesOf(consumeAt(t, c.tools, out)), "a")
	mustHave(t, valuesOf(consumeAt(t, c.tools, dead)), "b")

	c.produce(in, 2, "c")
	member := flow.New(name, qos.Linear(1))
	got := collect(kafka.Source(member, "in", as(password, c.tls, in)), valueOf)
	job := start(t, t.TempDir(), member)
	awaitDelivered(t, job, 1)
	check(t, job.Drain(t.Context()))
	mustHave(t, got(), "c")

	_, err := readToEnd(t.TempDir(), name, as("wrong", c.tls, in))
	mustSay(t, err, "SASL_AUTHENTICATION_FAILED")
	_, err = readToEnd(t.TempDir(), name, as(password, &tls.Config{MinVersion: tls.VersionTLS12}, in))
	mustSay(t, err, "certificate")
	mustSay(t, writeRecords(t.TempDir(), name+"-other", as(password, c.tls, out), recordOf("x")), "AUTHORIZATION_FAILED")
}

// otherWriter writes to topics until ctx ends. It aborts all that it writes to the first, and commits half of the rest.
func otherWriter(ctx context.Context, brokers []string, aborted, shared string) {
	id := unique()
	for i := 0; ctx.Err() == nil; {
		client := must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.TransactionalID(id), kgo.MetadataMinAge(100*time.Millisecond),
			kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.TransactionTimeout(5*time.Second)))
		closeEarly := context.AfterFunc(ctx, client.Close)
		for err := error(nil); err == nil && ctx.Err() == nil; i++ {
			commit := i%2 == 0
			records := []*kgo.Record{{Topic: shared, Value: []byte("other")}}
			if !commit {
				records = []*kgo.Record{{Topic: shared, Value: []byte("aborted")}, {Topic: aborted, Value: []byte("aborted")}}
			}
			err = client.BeginTransaction()
			if err == nil {
				err = client.ProduceSync(ctx, records...).FirstErr()
			}
			if err == nil {
				err = client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
			}
			time.Sleep(200 * time.Millisecond)
		}
		closeEarly()
		client.Close()
	}
}

// testKafkaKilledBrokers kills each broker in turn, with records on their way, the sink's coordinator first.
// Each leads a partition of both topics, and between them they coordinate every group.
func testKafkaKilledBrokers(t *testing.T, c *kafkaCluster) {
	in, out, name := c.replicatedTopic(), c.replicatedTopic(), unique()
	f := flow.New(name, qos.Linear(1), flow.Durable(flow.CheckpointEvery(100*time.Millisecond)))
	counts := flow.Aggregate(flow.KeyBy(kafka.Source(f, "in", c.config(in)), valueOf), "count", func(n int, _ kafka.Record) int { return n + 1 })
	kafka.Sink(mapped(counts, "record", func(change flow.Change[string, int]) kafka.Record {
		return kafka.Record{Key: []byte(change.Key), Value: fmt.Append(nil, change.Key, "-", change.New)}
	}), "out", c.config(out))
	job := start(t, t.TempDir(), f)
	member := flow.New(unique(), qos.Linear(1))
	read := collect(kafka.Source(member, "in", c.config(in)), func(r kafka.Record) string { return fmt.Sprint(r.Partition, "@", r.Offset) })
	start(t, t.TempDir(), member)

	var writers sync.WaitGroup
	defer writers.Wait()
	writing, stop := context.WithCancel(t.Context())
	defer stop()
	writers.Go(func() { otherWriter(writing, c.plain, in, out) })
	var want []string // the feeder's until it has stopped
	writers.Go(func() {
		for round := 1; writing.Err() == nil; round++ {
			var records []*kgo.Record
			for i, word := range numbered("word", 30) {
				records = append(records, &kgo.Record{Topic: in, Partition: int32(i % 3), Value: []byte(word)})
				want = append(want, fmt.Sprint(word, "-", round))
			}
			if err := c.tools.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
				t.Error(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	awaitMore := func() { awaitDelivered(t, job, int(job.Report().Emitted)+90) }

	awaitMore()
	first := c.coordinator("actord." + name + ".out")
	for i := range int32(3) {
		victim := (first + i) % 3
		c.kill(victim)
		awaitMore() // without it
		c.start(victim)
		c.awaitWhole()
	}
	awaitMore()
	stop()
	writers.Wait()
	awaitDelivered(t, job, len(want))
	check(t, job.Drain(t.Context()))

	got := valuesOf(consumeAllAt(t, c.tools, out))
	own := slices.DeleteFunc(slices.Clone(got), func(text string) bool { return text == "other" })
	mustHave(t, own, want...)
	if len(own) == len(got) {
		t.Error("the other writer has committed nothing")
	}
	eventually(t, "the member has read every record", func() bool { return len(slices.Compact(slices.Sorted(slices.Values(read())))) == len(want) })
	t.Logf("%d results are exact, among %d records of the other writer; the member read %d twice", len(own), len(got)-len(own), len(read())-len(want))
}

// heldJob is a job that has written to both partitions of its topic, and is held just before it commits.
type heldJob struct {
	*runtime.Job
	hold    *kafkaHold
	id, out string
}

// startHeld gives the topic's first partition to the victim, and its second and the transaction to the coordinator.
func startHeld(t *testing.T, c *kafkaCluster, victim, coordinator int32, texts []string) heldJob {
	j := heldJob{hold: &kafkaHold{key: kmsg.EndTxn}, id: unique(), out: c.topic([]int32{victim}, []int32{coordinator})}
	for c.coordinator(j.id) != coordinator {
		j.id = unique()
	}
	in, f, sink := c.replicatedTopic(), durableFlow(j.id), c.config(j.out)
	sink.TransactionalID, sink.Timeout = j.id, patience
	sink.Options = []kgo.Opt{j.hold.option(), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.RequestTimeoutOverhead(time.Minute), kgo.TransactionTimeout(patience)}
	kafka.Sink(flow.FlatMap(kafka.Source(f, "in", c.config(in)), "split", func(_ context.Context, r kafka.Record, emit func(kafka.Record)) error {
		for text := range strings.FieldsSeq(valueOf(r)) {
			emit(recordOf(text))
		}
		return nil
	}), "out", sink)
	j.hold.armed.Store(true)
	j.Job = start(t, t.TempDir(), f)
	t.Cleanup(func() { j.hold.armed.Store(false) })
	c.produce(in, 0, strings.Join(texts, " "))
	eventually(t, "it is about to commit", j.hold.reached.Load)
	return j
}

// testKafkaUnreplicated kills the only broker of three partitions. One misses the commit of a transaction, and one the abort, which their
// topics' other partitions have. The third loses its last records, as in a power cut, and then grows past a job's position.
func testKafkaUnreplicated(t *testing.T, c *kafkaCluster) {
	coordinator := c.coordinator(unique())
	victim := (coordinator + 1) % 3
	cut, reader, name := c.topic([]int32{victim}), t.TempDir(), unique()
	segment := filepath.Join(c.dir, fmt.Sprint(victim), cut+"-0", fmt.Sprintf("%020d.log", 0))
	c.produce(cut, 0, "kept")
	size := must(os.Stat(segment)).Size()
	c.produce(cut, 0, "lost1", "lost2")
	mustHave(t, must(readToEnd(reader, name, c.config(cut))), "kept", "lost1", "lost2")

	want := numbered("", 10)
	committing, aborting := startHeld(t, c, victim, coordinator, want), startHeld(t, c, victim, coordinator, want)
	c.kill(victim)
	check(t, os.Truncate(segment, size))
	eventually(t, "the coordinator knows that the partitions have no leader", func() bool {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), c.tools.Broker(int(coordinator)))
		return err == nil && len(metadata.Brokers) == 2
	})
	usurper := must(kgo.NewClient(kgo.SeedBrokers(c.plain[coordinator]), kgo.TransactionalID(aborting.id)))
	defer usurper.Close()
	eventually(t, "the one is aborted", func() bool {
		_, _, err := usurper.ProducerID(t.Context())
		return err == nil
	})
	for _, j := range []heldJob{committing, aborting} {
		j.hold.armed.Store(false)
		eventually(t, "the coordinator passes over the partition", func() bool {
			return slices.ContainsFunc(strings.Split(c.log(coordinator), "\n"), func(line string) bool {
				return strings.Contains(line, "find leader endpoint") && strings.Contains(line, j.out+"-0")
			})
		})
	}
	c.start(victim)
	c.awaitWhole()
	for _, j := range []heldJob{committing, aborting} {
		awaitDelivered(t, j.Job, len(want))
		mustHave(t, valuesOf(consumeAllAt(t, c.tools, j.out)), want...)
	}

	fresh := newKafkaTools(c.plain...) // the old one's sequence numbers are lost too
	defer fresh.Close()
	produceAt(t, fresh, cut, 0, "new1", "new2", "new3")
	_, err := readToEnd(reader, name, c.config(cut))
	mustSay(t, err, cut+"/0", "up to offset 3", "from offset 1 on", "AllowLoss")
	lossy := c.config(cut)
	lossy.AllowLoss = true
	mustHave(t, must(readToEnd(reader, name, lossy)), "new1", "new2", "new3")
}
