package sql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// session is one attempt's use of one connection.
type session struct {
	*dialect
	conn     *sql.Conn
	patience *remote.Patience
}

// attempt runs something that talks to the database, for as long as that makes progress.
// It returns an error that trying again would not mend as a refusal.
func (s *sink[T]) attempt(ctx context.Context, do func(context.Context, session) error) error {
	if err := s.validate(); err != nil {
		return remote.Refuse(err)
	}
	ctx, patience := remote.Wait(ctx, s.Timeout)
	defer patience.Stop()
	err := remote.Explain(ctx, s.withSession(ctx, patience, do))
	if v := judge(err); v.cause == ofSetup || v.blamesValue() {
		return remote.Refuse(err)
	}
	return err
}

func (s *sink[T]) withSession(ctx context.Context, patience *remote.Patience, do func(context.Context, session) error) error {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // it fails only if the connection has been discarded
	if s.dialect == nil {
		if s.dialect, err = detect(ctx, conn); err != nil {
			return err
		}
	}
	db := session{dialect: s.dialect, conn: conn, patience: patience}
	err = do(ctx, db)
	if err != nil {
		// The pool would offer this connection again, though it may be what is wrong: it
		// may lead to a former primary, or have been opened while the database was read-only.
		db.discard()
	}
	return err
}

func (db session) discard() {
	if db.isServer {
		_ = db.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// transact commits what do has done, unless that fails. If idleLimit is not 0, the server ends the
// transaction once this node has been frozen for so long. Its locks would otherwise keep a successor out.
func (db session) transact(ctx context.Context, idleLimit time.Duration, do func(*sql.Tx) error) error {
	tx, err := db.conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	limited := idleLimit > 0 && db.limitIdling != nil
	if limited {
		if _, err := tx.ExecContext(ctx, db.limitIdling(idleLimit)); err != nil {
			return err
		}
	}
	if err := do(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return commitError{err}
	}
	if limited && db.unlimitIdling != "" {
		if _, err := db.conn.ExecContext(ctx, db.unlimitIdling); err != nil {
			db.discard()
		}
	}
	return nil
}

// commitError is an error of COMMIT itself.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// brokeDeferred reports whether a commit failed for a constraint that was checked only then.
func brokeDeferred(err error) bool {
	_, atCommit := errors.AsType[commitError](err)
	return atCommit && judge(err).blamesValue()
}

// makeTable looks first, since even IF NOT EXISTS needs the right to create one. Another sink may be making it too.
func (db session) makeTable(ctx context.Context, name, definition string) error {
	exists := func() error {
		_, err := db.conn.ExecContext(ctx, "SELECT 1 FROM "+name+" WHERE 1 = 0")
		return err
	}
	err := exists()
	if judge(err).cause != ofSetup {
		return err
	}
	_, err = db.conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+name+" "+definition)
	if err != nil && exists() == nil {
		return nil
	}
	return err
}
