package servers_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/actord/actord/qos"
	sqlsink "github.com/actord/actord/runtime/connect/sql"
	"github.com/actord/actord/runtime/flow"
)

// sqlCase writes its values with one statement, to a new table {t} that has a column v.
type sqlCase struct {
	name, servers string
	setUp         []string // by default, the table is made with that column alone
	statement     string
	extra         []any
	values        []string // by default a, b and c
	flatten       bool     // the function keeps only the text of its error

	stops string // a part of the job's error, or else
	dead  string // the one value that is a dead letter
}

const sqlAll = "sqlite postgres mysql"

var sqlCases = []sqlCase{
	{name: "a syntax error", servers: sqlAll, statement: "INSERT INTO {t} VALUE S ($1)", stops: "syntax"},
	{name: "a syntax error as text", servers: sqlAll, statement: "INSERT INTO {t} VALUE S ($1)", flatten: true, stops: "syntax"},
	{name: "a missing column", servers: sqlAll, statement: "INSERT INTO {t} (absent) VALUES ($1)", stops: "absent"},
	{name: "an argument too many", servers: "postgres mysql", statement: "INSERT INTO {t} VALUES ($1)", extra: []any{1}, values: []string{"a"}, stops: "argument"},
	{name: "an argument too few", servers: sqlAll, statement: "INSERT INTO {t} VALUES (coalesce($1, $2))", values: []string{"a"}, stops: "argument"},
	{name: "an argument of no usable type", servers: sqlAll, statement: "INSERT INTO {t} VALUES (coalesce($1, $2))", extra: []any{struct{}{}}, stops: "struct {}"},
	{
		name: "a column that is left out", servers: sqlAll, setUp: []string{"CREATE TABLE {t} (v TEXT, needed INT NOT NULL)"},
		statement: "INSERT INTO {t} (v) VALUES ($1)", stops: "needed",
	},
	{
		name: "arguments in the wrong order", servers: "postgres mysql", setUp: []string{"CREATE TABLE {t} (n INT, v TEXT)"},
		statement: "INSERT INTO {t} VALUES ($1, $2)", extra: []any{"1"}, stops: "its statement seems wrong",
	},
	{
		name: "an upsert with one key twice", servers: "postgres", setUp: []string{"CREATE TABLE {t} (v TEXT PRIMARY KEY)"}, values: []string{"a"},
		statement: "INSERT INTO {t} VALUES ($1), ($1) ON CONFLICT (v) DO UPDATE SET v = excluded.v", stops: "a second time",
	},
	{
		name: "a table without transactions", servers: "mysql", setUp: []string{"CREATE TABLE {t} (v TEXT) ENGINE = MyISAM"},
		statement: "INSERT INTO {t} VALUES ($1)", stops: "InnoDB",
	},

	{name: "a NULL", servers: sqlAll, setUp: []string{"CREATE TABLE {t} (v TEXT NOT NULL)"}, statement: "INSERT INTO {t} VALUES (nullif($1, 'a'))", dead: "a"},
	{name: "a check as text", servers: sqlAll, setUp: []string{"CREATE TABLE {t} (v TEXT CHECK (v <> 'b'))"}, statement: "INSERT INTO {t} VALUES ($1)", flatten: true, dead: "b"},
	{
		name: "a text too long", servers: "postgres mysql", setUp: []string{"CREATE TABLE {t} (v VARCHAR(1))"},
		statement: "INSERT INTO {t} VALUES ($1)", values: []string{"a", "long", "c"}, dead: "long",
	},
	{name: "no number", servers: "postgres mysql", setUp: []string{"CREATE TABLE {t} (v INT)"}, statement: "INSERT INTO {t} VALUES ($1)", values: []string{"1", "x", "3"}, dead: "x"},
	{name: "no JSON", servers: "sqlite", statement: "INSERT INTO {t} VALUES (json($1))", values: []string{"{}", "{", "[]"}, dead: "{"},
	{name: "no tsquery", servers: "postgres", statement: "INSERT INTO {t} SELECT $1::text WHERE to_tsquery($1) IS NOT NULL", values: []string{"a", "x ! ! y", "c"}, dead: "x ! ! y"},
	{
		name: "RAISE with a code of the user's", servers: "postgres", statement: "INSERT INTO {t} VALUES ({t}_vet($1))", dead: "b",
		setUp: []string{"CREATE TABLE {t} (v TEXT)", `CREATE FUNCTION {t}_vet(v text) RETURNS text LANGUAGE plpgsql AS
			$$ BEGIN IF v = 'b' THEN RAISE 'no' USING ERRCODE = 'U0001'; END IF; RETURN v; END $$`},
	},
	{
		name: "SIGNAL", servers: "mysql", statement: "INSERT INTO {t} VALUES ($1)", dead: "b",
		setUp: []string{"CREATE TABLE {t} (v TEXT)", "CREATE TRIGGER {t}_vet BEFORE INSERT ON {t} FOR EACH ROW IF NEW.v = 'b' THEN SIGNAL SQLSTATE 'U0001'; END IF"},
	},
	{
		name: "a trigger that rolls back", servers: "sqlite", statement: "INSERT INTO {t} VALUES ($1)", dead: "b",
		setUp: []string{"CREATE TABLE {t} (v TEXT)", "CREATE TRIGGER vet BEFORE INSERT ON {t} WHEN NEW.v = 'b' BEGIN SELECT RAISE(ROLLBACK, 'no'); END"},
	},
	{
		name: "a deferred constraint", servers: "sqlite postgres", statement: "INSERT INTO {t} VALUES ($1)", values: []string{"a", "a", "c", "b", "a"}, dead: "b",
		setUp: []string{
			"CREATE TABLE {t}_known (v TEXT PRIMARY KEY)", "INSERT INTO {t}_known VALUES ('a'), ('c')",
			"CREATE TABLE {t} (v TEXT REFERENCES {t}_known DEFERRABLE INITIALLY DEFERRED)",
		},
	},
	{
		name: "a value that needs several rows of letters", servers: "mysql", statement: "INSERT INTO {t} VALUES ($1)",
		values: []string{"a", strings.Repeat("é", 600_000), "c"}, dead: strings.Repeat("é", 600_000),
	},
}

