package policies

// A line holds queues in the order they joined it. Its links live in the
// queues, so joining and leaving take constant time and no allocation.
type line struct{ first, last *link }

type link struct {
	queue      *Queue
	line       *line
	prev, next *link
}

func (l *line) join(k *link, q *Queue) {
	k.queue, k.line, k.prev, k.next = q, l, l.last, nil
	if l.last == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
}

func (k *link) leave() {
	if k.prev == nil {
		k.line.first = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		k.line.last = k.prev
	} else {
		k.next.prev = k.prev
	}
	k.prev, k.next = nil, nil
}
