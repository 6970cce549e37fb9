// Package sql runs statements for each value of a stream: exactly once in a [flow.Durable] flow, in one
// transaction with its checkpoint's marker, and at least once in any other. It is for PostgreSQL and SQLite,
// through any driver of database/sql.
package sql

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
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

// Sink ends a stream in a database. It calls write for each value, in order, and again if
// the transaction does not commit. So write must do nothing but use tx, and must not end that.
//
// If write fails for a cause that will pass, such as a deadlock or an outage, the transaction is tried
// again. If its statement is wrong, the job fails. Any other error is the value's: a broken constraint, or one of write's own.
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
		c.Markers, c.Name, c.Timeout = cmp.Or(c.Markers, "actord_markers"), cmp.Or(c.Name, remote.Name(site)), cmp.Or(c.Timeout, remote.DefaultTimeout)
		return &sink[T]{Config: c, write: write, durable: site.Durable, takeOver: site.TakeOver}
	}
}

// sink is the flow.Committer of a Config. Fencing counts up the epoch in its row, which each transaction first locks.
type sink[T any] struct {
	Config
	write    func(context.Context, *sql.Tx, T) error
	durable  bool
	epoch    int64
	takeOver time.Duration
	expires  bool // its transactions can be told to end if this node freezes
}

func (s *sink[T]) String() string                            { return "the database" }
func (s *sink[T]) Prepare(_ context.Context, v T) (T, error) { return v, nil }
func (s *sink[T]) Close() error                              { return nil }

// idleLimit is PostgreSQL's. Without it a frozen owner's lock on the row would keep the next out.
const idleLimit = "idle_in_transaction_session_timeout"

var tableName = regexp.MustCompile(`^[\pL_][\pL\d_]*(\.[\pL_][\pL\d_]*)?$`)

// attempt runs something that talks to the database, for as long as that makes progress.
func (s *sink[T]) attempt(ctx context.Context, do func(context.Context, *remote.Patience) error) error {
	if s.DB == nil || s.Timeout < 0 || !tableName.MatchString(s.Markers) || !tableName.MatchString(cmp.Or(s.DeadLetters, "none")) {
		return remote.Refuse(errors.New("a sql.Config takes a DB, no negative Timeout, and tables with names such as letters or shop.letters"))
	}
	ctx, patience := remote.Wait(ctx, s.Timeout)
	defer patience.Stop()
	err := remote.Explain(ctx, do(ctx, patience))
	if cause := causeOf(err); cause == ofSetup || cause == ofValue {
		return remote.Refuse(err)
	}
	return err
}

// makeTable looks first, since even IF NOT EXISTS needs the right to create one. Another sink may be making it too.
func (s *sink[T]) makeTable(ctx context.Context, name, columns string) error {
	exists := func() error {
		_, err := s.DB.ExecContext(ctx, "SELECT 1 FROM "+name+" WHERE 1 = 0")
		return err
	}
	err := exists()
	if err != nil && causeOf(err) != ofMoment {
		if _, err = s.DB.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+name+" ("+columns+")"); err != nil && exists() == nil {
			return nil
		}
	}
	return err
}

func (s *sink[T]) makeMarkers(ctx context.Context) error {
	return s.makeTable(ctx, s.Markers, "sink TEXT PRIMARY KEY, epoch BIGINT NOT NULL, marker TEXT NOT NULL")
}

func markerText(marker flow.Marker) string {
	text, _ := json.Marshal(marker) // it has nothing that can fail
	return string(text)
}

func (s *sink[T]) Marker(ctx context.Context) (marker flow.Marker, err error) {
	err = s.attempt(ctx, func(ctx context.Context, _ *remote.Patience) error {
		if err := s.makeMarkers(ctx); err != nil {
			return err
		}
		var text string
		err := s.DB.QueryRowContext(ctx, "SELECT marker FROM "+s.Markers+" WHERE sink = $1", s.Name).Scan(&text)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err == nil && (json.Unmarshal([]byte(text), &marker) != nil || markerText(marker) != text) {
			return remote.Refuse(fmt.Errorf("the row %q of %s has no marker, but %.80q", s.Name, s.Markers, text))
		}
		return err
	})
	return marker, err
}

func (s *sink[T]) Fence(ctx context.Context) error {
	return s.attempt(ctx, func(ctx context.Context, _ *remote.Patience) (err error) {
		if s.DeadLetters != "" {
			err = s.makeTable(ctx, s.DeadLetters, "sink TEXT NOT NULL, failed_at TEXT NOT NULL, value TEXT NOT NULL, error TEXT NOT NULL")
		}
		if err != nil || !s.durable {
			return cmp.Or(err, s.DB.PingContext(ctx))
		}
		if err := s.makeMarkers(ctx); err != nil {
			return err
		}
		if s.takeOver > 0 {
			if _, err = s.DB.ExecContext(ctx, "SHOW "+idleLimit); causeOf(err) == ofMoment {
				return err
			}
			s.expires = err == nil
		}
		return s.DB.QueryRowContext(ctx, "INSERT INTO "+s.Markers+" AS m (sink, epoch, marker) VALUES ($1, 1, $2) "+
			"ON CONFLICT (sink) DO UPDATE SET epoch = m.epoch + 1 RETURNING epoch", s.Name, markerText(flow.Marker{})).Scan(&s.epoch)
	})
}

func (s *sink[T]) Commit(ctx context.Context, c flow.Commit[T]) error {
	return s.attempt(ctx, func(ctx context.Context, patience *remote.Patience) error {
		tx, err := s.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // which does nothing after a commit
		if s.expires {
			_, err = tx.ExecContext(ctx, fmt.Sprintf("SET LOCAL %s = %d", idleLimit, s.takeOver.Milliseconds()))
		}
		if s.durable && err == nil {
			err = s.moveMarker(ctx, tx, c)
		}
		if err == nil {
			err = (&transaction[T]{s, tx, patience, c.At}).writeAll(ctx, c.Values)
		}
		if err != nil {
			return err
		}
		return tx.Commit()
	})
}

func (s *sink[T]) moveMarker(ctx context.Context, tx *sql.Tx, c flow.Commit[T]) error {
	result, err := tx.ExecContext(ctx, "UPDATE "+s.Markers+" SET marker = $1 WHERE sink = $2 AND epoch = $3 AND marker = $4",
		markerText(c.Marker), s.Name, s.epoch, markerText(c.After))
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n != 1 {
		return cmp.Or(err, errors.New("another writer has been there"))
	}
	return nil
}
