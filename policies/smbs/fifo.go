package smbs

// fifo is a ring of messages whose size is a power of two.
type fifo struct {
	ring        []message
	head, count int
}

func (f *fifo) len() int              { return f.count }
func (f *fifo) at(place int) *message { return &f.ring[(f.head+place)&(len(f.ring)-1)] }

func (f *fifo) push(m message) {
	if f.count == len(f.ring) {
		ring := make([]message, max(4, 2*f.count))
		for i := range f.count {
			ring[i] = *f.at(i)
		}
		f.ring, f.head = ring, 0
	}
	*f.at(f.count) = m
	f.count++
}

// remove takes a message from near the head.
func (f *fifo) remove(place int) message {
	m := *f.at(place)
	for ; place > 0; place-- {
		*f.at(place) = *f.at(place - 1)
	}
	f.head++
	f.count--
	return m
}
