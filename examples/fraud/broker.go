package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/flow"
)

// The subjects, each of which has a stream of its own.
const (
	payments    = "fraud.payments"
	logins      = "fraud.logins"
	verdicts    = "fraud.verdicts"
	deadLetters = "fraud.dead"
)

func streamOf(subject string) string { return strings.ToUpper(strings.ReplaceAll(subject, ".", "_")) }

// broker is a connection to JetStream.
type broker struct {
	conn    *nats.Conn
	js      jetstream.JetStream
	cleanUp []func()
}

// connect connects to url or, if that is empty, to a server that it starts on
// loopback. It makes the streams that are missing.
func connect(ctx context.Context, url, dir string) (_ *broker, err error) {
	b := new(broker)
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if url == "" {
		if url, err = b.embed(dir); err != nil {
			return nil, fmt.Errorf("starting the embedded NATS server: %w", err)
		}
	}
	if b.conn, err = nats.Connect(url); err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	b.cleanUp = append(b.cleanUp, b.conn.Close)
	if b.js, err = jetstream.New(b.conn); err != nil {
		return nil, err
	}
	for subject, retention := range map[string]jetstream.RetentionPolicy{
		payments: jetstream.WorkQueuePolicy, logins: jetstream.WorkQueuePolicy,
		verdicts: jetstream.LimitsPolicy, deadLetters: jetstream.LimitsPolicy,
	} {
		config := jetstream.StreamConfig{Name: streamOf(subject), Subjects: []string{subject}, Retention: retention}
		if _, err := b.js.CreateStream(ctx, config); err != nil {
			return nil, fmt.Errorf("making stream %s: %w", config.Name, err)
		}
	}
	return b, nil
}

func (b *broker) embed(dir string) (url string, err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "fraud"); err != nil {
			return "", err
		}
		b.cleanUp = append(b.cleanUp, func() { _ = os.RemoveAll(dir) })
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	embedded, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true,
	})
	if err != nil {
		return "", err
	}
	embedded.Start()
	b.cleanUp = append(b.cleanUp, func() { embedded.Shutdown(); embedded.WaitForShutdown() })
	if !embedded.ReadyForConnections(30 * time.Second) {
		return "", errors.New("it was not ready after 30s")
	}
	return embedded.ClientURL(), nil
}

func (b *broker) close() {
	for _, step := range slices.Backward(b.cleanUp) {
		step()
	}
}

// publish returns once the broker has stored value, as JSON.
func (b *broker) publish(ctx context.Context, subject string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = b.js.Publish(ctx, subject, data)
	}
	return err
}

// bury publishes a dead letter: the message as it came, with the cause in its headers.
func (b *broker) bury(ctx context.Context, failure flow.Failure[[]byte]) error {
	header := nats.Header{"Stage": {failure.Stage}, "Error": {fmt.Sprintf("%.200q", failure.Err)}}
	_, err := b.js.PublishMsg(ctx, &nats.Msg{Subject: deadLetters, Header: header, Data: failure.Value})
	return err
}
