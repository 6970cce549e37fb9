package sql

import (
	"errors"
	"strings"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// cause is what an error is of.
type cause int

const (
	ofUnknown cause = iota
	ofMoment        // it will pass
	ofSetup         // a statement, a table or a right
	ofValue
)

// stateOf returns an error's SQLSTATE, which pgx and lib/pq give, or "".
func stateOf(err error) string {
	if stated, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return stated.SQLState()
	}
	return ""
}

func causeOf(err error) cause {
	if state := stateOf(err); len(state) == 5 {
		switch state[:2] {
		case "21", "22", "23", "27", "44", "54", "P0": // data, constraints, limits, and RAISE
			return ofValue
		case "0A", "28", "3D", "3F", "42": // not supported, passwords, no such database or schema, and syntax or access
			return ofSetup
		}
		return ofMoment
	}
	if coded, ok := errors.AsType[interface {
		error
		Code() int
	}](err); ok {
		switch coded.Code() & 0xff { // SQLite's, as modernc.org/sqlite gives them
		case 18, 19, 20: // TOOBIG, CONSTRAINT, MISMATCH
			return ofValue
		case 1, 3, 8, 11, 14, 23, 25, 26: // ERROR, PERM, READONLY, CORRUPT, CANTOPEN, AUTH, RANGE, NOTADB
			return ofSetup
		}
		return ofMoment
	}
	if remote.IsBadCertificate(err) || err != nil && strings.HasSuffix(err.Error(), "sql: database is closed") {
		return ofSetup
	}
	return ofUnknown
}
