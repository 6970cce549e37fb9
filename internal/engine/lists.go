package engine

// pop removes and returns the last element.
func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	(*stack)[last] = nil
	*stack = (*stack)[:last]
	return top
}

// fifo is a line of any length that allocates only while it grows.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int    { return len(f.items) - f.head }
func (f *fifo[T]) first() T    { return f.items[f.head] }
func (f *fifo[T]) push(item T) { f.items = append(f.items, item) }

func (f *fifo[T]) pop() T {
	item := f.first()
	if f.head++; 2*f.head >= len(f.items) {
		left := copy(f.items, f.items[f.head:])
		clear(f.items[left:])
		f.items, f.head = f.items[:left], 0
	}
	return item
}

// trainList is linked through its trains, since they may leave it in any order.
type trainList struct {
	first, last *Train
	length      int
}

// addAfter takes nil for the older train of an empty list.
func (l *trainList) addAfter(older, t *Train) {
	if t.older, t.younger = older, nil; older == nil {
		l.first = t
	} else {
		t.younger, older.younger = older.younger, t
	}
	if t.younger == nil {
		l.last = t
	} else {
		t.younger.older = t
	}
	l.length++
}

func (l *trainList) remove(t *Train) {
	if t.older == nil {
		l.first = t.younger
	} else {
		t.older.younger = t.younger
	}
	if t.younger == nil {
		l.last = t.older
	} else {
		t.younger.older = t.older
	}
	l.length--
}

func (l *trainList) all(yield func(*Train) bool) {
	for t := l.first; t != nil && yield(t); {
		t = t.younger
	}
}
