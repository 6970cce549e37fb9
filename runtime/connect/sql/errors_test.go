package sql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
)

type codedError struct{}

func (codedError) Error() string { return "the order has no customer" }
func (codedError) Code() int     { return 404 }

// TestJudge has the errors that are hard to get from a real server.
func TestJudge(t *testing.T) {
	ofMySQL := func(number uint16, state string) error {
		return &mysqldriver.MySQLError{Number: number, SQLState: [5]byte([]byte(state))}
	}
	for _, c := range []struct {
		err  error
		want cause
	}{
		{&pgconn.PgError{Code: "40P01"}, ofMoment},
		{&pgconn.PgError{Code: "53100"}, ofMoment},
		{&pgconn.PgError{Code: "40001", Routine: "exec_stmt_raise"}, ofMoment},
		{&pgconn.PgError{Code: "42501", Routine: "exec_stmt_raise"}, ofValue},
		{&pgconn.PgError{Code: "42501"}, ofSetup},
		{&pgconn.PgError{Code: "0A000", Routine: "RevalidateCachedQuery"}, ofMoment},
		{&pgconn.PgError{Code: "XX000"}, ofEither},
		{errors.New((&pgconn.PgError{Severity: "ERROR", Code: "40P01"}).Error()), ofMoment},
		{ofMySQL(1213, "40001"), ofMoment},
		{ofMySQL(1205, "HY000"), ofMoment},
		{ofMySQL(1290, "HY000"), ofMoment},
		{ofMySQL(1226, "42000"), ofMoment},
		{ofMySQL(1052, "23000"), ofSetup},
		{ofMySQL(3819, "HY000"), ofValue},
		{errors.Join(io.EOF, fmt.Errorf("saving: %w", ofMySQL(1062, "23000"))), ofValue},
		{errors.New("saving: database is locked (5) (SQLITE_BUSY)"), ofMoment},
		{errors.New(`failed to encode args[0]: unable to encode "expected 1 arguments, got 2"`), ofEither},
		{context.DeadlineExceeded, ofMoment},
		{mysqldriver.ErrInvalidConn, ofUnknown},
		{codedError{}, ofUnknown},
	} {
		if got := judge(c.err).cause; got != c.want {
			t.Errorf("%v: got cause %d, and want %d", c.err, got, c.want)
		}
	}
}

func TestTheStatementIsBlamedOnlyWhileNothingHasBeenWritten(t *testing.T) {
	null, tooLong, duplicate := &pgconn.PgError{Code: "23502"}, &pgconn.PgError{Code: "22001"}, &pgconn.PgError{Code: "23505"}
	for name, c := range map[string]struct {
		written, blamed bool
		failures        []error
	}{
		"alike":         {blamed: true, failures: []error{null, null, null}},
		"after a write": {written: true, failures: []error{null, null, null}},
		"too few":       {failures: []error{null, null}},
		"unlike":        {failures: []error{null, tooLong, null}},
		"constraints":   {failures: []error{duplicate, duplicate, duplicate}},
		"its own":       {failures: []error{io.EOF, io.EOF, io.EOF}},
	} {
		r := record{written: c.written}
		for _, failure := range c.failures {
			r.fail(failure)
		}
		if err := r.check(); (err != nil) != c.blamed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	if got := cut("aééé", 4); !slices.Equal(got, []string{"aé", "éé"}) {
		t.Errorf("got %q", got)
	}
}
