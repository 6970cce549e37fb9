package servers_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// copyByHand is the usual transactional loop, which commits once a second.
func copyByHand(b *testing.B, in, out string, n int) {
	session := must(kgo.NewGroupTransactSession(kgo.SeedBrokers(broker()), kgo.TransactionalID(unique()), kgo.ConsumerGroup(unique()), kgo.ConsumeTopics(in),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MaxBufferedRecords(1<<16)))
	defer session.Close()
	for n > 0 {
		check(b, session.Begin())
		for began := time.Now(); n > 0 && time.Since(began) < time.Second; {
			session.PollFetches(b.Context()).EachRecord(func(r *kgo.Record) {
				session.Produce(b.Context(), &kgo.Record{Topic: out, Key: r.Key, Value: r.Value}, nil)
				n--
			})
		}
		if !must(session.End(b.Context(), kgo.TryCommit)) {
			b.Fatal("a transaction was aborted")
		}
	}
}

func copying(f *flow.Flow, in kafka.Config, out string) *flow.Flow {
	kafka.Sink(mapped(kafka.Source(f, "in", in), "move", func(r kafka.Record) kafka.Record { return kafka.Record{Key: r.Key, Value: r.Value} }), "out", topics(out))
	return f
}

// BenchmarkKafkaToKafka copies records of 100 bytes, by hand and by a durable flow in turn.
func BenchmarkKafkaToKafka(b *testing.B) {
	needServers(b)
	const n = 2_000_000
	in, producer := topics(makeTopic(b, unique(), 3)), kafkaClient(b, kgo.ProducerLinger(5*time.Millisecond))
	for i := range n {
		producer.Produce(b.Context(), &kgo.Record{Topic: in.Topics[0], Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, "%s%074d", rand.Text(), i)}, nil)
	}
	check(b, producer.Flush(b.Context()))
	in.StopAtEnd = true
	for b.Loop() {
		first, second := makeTopic(b, unique(), 3), makeTopic(b, unique(), 3)
		began := time.Now()
		copyByHand(b, in.Topics[0], first, n)
		byHand, began := time.Since(began), time.Now()
		check(b, run(b.TempDir(), copying(flow.New(unique(), qos.Linear(1), flow.Durable()), in, second)))
		b.ReportMetric(n/time.Since(began).Seconds(), "records/s")
		b.ReportMetric(byHand.Seconds()/time.Since(began).Seconds(), "×by-hand")
	}
}

// BenchmarkCommittedDelay times 1,000 records a second, from their producer to a reader of what is committed.
func BenchmarkCommittedDelay(b *testing.B) {
	needServers(b)
	const n, warmUp = 10_000, 2000
	in, out := topics(makeTopic(b, unique(), 3)), makeTopic(b, unique(), 3)
	start(b, b.TempDir(), copying(flow.New(unique(), qos.Deadline(200*time.Millisecond, 1), flow.Durable()), in, out))
	producer, reader := kafkaClient(b), kafkaClient(b, kgo.ConsumeTopics(out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for b.Loop() {
		began := time.Now()
		go func() {
			for i := range warmUp + n {
				time.Sleep(time.Until(began.Add(time.Duration(i) * time.Millisecond)))
				producer.Produce(b.Context(), &kgo.Record{Topic: in.Topics[0], Value: fmt.Append(nil, i)}, nil)
			}
		}()
		var delays []time.Duration
		for len(delays) < n {
			reader.PollFetches(b.Context()).EachRecord(func(r *kgo.Record) {
				if i := must(strconv.Atoi(string(r.Value))); i >= warmUp {
					delays = append(delays, time.Since(began)-time.Duration(i)*time.Millisecond)
				}
			})
		}
		slices.Sort(delays)
		b.ReportMetric(delays[n/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(delays[n*99/100].Seconds()*1000, "p99-ms")
	}
}
