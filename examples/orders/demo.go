package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func newBroker(topic string) (*kfake.Cluster, error) {
	return kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, topic, topic+customersTopic), kfake.SeedTopics(1, topic+rulesTopic))
}

const demoCustomers = 1000

// shop makes up orders. It sends some twice, as a client that retries does, and now and then sends nonsense.
type shop struct {
	client *kgo.Client
	topic  string
	random *rand.Rand
	run    int64 // keeps IDs apart from those of earlier runs
	sent   int
}

func newShop(brokers []string, topic string) (*shop, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(30*time.Second))
	return &shop{client: client, topic: topic, random: rand.New(rand.NewPCG(1, 2)), run: time.Now().UnixNano()}, err
}

func (s *shop) order(at time.Time, cents int64) (records []*kgo.Record) {
	s.sent++
	o := Order{fmt.Sprintf("%x-%d", s.run, s.sent), fmt.Sprint("customer-", s.random.IntN(demoCustomers)), cents, at}
	value, _ := json.Marshal(o) // it has nothing that can fail
	if records = append(records, kgo.KeySliceRecord([]byte(o.ID), value)); s.sent%47 == 0 {
		records = append(records, kgo.KeySliceRecord([]byte(o.ID), value))
	}
	if s.sent%10_000 == 0 {
		records = append(records, kgo.StringRecord("not an order"))
	}
	return records
}

// sendBacklog sends n orders of the last ten minutes, and their customers, and a rule.
func (s *shop) sendBacklog(ctx context.Context, n int) error {
	if n == 0 {
		return nil
	}
	records := []*kgo.Record{{Topic: s.topic + rulesTopic, Value: fmt.Appendf(nil, `{"large_cents": %d}`, largeCents)}}
	for i := range demoCustomers {
		region := []string{"north", "east", "south", "west"}[i%4]
		records = append(records, &kgo.Record{Topic: s.topic + customersTopic, Key: fmt.Append(nil, "customer-", i), Value: fmt.Appendf(nil, `{"region": %q}`, region)})
	}
	for i, now := 0, time.Now(); i < n; i++ {
		records = append(records, s.order(now.Add(-10*time.Minute/time.Duration(n)*time.Duration(n-i)), 100+s.random.Int64N(20_000))...)
	}
	return s.client.ProduceSync(ctx, records...).FirstErr()
}

// keepSelling sends an order every 10 ms, and a large one every half second, until ctx ends.
func (s *shop) keepSelling(ctx context.Context) error {
	for n, ticks := 1, time.Tick(10*time.Millisecond); ; n++ {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		cents := 100 + s.random.Int64N(20_000)
		if n%50 == 0 {
			cents += largeCents
		}
		if err := s.client.ProduceSync(ctx, s.order(time.Now(), cents)...).FirstErr(); err != nil && ctx.Err() == nil {
			return err
		}
	}
}
