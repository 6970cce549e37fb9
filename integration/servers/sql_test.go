package servers_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/connect/file"
	sqlsink "github.com/actord/actord/runtime/connect/sql"
	"github.com/actord/actord/runtime/flow"
)

type sqlRig rig

// open takes a nil loser.
func (r sqlRig) open(password string, loser *replyLoser) *sql.DB {
	if r.Server == "sqlite" {
		return must(sql.Open("sqlite", filepath.Join(r.Dir, "test.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)")))
	}
	config := must(pgx.ParseConfig(fmt.Sprintf("postgres://actord:%s@%s/postgres?sslmode=disable", password, address(3))))
	if loser != nil {
		config.DialFunc = loser.DialContext
	}
	return stdlib.OpenDB(*config)
}

// use lends a database that is closed afterwards, so that no connection outlasts an outage.
func (r sqlRig) use(do func(*sql.DB)) {
	db := r.open("secret", nil)
	defer func() { _ = db.Close() }()
	do(db)
}

func (r sqlRig) setUp(*testing.T) {
	r.use(func(db *sql.DB) {
		order := map[string]string{"sqlite": "INTEGER PRIMARY KEY", "postgres": "BIGSERIAL"}[r.Server]
		must(db.Exec("CREATE TABLE " + r.Name + " (n " + order + ", text TEXT CHECK (text NOT LIKE 'bad%'))"))
	})
}

func (r sqlRig) column(query string) (texts []string) {
	r.use(func(db *sql.DB) {
		for rows := must(db.Query(query)); rows.Next(); {
			texts = append(texts, "")
			must(0, rows.Scan(&texts[len(texts)-1]))
		}
	})
	return texts
}

func (r sqlRig) output(*testing.T) []string {
	return r.column("SELECT text FROM " + r.Name + " ORDER BY n")
}
func (sqlRig) isCommit(sent []byte) bool { return bytes.Contains(sent, []byte("commit\x00")) }

func (r sqlRig) feed(t *testing.T, words []string) {
	f := must(os.OpenFile(filepath.Join(r.Dir, "words"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	must(f.WriteString(strings.Join(words, "\n") + "\n"))
	check(t, f.Close())
}

func (r sqlRig) source(f *flow.Flow) flow.Stream[string] {
	lines := file.Read(f, "in", file.Input{Glob: filepath.Join(r.Dir, "words"), Follow: true, Poll: 5 * time.Millisecond})
	return mapped(lines, "word", func(l file.Line) string { return l.Text })
}

func (r sqlRig) insert(ctx context.Context, tx *sql.Tx, text string) error {
	if text == "unwanted" {
		return errors.New("it is unwanted")
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO "+r.Name+" (text) VALUES ($1)", text)
	return err
}

func (r sqlRig) sink(counts flow.Stream[string], loser *replyLoser) {
	sqlsink.Sink(counts, "out", sqlsink.Config{DB: r.open("secret", loser), Timeout: timeout}, r.insert)
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	testSQL(t, "sqlite")
}

func TestPostgreSQL(t *testing.T) {
	needServers(t)
	t.Parallel()
	t.Run("a wrong password", func(t *testing.T) {
		r := sqlRig{Server: "postgres", Name: unique(), Dir: t.TempDir()}
		mustSay(t, r.write(sqlsink.Config{DB: r.open("wrong", nil)}, "a"), "password authentication failed")
	})
	testSQL(t, "postgres")
}

// write closes the database.
func (r sqlRig) write(c sqlsink.Config, texts ...string) error {
	f := durableFlow(r.Name)
	sqlsink.Sink(flow.FromSlice(f, "in", texts), "out", c, r.insert)
	return errors.Join(run(r.Dir, f), c.DB.Close())
}

func testSQL(t *testing.T, server string) {
	t.Run("committer", func(t *testing.T) {
		connecttest.TestCommitter(t, func(t *testing.T) connecttest.Destination[string] {
			r := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}
			r.setUp(t)
			db := r.open("secret", nil)
			t.Cleanup(func() { _ = db.Close() })
			open := sqlsink.Committer(sqlsink.Config{DB: db, Name: r.Name}, r.insert)
			return connecttest.Destination[string]{Open: open, Value: strings.Clone, Texts: func() []string { return r.output(t) }}
		})
	})
	t.Run("refused rows", func(t *testing.T) {
		r, texts := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}, []string{"a", "bad\u00e9", "b", "c", "unwanted", "bad too", "d"}
		config := func(letters string) sqlsink.Config {
			return sqlsink.Config{DB: r.open("secret", nil), DeadLetters: letters}
		}
		// A table that is missing is no fault of the values.
		mustSay(t, r.write(config(r.Name+"_dead"), texts...), r.Name, map[string]string{"sqlite": "no such table", "postgres": "does not exist"}[server])
		r.setUp(t)
		mustSay(t, r.write(config(""), texts...), `the value "badé"`, "constraint", "DeadLetters")
		mustSay(t, r.write(config("x; DROP TABLE y"), texts...), "tables with names such as")
		check(t, r.write(config(r.Name+"_dead"), texts...))
		if got := r.output(t); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
			t.Errorf("the table has %q", got)
		}
		mustHave(t, r.column("SELECT value FROM "+r.Name+"_dead WHERE error LIKE '%constraint%' OR error = 'it is unwanted'"), `"badé"`, `"unwanted"`, `"bad too"`)
	})
	testFaults(t, server)
}
