// Package table lays out results in columns for a terminal, and formats the
// numbers that go in them.
package table
