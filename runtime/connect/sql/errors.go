package sql

import (
	"errors"
	"reflect"
	"regexp"
	"strconv"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// cause is what an error is of, which decides what the sink does about it.
type cause int

const (
	// ofUnknown is no database's or driver's. It is the connection's or, if that still works, write's own.
	ofUnknown cause = iota
	// ofMoment will pass, so the transaction is tried again.
	ofMoment
	// ofSetup is of a statement, a table or a right, so the job stops.
	ofSetup
	// ofValue is of one value, which becomes a dead letter.
	ofValue
	// ofEither is taken for a value's, but a wrong statement gives it too, as when it leaves out a column.
	ofEither
)

// verdict is what an error means. Errors of one kind have the same code.
type verdict struct {
	cause cause
	code  string
}

func (v verdict) blamesValue() bool { return v.cause == ofValue || v.cause == ofEither }

// judge classifies an error. It reads drivers' errors by their methods and fields, so that a program links only its own driver.
func judge(err error) verdict {
	if err == nil {
		return verdict{}
	}
	if d, v := recognize(err); d != nil {
		return v
	}
	if remote.IsBadCertificate(err) {
		return verdict{cause: ofSetup}
	}
	return judgeText(err.Error())
}

// recognize returns the dialect and the verdict of a database's error, or nil and the zero verdict.
func recognize(err error) (*dialect, verdict) {
	if stated, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok && len(stated.SQLState()) == 5 {
		text := func(name string) string { return fieldOf[string](stated, name) }
		e := postgresError{state: stated.SQLState(), message: stated.Error(), where: text("Where"), file: text("File"), routine: text("Routine")}
		return postgres, verdict{cause: e.cause(), code: e.state}
	}
	if coded, ok := errors.AsType[interface {
		error
		Code() int
	}](err); ok && sqliteCode.MatchString(coded.Error()) { // an error of write's own may have a Code too
		return sqlite, verdict{cause: sqliteCause(coded.Code(), coded.Error()), code: strconv.Itoa(coded.Code())}
	}
	if number, state := findMySQL(err); number != 0 {
		return mysql, verdict{cause: mysqlCause(int(number), state), code: strconv.Itoa(int(number))}
	}
	return nil, verdict{}
}

// fieldOf returns an exported field of an error's struct, or zero if it has none of that name and type.
func fieldOf[T any](err error, name string) (value T) {
	v := reflect.Indirect(reflect.ValueOf(err))
	if v.Kind() != reflect.Struct {
		return value
	}
	if field, ok := v.Type().FieldByName(name); ok && len(field.Index) == 1 {
		value, _ = v.Field(field.Index[0]).Interface().(T)
	}
	return value
}

// findMySQL looks through an error's tree for a MySQLError of go-sql-driver/mysql, which has no methods to know it by.
func findMySQL(err error) (number uint16, state string) {
	if number := fieldOf[uint16](err, "Number"); number != 0 {
		state := fieldOf[[5]byte](err, "SQLState")
		return number, string(state[:])
	}
	if joined, ok := any(err).(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			if number, state := findMySQL(inner); number != 0 {
				return number, state
			}
		}
	}
	if inner := errors.Unwrap(err); inner != nil {
		return findMySQL(inner)
	}
	return 0, ""
}

// The texts of databases' errors, for when write has kept only the text of one.
var (
	postgresText = regexp.MustCompile(`(?s)(?:ERROR|FATAL): .*\(SQLSTATE (\w{5})\)`)
	mysqlText    = regexp.MustCompile(`Error (\d{4}) \((\w{5})\): `)
	sqliteCode   = regexp.MustCompile(` \(\d+\)`)
	sqliteText   = regexp.MustCompile(`(?s)(?:SQL logic error|constraint failed|datatype mismatch|database is locked|database table is locked|` +
		`database or disk is full|disk I/O error|attempt to write a readonly database).* \((\d+)\)`)
)

// Errors that database/sql and drivers make by themselves have no types, and are known only by their texts.
var (
	wrongType     = regexp.MustCompile(`sql: converting argument \S+ type: unsupported type`)
	wrongArgument = regexp.MustCompile(`failed to encode args\[|sql: converting argument |sql: Scan error on column|` +
		`packet for query is too large|extended protocol limited to`)
	wrongCall = regexp.MustCompile(`expected \d+ arguments, got \d|sql: expected \d+ destination arguments|mismatched param and argument count|` +
		`missing argument with index|missing named argument|argument count mismatch|got \d+ parameters but the statement requires|` +
		`insufficient arguments$|unused argument: \d|StrictNamedArgs|does not support the use of Named Parameters|` +
		`invalid driver\.Value type|LastInsertId is not supported|sql: Scan called without calling Next|sql: database is closed|` +
		`this user requires .* authentication|TLS requested but server`)
	// A statement that runs out of time says nothing of its value.
	outOfTime = regexp.MustCompile(`context deadline exceeded|context canceled`)
)

func judgeText(text string) verdict {
	if wrongType.MatchString(text) {
		return verdict{cause: ofSetup}
	}
	// This comes early since its text quotes the value, which must not be read as an error.
	if kind := wrongArgument.FindString(text); kind != "" {
		return verdict{cause: ofEither, code: kind}
	}
	if m := postgresText.FindStringSubmatch(text); m != nil {
		return verdict{cause: postgresError{state: m[1], message: text}.cause(), code: m[1]}
	}
	if m := mysqlText.FindStringSubmatch(text); m != nil {
		number, _ := strconv.Atoi(m[1]) // it is four digits
		return verdict{cause: mysqlCause(number, m[2]), code: m[1]}
	}
	if m := sqliteText.FindStringSubmatch(text); m != nil {
		if code, err := strconv.Atoi(m[1]); err == nil {
			return verdict{cause: sqliteCause(code, text), code: m[1]}
		}
	}
	switch {
	case wrongCall.MatchString(text):
		return verdict{cause: ofSetup}
	case outOfTime.MatchString(text):
		return verdict{cause: ofMoment}
	}
	return verdict{}
}
