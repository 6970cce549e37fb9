package sql

import (
	"regexp"
	"slices"
	"strings"
)

// This file says what each database's error codes mean for a sink.

// postgresError is what pgx and lib/pq say of one.
type postgresError struct{ state, message, where, file, routine string }

// parsesValue matches the server's source files that parse a value, and report a bad one as a syntax error.
var parsesValue = regexp.MustCompile(`^(tsquery|tsvector|jsonpath|ltree|ltxtquery|hstore|_int_bool|cubescan|segscan)`)

func (e postgresError) cause() cause {
	class := e.state[:2]
	switch {
	case e.state == "08P01" && strings.Contains(e.message, "parameters"): // too many arguments, or too few
		return ofSetup
	case e.state == "25P02" || e.state == "25001": // a statement after a failed one, or one that no transaction may have
		return ofSetup
	case slices.Contains([]string{"08", "25", "26", "40", "53", "55", "57", "58", "72", "F0", "HV"}, class):
		return ofMoment // connections, a database that is read-only, deadlocks, resources, locks and shutdowns
	case e.routine == "exec_stmt_raise": // RAISE, with whatever code
		return ofValue
	case e.state == "0A000" && (e.routine == "RevalidateCachedQuery" || strings.Contains(e.message, "cached plan")):
		return ofMoment // a table has been altered
	case e.state == "XX001" || e.state == "XX002": // corruption, which an operator may mend
		return ofMoment
	case class == "42" && (parsesValue.MatchString(e.file) || strings.Contains(e.where, "portal parameter $")):
		return ofEither
	case slices.Contains([]string{"0A", "0B", "0L", "0P", "21", "24", "28", "2B", "2D", "34", "3B", "3D", "3F", "42"}, class):
		return ofSetup // among them syntax, rights, and 21, an upsert that has one key twice
	case e.state == "23502": // NOT NULL
		return ofEither
	case class == "23" || class == "27" || class == "44" || class == "P0": // constraints
		return ofValue
	}
	return ofEither // data, limits, and the errors of functions and extensions
}

// sqliteRunTime matches those errors with the code ERROR that a value can cause. The rest are of the statement.
var sqliteRunTime = regexp.MustCompile(`SQL logic error: (malformed JSON|bad JSON path|JSON |json_\w+\(\) labels|integer overflow|` +
	`fts5: syntax error|unterminated string|malformed MATCH|LIKE or GLOB pattern|ESCAPE expression)`)

// sqliteCause takes an extended result code.
func sqliteCause(code int, message string) cause {
	const notNull, dataType = 1299, 3091
	if code == notNull || code == dataType || code == 1 && sqliteRunTime.MatchString(message) {
		return ofEither
	}
	switch code & 0xff {
	case 18, 19: // TOOBIG, CONSTRAINT
		return ofValue
	case 20: // MISMATCH
		return ofEither
	case 1, 3, 8, 11, 14, 21, 23, 25, 26: // ERROR, PERM, READONLY, CORRUPT, CANTOPEN, MISUSE, AUTH, RANGE, NOTADB
		return ofSetup
	}
	return ofMoment
}

// mysqlCause goes by the number first, since MySQL gives most errors the state HY000, and some a misleading one.
func mysqlCause(number int, state string) cause {
	switch number {
	case 1203, 1226, 1461: // limits on a user's connections, queries and prepared statements
		return ofMoment
	case 1052, 1093, 1111, 1130, 1193, 1210, 1221, 1288, 1348, 1356, 1364, 1442, 1449, 1471, 1906, 3105:
		return ofSetup // an ambiguous column, a column with no default, a view that cannot be written, and the like
	case 1153, 1301, 1369, 1643, 1644, 3819: // too large for a packet, a view's check, SIGNAL, and CHECK
		return ofValue
	case 1048, 1118, 1139, 1263, 1265, 1267, 1270, 1300, 1366, 1411, 1526, 1918, 1977, 3854, 3988, 4036, 4037, 4038, 4039, 4040, 4041, 4042:
		return ofEither // NULL, a row that is too large, a value with no partition, and bad patterns, characters, dates and JSON
	}
	switch state[:2] {
	case "23", "44", "45":
		return ofValue
	case "22":
		return ofEither
	case "0A", "21", "28", "2F", "3D", "42":
		return ofSetup
	}
	return ofMoment
}
