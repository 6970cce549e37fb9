//go:build !amd64 || !gc || race

package graph

import "sync/atomic"

// cursor is a count that one goroutine advances and others may read. A reader
// that sees a value also sees all that the writer did before storing it.
type cursor struct{ atomic.Int32 }
