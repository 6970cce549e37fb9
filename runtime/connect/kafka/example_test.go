package kafka_test

import (
	"context"
	"crypto/tls"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

// This copies each order that is paid to another topic, exactly once.
func Example() {
	brokers := []string{"localhost:9093"}
	login := []kgo.Opt{
		kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12}),
		kgo.SASL(scram.Auth{User: "billing", Pass: os.Getenv("KAFKA_PASSWORD")}.AsSha256Mechanism()),
	}
	f := flow.New("billing", qos.Linear(1), flow.Durable())
	orders := kafka.Source(f, "orders", kafka.Config{Brokers: brokers, Options: login, Topics: []string{"orders"}})
	paid := flow.Filter(orders, "paid", func(r kafka.Record) bool { return r.Header("status") == "paid" })
	kafka.Sink(paid, "publish", kafka.Config{Brokers: brokers, Options: login, Topics: []string{"paid"}, DeadLetters: "paid.dead"})

	if _, err := runtime.Run(context.Background(), []*flow.Flow{f}, runtime.WithDataDir("state")); err != nil {
		log.Fatal(err)
	}
}