func testSQLErrors(t *testing.T, server string) {
	for _, c := range sqlCases {
		if strings.Contains(c.servers, server) {
			t.Run(c.name, func(t *testing.T) { c.run(t, sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}) })
		}
	}
}

func (c sqlCase) run(t *testing.T, r sqlRig) {
	db, f := r.open("secret", nil), flow.New(r.Name, qos.Linear(1), flow.Durable(flow.CheckpointEvery(time.Hour))) // so that there is one commit
	defer func() { check(t, db.Close()) }()
	if c.setUp == nil {
		c.setUp = []string{"CREATE TABLE {t} (v TEXT)"}
	}
	if c.values == nil {
		c.values = []string{"a", "b", "c"}
	}
	for _, statement := range c.setUp {
		must(db.Exec(r.spell(statement)))
	}
	sqlsink.Sink(flow.FromSlice(f, "in", c.values), "out", sqlsink.Config{DB: db, DeadLetters: r.Name + "_dead"}, func(ctx context.Context, tx *sql.Tx, v string) error {
		_, err := tx.ExecContext(ctx, r.spell(c.statement), append([]any{v}, c.extra...)...)
		if err != nil && c.flatten {
			return errors.New("inserting: " + err.Error())
		}
		return err
	})
	err := run(r.Dir, f)
	letters := r.column("SELECT value FROM " + r.Name + "_dead ORDER BY error")
	if c.stops != "" {
		mustSay(t, err, c.stops)
		mustHave(t, letters)
		return
	}
	check(t, err)
	mustHave(t, []string{strings.Join(letters, "")}, `"`+c.dead+`"`)
	mustHave(t, r.column("SELECT v FROM "+r.Name), slices.DeleteFunc(slices.Clone(c.values), func(v string) bool { return v == c.dead })...)
}

