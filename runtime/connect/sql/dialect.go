package sql

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// dialect is what differs between databases in the sink's own statements.
type dialect struct {
	// markers and letters follow CREATE TABLE and the table's name.
	markers, letters string
	// fence follows INSERT INTO and the name of the markers' table. It adds a sink's row, or counts up its epoch.
	fence string
	// positional says that parameters are written ?, and not $1.
	positional bool
	// isServer says that a connection can be thrown away. With SQLite in memory, the database would go with it.
	isServer bool
	// maxName is the most bytes in the name of a sink's row, and maxLetter in the value of a dead letter's row.
	maxName, maxLetter int
	// limitIdling has the server end a transaction whose client is silent for a time. If that setting would
	// outlast the transaction, unlimitIdling takes it back.
	limitIdling   func(time.Duration) string
	unlimitIdling string
	// checkDeferred fails if the transaction has broken a deferred constraint, or else counts the rows that
	// break one, old rows included. It is nil if the database has no such constraints.
	checkDeferred func(context.Context, *sql.Tx) (violations int, err error)
	// checkAtomic fails if the transaction has changed something that a rollback would not undo. It is nil if nothing can.
	checkAtomic func(context.Context, *sql.Tx) error
}

const (
	standardMarkers = "(sink TEXT PRIMARY KEY, epoch BIGINT NOT NULL, marker TEXT NOT NULL)"
	standardLetters = "(sink TEXT NOT NULL, failed_at TEXT NOT NULL, value TEXT NOT NULL, error TEXT NOT NULL)"
	standardFence   = "AS m (sink, epoch, marker) VALUES ($1, 1, $2) ON CONFLICT (sink) DO UPDATE SET epoch = m.epoch + 1"
)

var postgres = &dialect{
	markers: standardMarkers, letters: standardLetters, fence: standardFence,
	isServer: true, maxName: math.MaxInt, maxLetter: 256 << 20,
	limitIdling: func(limit time.Duration) string {
		return fmt.Sprint("SET LOCAL idle_in_transaction_session_timeout = ", limit.Milliseconds())
	},
	checkDeferred: func(ctx context.Context, tx *sql.Tx) (int, error) {
		if _, err := tx.ExecContext(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			return 0, err
		}
		_, err := tx.ExecContext(ctx, "SET CONSTRAINTS ALL DEFERRED")
		return 0, err
	},
}

var sqlite = &dialect{
	markers: standardMarkers, letters: standardLetters, fence: standardFence,
	maxName: math.MaxInt, maxLetter: 256 << 20,
	checkDeferred: func(ctx context.Context, tx *sql.Tx) (violations int, err error) {
		err = tx.QueryRowContext(ctx, "SELECT count(*) FROM pragma_foreign_key_check").Scan(&violations)
		return violations, err
	},
}

var mysql = &dialect{
	// Names are binary, since the default collation would take "Out" and "out" for one sink.
	markers: "(sink VARBINARY(767) PRIMARY KEY, epoch BIGINT NOT NULL, marker VARBINARY(255) NOT NULL) ENGINE = InnoDB",
	letters: "(sink TEXT NOT NULL, failed_at TEXT NOT NULL, value LONGTEXT NOT NULL, error LONGTEXT NOT NULL) ENGINE = InnoDB CHARACTER SET utf8mb4",
	fence:   "(sink, epoch, marker) VALUES ($1, 1, $2) ON DUPLICATE KEY UPDATE epoch = epoch + 1",

	positional: true, isServer: true, maxName: 767,
	maxLetter: 1 << 20, // well within any usual max_allowed_packet
	limitIdling: func(limit time.Duration) string {
		return fmt.Sprint("SET @actord_wait_timeout = @@SESSION.wait_timeout, SESSION wait_timeout = ", max(1, int64(limit/time.Second)))
	},
	unlimitIdling: "SET SESSION wait_timeout = @actord_wait_timeout",
	checkAtomic:   checkMySQLEngines,
}

// checkMySQLEngines rolls back nothing, for the warning that comes if the transaction has changed a table such as MyISAM's.
func checkMySQLEngines(ctx context.Context, tx *sql.Tx) error {
	const incompleteRollback = 1196
	const advice = "remove the rows of this attempt, and give the table ENGINE = InnoDB"
	for _, statement := range []string{"SAVEPOINT actord_engines", "ROLLBACK TO SAVEPOINT actord_engines"} {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	warnings, err := tx.QueryContext(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	defer func() { _ = warnings.Close() }()
	for warnings.Next() {
		var level, message string
		var code int
		if err := warnings.Scan(&level, &code, &message); err != nil {
			return err
		}
		if code == incompleteRollback {
			return remote.Refuse(fmt.Errorf("it has written to a table that has no transactions (%s); %s", message, advice))
		}
	}
	return warnings.Err()
}

var parameter = regexp.MustCompile(`\$\d`)

// spell puts one of the sink's statements into the dialect. It must use each parameter once, in order.
func (d *dialect) spell(statement string) string {
	if d.positional {
		return parameter.ReplaceAllString(statement, "?")
	}
	return statement
}

// detect tells the dialect from the error that a missing column gives. That tests what the sink
// depends on, which a driver's name would not: it may be wrapped, or may hide its database's codes.
func detect(ctx context.Context, conn *sql.Conn) (*dialect, error) {
	_, failure := conn.ExecContext(ctx, "SELECT actord_tests_errors")
	d, v := recognize(failure)
	if d == postgres && v.code == "42703" || d == mysql && v.code == "1054" || d == sqlite && strings.Contains(failure.Error(), "no such column") {
		return d, nil
	}
	if d != nil && !strings.Contains(strings.ToLower(failure.Error()), "actord_tests_errors") {
		return nil, failure // the database had another complaint
	}
	// If the connection works, the error was no accident.
	if _, err := conn.ExecContext(ctx, "SELECT 1"); err != nil {
		return nil, err
	}
	return nil, remote.Refuse(fmt.Errorf("the errors of its driver cannot be classified, so an outage could not be told from a bad value "+
		"(a missing column gave a %T); use pgx or lib/pq, go-sql-driver/mysql, or modernc.org/sqlite", failure))
}
