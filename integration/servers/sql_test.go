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

	"github.com/go-sql-driver/mysql"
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
	return r.openAs("actord", password, loser)
}

func (r sqlRig) openAs(user, password string, loser *replyLoser) *sql.DB {
	if r.Server == "sqlite" {
		return must(sql.Open("sqlite", filepath.Join(r.Dir, "test.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=foreign_keys(1)")))
	}
	if r.Server == "mysql" {
		config := must(mysql.ParseDSN(fmt.Sprintf("%s:%s@tcp(%s)/actord", user, password, address(15))))
		config.Logger = &mysql.NopLogger{}
		if loser != nil {
			config.DialFunc = loser.DialContext
		}
		return sql.OpenDB(must(mysql.NewConnector(config)))
	}
	config := must(pgx.ParseConfig(fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", user, password, address(3))))
	if loser != nil {
		config.DialFunc = loser.DialContext
	}
	return stdlib.OpenDB(*config)
}

// spell puts the rig's name in the place of {t}, and gives MySQL its own kind of parameters.
func (r sqlRig) spell(statement string) string {
	if r.Server == "mysql" {
		statement = strings.NewReplacer("$1", "?", "$2", "?").Replace(statement)
	}
	return strings.ReplaceAll(statement, "{t}", r.Name)
}

// use lends a database that is closed afterwards, so that no connection outlasts an outage.
func (r sqlRig) use(do func(*sql.DB)) {
	db := r.open("secret", nil)
	defer func() { _ = db.Close() }()
	do(db)
}

func (r sqlRig) setUp(*testing.T) {
	r.use(func(db *sql.DB) {
		order := map[string]string{"sqlite": "INTEGER PRIMARY KEY", "postgres": "BIGINT GENERATED ALWAYS AS IDENTITY", "mysql": "SERIAL"}[r.Server]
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
func (sqlRig) isCommit(sent []byte) bool {
	return bytes.Contains(sent, []byte("commit\x00")) || bytes.HasSuffix(sent, []byte("\x03COMMIT"))
}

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
	_, err := tx.ExecContext(ctx, r.spell("INSERT INTO {t} (text) VALUES ($1)"), text)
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
	testSQLServer(t, "postgres", "password authentication failed")
}

func TestMySQL(t *testing.T) {
	needServers(t)
	t.Parallel()
	testSQLServer(t, "mysql", "Access denied")
}

func testSQLServer(t *testing.T, server, wrongPassword string) {
	t.Run("a wrong password", func(t *testing.T) {
		r := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}
		mustSay(t, r.write(sqlsink.Config{DB: r.open("wrong", nil)}, "a"), wrongPassword)
	})
	t.Run("fewest rights", func(t *testing.T) { testSQLFewestRights(t, server) })
	t.Run("a read-only connection", func(t *testing.T) { testSQLReadOnlyConnection(t, server) })
	t.Run("a frozen owner", func(t *testing.T) { testSQLFrozenOwner(t, server) })
	testSQL(t, server)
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
			return connecttest.Destination[string]{
				Open: open, Value: strings.Clone, Texts: func() []string { return r.output(t) },
				RemoveMarker: func() { must(db.Exec(r.spell("DELETE FROM actord_markers WHERE sink = '{t}'"))) },
			}
		})
	})
	t.Run("refused rows", func(t *testing.T) {
		r, texts := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}, []string{"a", "bad\u00e9", "b", "c", "unwanted", "bad too", "d"}
		config := func(letters string) sqlsink.Config {
			return sqlsink.Config{DB: r.open("secret", nil), DeadLetters: letters}
		}
		// A table that is missing is no fault of the values.
		mustSay(t, r.write(config(r.Name+"_dead"), texts...), r.Name, map[string]string{"sqlite": "no such table", "postgres": "does not exist", "mysql": "doesn't exist"}[server])
		r.setUp(t)
		constraint := map[string]string{"sqlite": "constraint", "postgres": "constraint", "mysql": "CONSTRAINT"}[server]
		mustSay(t, r.write(config(""), texts...), `the value "badé"`, constraint, "DeadLetters")
		mustSay(t, r.write(config("x; DROP TABLE y"), texts...), "tables with names such as")
		check(t, r.write(config(r.Name+"_dead"), texts...))
		if got := r.output(t); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
			t.Errorf("the table has %q", got)
		}
		mustHave(t, r.column("SELECT value FROM "+r.Name+"_dead WHERE lower(error) LIKE '%constraint%' OR error = 'it is unwanted'"), `"badé"`, `"unwanted"`, `"bad too"`)
	})
	t.Run("errors", func(t *testing.T) { testSQLErrors(t, server) })
	testFaults(t, server)
}