// testSQLReadOnlyConnection has the pool keep a connection that can never write, as after a failover.
func testSQLReadOnlyConnection(t *testing.T, server string) {
	r := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}
	r.setUp(t)
	db := r.open("secret", nil)
	db.SetMaxOpenConns(1)
	must(db.Exec(map[string]string{"postgres": "SET default_transaction_read_only = on", "mysql": "SET SESSION TRANSACTION READ ONLY"}[server]))
	check(t, r.write(sqlsink.Config{DB: db}, "a"))
	mustHave(t, r.output(t), "a")
}

// testSQLFrozenOwner has one owner stop in a transaction, holding the marker's row.
func testSQLFrozenOwner(t *testing.T, server string) {
	r := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}
	r.setUp(t)
	db := r.open("secret", nil)
	defer func() { check(t, db.Close()) }()
	frozen, thawed := make(chan struct{}), make(chan struct{})
	open := sqlsink.Committer(sqlsink.Config{DB: db}, func(ctx context.Context, tx *sql.Tx, text string) error {
		if text == "frozen" {
			close(frozen)
			<-thawed
		}
		return r.insert(ctx, tx, text)
	})
	commit := func(text string) error {
		owner := open(flow.Site{Flow: r.Name, Stage: "out", Durable: true, TakeOver: 2 * time.Second})
		if err := owner.Fence(t.Context()); err != nil {
			return err
		}
		return owner.Commit(t.Context(), flow.Commit[string]{Values: []string{text}, Marker: flow.Marker{Lineage: text, Checkpoint: 1}})
	}
	var first sync.WaitGroup
	first.Go(func() {
		if err := commit("frozen"); err == nil || errors.Is(err, flow.ErrRefused) {
			t.Errorf("the frozen owner's commit gave %v", err)
		}
	})
	<-frozen
	err := commit("next")
	close(thawed)
	first.Wait()
	check(t, err)
	mustHave(t, r.output(t), "next")
}

// testSQLFewestRights grants what docs/sql.md lists, for tables that exist.
func testSQLFewestRights(t *testing.T, server string) {
	r := sqlRig{Server: server, Name: unique(), Dir: t.TempDir()}
	r.setUp(t)
	config := sqlsink.Config{DB: r.open("secret", nil), Markers: r.Name + "_markers", DeadLetters: r.Name + "_dead"}
	check(t, r.write(config, "a"))
	r.use(func(db *sql.DB) {
		user := map[string]string{"postgres": "{t}", "mysql": "{t}@'127.0.0.1'"}[server]
		must(db.Exec(r.spell("CREATE USER " + user + map[string]string{"postgres": " PASSWORD", "mysql": " IDENTIFIED BY"}[server] + " 'secret'")))
		for _, rights := range []string{"SELECT, INSERT, UPDATE ON {t}_markers", "SELECT, INSERT ON {t}_dead", "INSERT ON {t}"} {
			must(db.Exec(r.spell(fmt.Sprintf("GRANT %s TO %s", rights, user))))
		}
	})
	config.DB = r.openAs(r.Name, "secret", nil)
	check(t, r.write(config, "a", "bad", "b"))
	mustHave(t, r.output(t), "a", "b")
}

// sqlMuffler is a driver that keeps only the text of its database's errors.
type sqlMuffler struct{}

type sqlMuffledConn struct{ driver.Conn }

func (sqlMuffler) Driver() driver.Driver { return &sqlite.Driver{} }

func (m sqlMuffler) Connect(context.Context) (driver.Conn, error) {
	conn, err := m.Driver().Open(":memory:")
	return sqlMuffledConn{conn}, err
}

func (m sqlMuffledConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := m.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	return result, nil
}

func TestSQLRefusesADriverWhoseErrorsSayNothing(t *testing.T) {
	r := sqlRig{Server: "sqlite", Name: unique(), Dir: t.TempDir()}
	mustSay(t, r.write(sqlsink.Config{DB: sql.OpenDB(sqlMuffler{})}, "a"), "cannot be classified", "modernc.org/sqlite")
}
