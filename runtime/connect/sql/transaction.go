package sql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// findings is what earlier transactions have shown of a commit.
type findings struct {
	failures map[int]error // by index, of the values whose failure ended a transaction
	deferred bool          // some value breaks a deferred constraint
}

// transaction is one try at a commit.
type transaction[T any] struct {
	*sink[T]
	commit flow.Commit[T]
	known  *findings
	record record

	db         session
	tx         *sql.Tx
	violations int  // of deferred constraints, before the first value
	learned    bool // it has added to the known failures, and so is worth starting again

	letters     int
	lastFailure error
}

// culprit is a value that has failed, by its own fault.
type culprit struct {
	index   int // or unknownValue
	failure error
}

// unknownValue is the index of a culprit that has broken a deferred constraint.
const unknownValue = -1

func (t *transaction[T]) run(ctx context.Context, db session) error {
	return db.transact(ctx, t.site.TakeOver, func(tx *sql.Tx) error {
		t.db, t.tx = db, tx
		if t.site.Durable {
			if err := t.moveMarker(ctx, tx, t.commit); err != nil {
				return err
			}
		}
		if t.known.deferred {
			var err error
			if t.violations, err = db.checkDeferred(ctx, tx); err != nil {
				return err
			}
		}
		if err := t.writeAll(ctx); err != nil {
			return err
		}
		return t.record.check()
	})
}

func (t *transaction[T]) writeAll(ctx context.Context) error {
	from, to := 0, len(t.commit.Values)
	if t.db.checkAtomic == nil || !t.site.Durable {
		return t.writeRange(ctx, from, to)
	}
	// What a table without transactions is given stays there. So the first value of a run goes alone.
	ends := []int{to}
	if !t.record.written && to > 1 {
		ends = []int{1, to}
	}
	for _, end := range ends {
		if err := t.writeRange(ctx, from, end); err != nil {
			return err
		}
		if err := t.db.checkAtomic(ctx, t.tx); err != nil {
			return err
		}
		from = end
	}
	return nil
}

// writeRange goes back to a savepoint when a value fails, and writes those before it again. One for each value would be slow.
func (t *transaction[T]) writeRange(ctx context.Context, from, to int) error {
	for from < to {
		c, err := t.try(ctx, from, to)
		if err != nil || c == nil {
			return err
		}
		if c.index == unknownValue && to-from > 1 {
			half := (from + to) / 2
			if err := t.writeRange(ctx, from, half); err != nil {
				return err
			}
			from = half
			continue
		}
		index := max(c.index, from)
		if err := t.writeRange(ctx, from, index); err != nil {
			return err
		}
		if err := t.bury(ctx, t.commit.Values[index], c.failure); err != nil {
			return err
		}
		from = index + 1
	}
	return nil
}

// try writes all the values of a range or, if it returns a culprit, none.
func (t *transaction[T]) try(ctx context.Context, from, to int) (*culprit, error) {
	if _, err := t.tx.ExecContext(ctx, "SAVEPOINT actord"); err != nil {
		return nil, err
	}
	c := t.writeEach(ctx, from, to)
	if c != nil {
		if err := t.undo(ctx, c); err != nil {
			return nil, err
		}
	}
	_, err := t.tx.ExecContext(ctx, "RELEASE SAVEPOINT actord")
	if ctx.Err() == nil && (errors.Is(err, sql.ErrTxDone) || judge(err).cause == ofSetup) {
		return nil, remote.Refuse(fmt.Errorf("its function has ended the transaction, or has not returned a statement's error: %w", err))
	}
	if err == nil && c == nil {
		t.record.written = true
	}
	return c, err
}

func (t *transaction[T]) writeEach(ctx context.Context, from, to int) *culprit {
	for i := from; i < to; i++ {
		failure := t.known.failures[i]
		if failure == nil {
			failure = t.write(ctx, t.tx, t.commit.Values[i])
		}
		t.db.patience.Progress()
		if failure != nil {
			return &culprit{index: i, failure: failure}
		}
	}
	if !t.known.deferred {
		return nil
	}
	violations, failure := t.db.checkDeferred(ctx, t.tx)
	if failure == nil && violations > t.violations {
		failure = errors.New("a deferred FOREIGN KEY constraint failed")
	}
	if failure != nil {
		return &culprit{index: unknownValue, failure: failure}
	}
	return nil
}

// undo goes back to the savepoint. It fails if the failure was no value's after all, or has cost the transaction.
func (t *transaction[T]) undo(ctx context.Context, c *culprit) error {
	v := judge(c.failure)
	if v.cause == ofMoment || v.cause == ofSetup {
		return c.failure
	}
	// That this works shows that an error of no known kind was not the connection's.
	_, err := t.tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT actord")
	switch {
	case err == nil:
		return nil
	case v.cause == ofUnknown:
		return c.failure
	case c.index != unknownValue && t.known.failures[c.index] == nil:
		// SQLite's RAISE(ROLLBACK) ends the transaction, and so does a packet that is too large for MySQL.
		t.known.failures[c.index] = c.failure
		t.learned = true
	}
	return err
}
