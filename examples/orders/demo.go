package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// shop makes up orders. It sends some twice, as a client that retries does, and now and then sends nonsense.
type shop struct {
	client *kgo.Client
	random *rand.Rand
	run    int64 // keeps IDs apart from those of earlier runs
	sent   int
}

func newShop(brokers []string, topic string) (*shop, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(30*time.Second))
	return &shop{client: client, random: rand.New(rand.NewPCG(1, 2)), run: time.Now().UnixNano()}, err
}

func (s *shop) order(at time.Time, cents int64) (records []*kgo.Record) {
	s.sent++
	o := Order{fmt.Sprintf("%x-%d", s.run, s.sent), fmt.Sprint("customer-", s.random.IntN(1000)), cents, at}
	value, _ := json.Marshal(o) // it has nothing that can fail
	if records = append(records, kgo.KeySliceRecord([]byte(o.ID), value)); s.sent%47 == 0 {
		records = append(records, kgo.KeySliceRecord([]byte(o.ID), value))
	}
	if s.sent%10_000 == 0 {
		records = append(records, kgo.StringRecord("not an order"))
	}
	return records
}

// sendBacklog sends n orders of the last ten minutes.
func (s *shop) sendBacklog(ctx context.Context, n int) error {
	var records []*kgo.Record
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
