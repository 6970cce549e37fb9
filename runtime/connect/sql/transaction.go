package sql

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// transaction writes the values of one commit.
type transaction[T any] struct {
	*sink[T]
	tx       *sql.Tx
	patience *remote.Patience
	at       time.Time
}

// writeAll goes back to a savepoint when a value fails, and writes those before it again. One for each value would be slow.
func (t *transaction[T]) writeAll(ctx context.Context, values []T) error {
	for len(values) > 0 {
		written, failure, err := t.try(ctx, values)
		if err != nil || failure == nil {
			return err
		}
		if err := t.writeAll(ctx, values[:written]); err != nil {
			return err
		}
		if err := t.bury(ctx, values[written], failure); err != nil {
			return err
		}
		values = values[written+1:]
	}
	return nil
}

// try writes all the values or, if one of them is at fault, none. It then returns how many came before that one, and its failure.
func (t *transaction[T]) try(ctx context.Context, values []T) (written int, failure, err error) {
	if _, err := t.tx.ExecContext(ctx, "SAVEPOINT actord"); err != nil {
		return 0, nil, err
	}
	for ; written < len(values); written++ {
		if failure = t.write(ctx, t.tx, values[written]); failure != nil {
			break
		}
		t.patience.Progress()
	}
	if failure != nil {
		if cause := causeOf(failure); cause == ofMoment || cause == ofSetup {
			return 0, nil, failure
		}
		// That this works shows that an error of no known kind was not the connection's.
		if _, err := t.tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT actord"); err != nil {
			return 0, nil, failure
		}
	}
	if _, err = t.tx.ExecContext(ctx, "RELEASE SAVEPOINT actord"); failure == nil && ctx.Err() == nil && (errors.Is(err, sql.ErrTxDone) || stateOf(err) == "25P02") {
		err = remote.Refuse(fmt.Errorf("its function has ended the transaction, or has not returned a statement's error: %w", err))
	}
	return written, failure, err
}

func (t *transaction[T]) bury(ctx context.Context, v T, failure error) error {
	text, err := json.Marshal(v)
	if err != nil {
		text = fmt.Appendf(nil, "%+v", v)
	}
	if t.DeadLetters == "" {
		return remote.Refuse(fmt.Errorf("the value %.200s: %w; to set such values aside, give the sql.Config DeadLetters", text, failure))
	}
	storable := func(text string) string { return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\0`), "\ufffd") }
	_, err = t.tx.ExecContext(ctx, "INSERT INTO "+t.DeadLetters+" (sink, failed_at, value, error) VALUES ($1, $2, $3, $4)",
		t.Name, t.at.UTC().Format(time.RFC3339), storable(string(text)), storable(failure.Error()))
	return err
}
