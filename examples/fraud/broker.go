package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The subjects.
const (
	payments    = "fraud.payments"
	logins      = "fraud.logins"
	verdicts    = "fraud.verdicts"
	deadLetters = "fraud.dead"
)

// broker is the server, and a connection for setting it up. The flow makes its own.
type broker struct {
	url      string
	stateDir string // beside the embedded server's streams
	conn     *nats.Conn
	js       jetstream.JetStream
	cleanUp  []func()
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
	if b.conn, err = nats.Connect(url, nats.MaxReconnects(-1)); err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	b.cleanUp = append(b.cleanUp, b.conn.Close)
	if b.js, err = jetstream.New(b.conn); err != nil {
		return nil, err
	}
	b.url = url
	for _, subject := range []string{payments, logins, verdicts, deadLetters} {
		_, err := b.stream(ctx, subject)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			name := strings.ToUpper(strings.ReplaceAll(subject, ".", "_"))
			_, err = b.js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{subject}, AllowAtomicPublish: b.takesBatches()})
		}
		if err != nil {
			return nil, fmt.Errorf("the stream of %s: %w", subject, err)
		}
	}
	return b, nil
}

// takesBatches reports whether the server is of version 2.12 or later, and so can store many messages at once.
func (b *broker) takesBatches() bool {
	var minor int
	_, err := fmt.Sscanf(b.conn.ConnectedServerVersion(), "2.%d", &minor)
	return err != nil || minor >= 12
}

// stream returns the one that has a subject, whatever its name and settings.
func (b *broker) stream(ctx context.Context, subject string) (jetstream.Stream, error) {
	name, err := b.js.StreamNameBySubject(ctx, subject)
	if err != nil {
		return nil, err
	}
	return b.js.Stream(ctx, name)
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
	b.stateDir = filepath.Join(dir, "state")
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
