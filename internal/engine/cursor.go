package engine

import "sync/atomic"

// Generic code is compiled in the user's package, where the compiler can inline
// other generic code but not the methods of packages that the user does not
// import, such as atomic.Bool's. So these two types have a type parameter that
// they do not use, which takes a third off the cost of a trivial stage.
type (
	// cursor is a count that one goroutine advances and others may read. A reader
	// that sees a value also sees all that the writer did before storing it.
	cursor = inlinedCursor[struct{}]
	// signal is an atomic.Bool.
	signal = inlinedFlag[struct{}]

	inlinedCursor[_ any] struct{ value int32 }
	inlinedFlag[_ any]   struct{ value int32 }
)

func (c *inlinedCursor[_]) Load() int32 { return atomic.LoadInt32(&c.value) }

func (c *inlinedCursor[_]) Store(value int32) {
	if storesKeepOrder {
		c.value = value
	} else {
		atomic.StoreInt32(&c.value, value)
	}
}

func (f *inlinedFlag[_]) Load() bool { return atomic.LoadInt32(&f.value) != 0 }

// LoadFenced is Load after a fence: either it sees the flag cleared, or whoever clears it sees what came before.
func (f *inlinedFlag[_]) LoadFenced() bool { return atomic.CompareAndSwapInt32(&f.value, 1, 1) }

// Swap sets the flag, and returns what it was.
func (f *inlinedFlag[_]) Swap(set bool) bool {
	var value int32
	if set {
		value = 1
	}
	return atomic.SwapInt32(&f.value, value) != 0
}
