package servers_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/connect/nats"
	sqlsink "github.com/actord/actord/runtime/connect/sql"
)

func natsCopyState(t *testing.T, from, to string) { check(t, os.CopyFS(to, os.DirFS(from))) }

// TestNATSAndSQLGoOnFromTheRelease starts from a server's streams, a SQLite database and a checkpoint
// as commit 9dab391 left them, when it had run this flow on the messages a, b and c.
func TestNATSAndSQLGoOnFromTheRelease(t *testing.T) {
	needServers(t)
	t.Parallel()
	dir, s := t.TempDir(), newNATSServer(t, "")
	natsCopyState(t, "testdata/nats-sql-9dab391", dir)
	natsCopyState(t, filepath.Join(dir, "streams"), filepath.Join(s.dir, "jetstream", "$G", "streams"))
	js := natsClient(t, s.start().url())
	if natsIsBefore212(js) {
		t.Skip("the streams were stored by a later server")
	}
	natsRetry(t, "a message is published", func(ctx context.Context) (*jetstream.PubAck, error) {
		return js.Publish(ctx, "shop.in", []byte("d"), jetstream.WithMsgID("d"))
	})
	db := must(sql.Open("sqlite", filepath.Join(dir, "shop.db")))
	defer func() { check(t, db.Close()) }()

	f := durableFlow("shop")
	words := mapped(nats.Source(f, "in", nats.Config{URL: s.url(), Subject: "shop.in", StopAtEnd: true}), "word", textOf)
	nats.Sink(mapped(words, "message", messageOf), "out", nats.Config{URL: s.url(), Subject: "shop.out"})
	sqlsink.Sink(words, "rows", sqlsink.Config{DB: db}, func(ctx context.Context, tx *sql.Tx, word string) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO words VALUES ($1)", word)
		return err
	})
	check(t, run(filepath.Join(dir, "state"), f))

	var rows string
	check(t, db.QueryRow("SELECT group_concat(text, '') FROM words").Scan(&rows))
	if got := natsTexts(t, js, "shop", "shop.out"); rows != "abcd" || !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("the table has %q, and the subject %q", rows, got)
	}
}
