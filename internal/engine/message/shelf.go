package message

// Slot is a message on a shelf.
type Slot struct {
	*Header
	Number int64 // counts arrivals
	Size   int64
	// Stands says that it found no room, and is there only while its caller waits.
	Stands bool

	older, younger *Slot
	whole          any // the slotOf that it is part of
}

// Shelf holds messages that may leave in any order, and knows the oldest.
type Shelf interface {
	Len() int
	// Oldest returns nil if there are none.
	Oldest() *Slot
	// Span returns the number of the oldest, or else of the next to come, and that of the next.
	Span() (oldest, next int64)
	// Copy adds a message to a cargo of the same type.
	Copy(s *Slot, to Load)
	Remove(*Slot)
}

// Younger returns the next to have come, or nil.
func (s *Slot) Younger() *Slot { return s.younger }

type slotOf[T any] struct {
	Slot
	message Message[T]
}

// ShelfOf is a [Shelf] and its values. The zero value is empty.
type ShelfOf[T any] struct {
	oldest, youngest *Slot
	length           int
	next             int64
	spare            []*slotOf[T]
}

// Put moves a message to the shelf.
func (f *ShelfOf[T]) Put(m *Message[T], stamp Stamp) *Slot {
	var s *slotOf[T]
	if last := len(f.spare) - 1; last >= 0 {
		s, f.spare = f.spare[last], f.spare[:last]
	} else {
		s = new(slotOf[T])
	}
	s.message, *m = *m, Message[T]{}
	s.Slot = Slot{Header: &s.message.Header, Number: f.next, older: f.youngest, whole: s}
	if stamp.apply(s.Header); f.youngest == nil {
		f.oldest = &s.Slot
	} else {
		f.youngest.younger = &s.Slot
	}
	f.youngest, f.length, f.next = &s.Slot, f.length+1, f.next+1
	return &s.Slot
}

// Len implements Shelf.
func (f *ShelfOf[T]) Len() int { return f.length }

// Oldest implements Shelf.
func (f *ShelfOf[T]) Oldest() *Slot { return f.oldest }

// Span implements Shelf.
func (f *ShelfOf[T]) Span() (oldest, next int64) {
	if f.oldest == nil {
		return f.next, f.next
	}
	return f.oldest.Number, f.next
}

// Copy implements Shelf.
func (f *ShelfOf[T]) Copy(s *Slot, to Load) { to.(*Cargo[T]).Add(s.whole.(*slotOf[T]).message) }

// Remove implements Shelf.
func (f *ShelfOf[T]) Remove(s *Slot) {
	if s.older == nil {
		f.oldest = s.younger
	} else {
		s.older.younger = s.younger
	}
	if s.younger == nil {
		f.youngest = s.older
	} else {
		s.younger.older = s.older
	}
	whole := s.whole.(*slotOf[T])
	*whole = slotOf[T]{}
	if f.length--; len(f.spare) < MaxTrain {
		f.spare = append(f.spare, whole)
	}
}
