package fair

// smallRing is a size that is not worth shrinking.
const smallRing = 64

// ring is a line whose memory follows its length.
type ring[T any] struct {
	items        []T // a power of two of them
	head, length int
}

func (r *ring[T]) place(i int) *T { return &r.items[(r.head+i)&(len(r.items)-1)] }

func (r *ring[T]) at(i int) T { return *r.place(i) }

func (r *ring[T]) push(item T) {
	if r.length == len(r.items) {
		r.resize(max(2*r.length, 2))
	}
	*r.place(r.length) = item
	r.length++
}

// remove moves up whichever side is shorter.
func (r *ring[T]) remove(i int) T {
	item, zero := r.at(i), *new(T)
	if r.length--; 2*i <= r.length {
		for ; i > 0; i-- {
			*r.place(i) = r.at(i - 1)
		}
		*r.place(0), r.head = zero, (r.head+1)&(len(r.items)-1)
	} else {
		for ; i < r.length; i++ {
			*r.place(i) = r.at(i + 1)
		}
		*r.place(i) = zero
	}
	if len(r.items) > smallRing && 8*r.length < len(r.items) {
		r.resize(len(r.items) / 2)
	}
	return item
}

func (r *ring[T]) resize(size int) {
	items := make([]T, size)
	for i := range r.length {
		items[i] = r.at(i)
	}
	r.items, r.head = items, 0
}
