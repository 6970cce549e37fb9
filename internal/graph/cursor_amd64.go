//go:build gc && !race

package graph

import "sync/atomic"

// cursor is as in cursor.go. It needs only a release store, which here any store
// is: neither the processor nor this compiler reorders stores. Go's atomic store
// is a full fence, and two of those a message cost as much as a trivial stage.
type cursor struct{ value int32 }

func (c *cursor) Store(value int32) { c.value = value }

func (c *cursor) Load() int32 { return atomic.LoadInt32(&c.value) }
