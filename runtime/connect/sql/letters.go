package sql

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// suspicious is how many values must fail alike, with none written, for the statement to be blamed.
const suspicious = 3

// record is how a sink's values have fared in this run. Some errors, such as a NULL where none is allowed,
// come from a bad value and from a wrong statement alike. A value that is written shows that the statement can work.
type record struct {
	written bool
	// alike counts the latest values that failed with such an error, all with one code.
	alike   int
	code    string
	failure error
}

func (r *record) fail(failure error) {
	v := judge(failure)
	if v.cause != ofEither {
		return
	}
	if v.code != r.code {
		r.alike, r.code = 0, v.code
	}
	r.alike++
	r.failure = failure
}

// check fails if the statement is to blame.
func (r *record) check() error {
	if r.written || r.alike < suspicious {
		return nil
	}
	return remote.Refuse(fmt.Errorf("its statement seems wrong, since no value has been written and %d have failed alike: %w; "+
		"if the values are at fault, have the function check for that, and return an error of its own", r.alike, r.failure))
}

// bury writes a dead letter, in several rows if it is too large for one.
func (t *transaction[T]) bury(ctx context.Context, v T, failure error) error {
	text, err := json.Marshal(v)
	if err != nil {
		text = fmt.Appendf(nil, "%+v", v)
	}
	if t.DeadLetters == "" {
		return remote.Refuse(fmt.Errorf("the value %.200s: %w; to set such values aside, give the sql.Config DeadLetters", text, failure))
	}
	t.record.fail(failure)
	t.letters++
	t.lastFailure = failure

	insert := t.db.spell("INSERT INTO " + t.DeadLetters + " (sink, failed_at, value, error) VALUES ($1, $2, $3, $4)")
	parts := cut(storable(string(text)), t.db.maxLetter)
	for i, part := range parts {
		cause := fmt.Sprintf("%.10000s", storable(failure.Error())) // it may quote the value
		if len(parts) > 1 {
			cause = fmt.Sprintf("part %d/%d: %s", i+1, len(parts), cause)
		}
		if _, err := t.tx.ExecContext(ctx, insert, t.Name, t.commit.At.UTC().Format(time.RFC3339), part, cause); err != nil {
			return fmt.Errorf("writing a dead letter to %s: %w", t.DeadLetters, err)
		}
		t.db.patience.Progress()
	}
	return nil
}

// trouble is not nil if every value of the commit is a dead letter.
func (t *transaction[T]) trouble() error {
	if t.letters == 0 || t.letters < len(t.commit.Values) {
		return nil
	}
	return fmt.Errorf("all of the last commit has gone to %s: %.300s", t.DeadLetters, t.lastFailure.Error())
}

func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\0`), "\ufffd")
}

// cut divides valid UTF-8 into parts of at most size bytes, which must be at least 4, between characters.
func cut(text string, size int) (parts []string) {
	for len(text) > size {
		end := size
		for !utf8.RuneStart(text[end]) {
			end--
		}
		parts = append(parts, text[:end])
		text = text[end:]
	}
	return append(parts, text)
}
