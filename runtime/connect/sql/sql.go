// Package sql runs statements for each value of a stream: exactly once in a [flow.Durable] flow, in one
// transaction with its checkpoint's marker, and at least once in any other.
//
// It is for PostgreSQL through pgx or lib/pq, MySQL and MariaDB through go-sql-driver/mysql, and SQLite
// through modernc.org/sqlite. It imports none of them. A driver whose errors it cannot classify is refused.
package sql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"regexp"
	"time"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Config says where to write. Its tables are made if need be.
type Config struct {
	// DB is the caller's to close, once the job has ended. A sink uses one connection at a time.
	DB *sql.DB
	// Markers is the table that has a row for each sink. The default is "actord_markers".
	Markers string
	// Name is that of this sink's row. The default is "actord.FLOW.STAGE".
	Name string
	// DeadLetters is the table for values that cannot be written. Without one, such a value stops the job.
	DeadLetters string
	// Timeout is how long one value may take before the transaction is tried again. The default is 30 s.
	Timeout time.Duration
}

// Sink ends a stream in a database. It calls write for each value, in order, and again if the transaction
// does not commit. So write must do nothing but use tx, must not end that, and must return its errors.
//
// If write fails for a cause that will pass, such as a deadlock or an outage, the transaction is tried again.
// If its statement is wrong, the job fails. A broken constraint, bad data, or an error of write's own is the value's fault.
func Sink[T any](in flow.Stream[T], name string, c Config, write func(ctx context.Context, tx *sql.Tx, v T) error, opts ...flow.Option) {
	flow.CommitTo(in, name, Committer(c, write), opts...)
}

// Committer returns what [Sink] gives to [flow.CommitTo].
func Committer[T any](c Config, write func(context.Context, *sql.Tx, T) error) func(flow.Site) flow.Committer[T] {
	if write == nil {
		return nil
	}
	return func(site flow.Site) flow.Committer[T] {
		c := c
		c.Markers = cmp.Or(c.Markers, "actord_markers")
		c.Name = cmp.Or(c.Name, remote.Name(site))
		c.Timeout = cmp.Or(c.Timeout, remote.DefaultTimeout)
		return &sink[T]{Config: c, write: write, site: site}
	}
}

var tableName = regexp.MustCompile(`^[\pL_][\pL\d_]*(\.[\pL_][\pL\d_]*)?$`)

func (c Config) validate() error {
	if c.DB == nil || c.Timeout < 0 || !tableName.MatchString(c.Markers) || !tableName.MatchString(cmp.Or(c.DeadLetters, "none")) {
		return errors.New("a sql.Config takes a DB, no negative Timeout, and tables with names such as letters or shop.letters")
	}
	return nil
}
