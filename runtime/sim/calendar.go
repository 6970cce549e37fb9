package sim

import "time"

// A timer calls fire at a simulated time, once for each time that it is set.
type timer struct {
	fire  func()
	at    time.Duration
	order uint64 // timers due together fire in the order they were set
	slot  int    // in the calendar's heap; 0 while it is not set
}

func (t *timer) before(u *timer) bool { return t.at < u.at || t.at == u.at && t.order < u.order }

// A calendar is a heap of timers. It is not a container/heap, whose calls
// through an interface would be much of the cost of an event.
type calendar struct {
	heap []*timer // the root is at 1
	sets uint64
}

func newCalendar() calendar { return calendar{heap: make([]*timer, 1)} }

// first returns the timer that is due first, or nil.
func (c *calendar) first() *timer {
	if len(c.heap) == 1 {
		return nil
	}
	return c.heap[1]
}

func (c *calendar) set(t *timer, at time.Duration) {
	c.sets++
	t.at, t.order = at, c.sets
	if t.slot == 0 {
		t.slot = len(c.heap)
		c.heap = append(c.heap, t)
	}
	c.settle(t)
}

func (c *calendar) cancel(t *timer) {
	if t.slot == 0 {
		return
	}
	last := c.heap[len(c.heap)-1]
	c.heap = c.heap[:len(c.heap)-1]
	if last != t {
		last.slot = t.slot
		c.settle(last)
	}
	t.slot = 0
}

// settle moves t up or down from its slot to where it belongs.
func (c *calendar) settle(t *timer) {
	heap, i := c.heap, t.slot
	for ; i > 1 && t.before(heap[i/2]); i /= 2 {
		heap[i] = heap[i/2]
		heap[i].slot = i
	}
	for child := 2 * i; child < len(heap); i, child = child, 2*child {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(t) {
			break
		}
		heap[i] = heap[child]
		heap[i].slot = i
	}
	heap[i], t.slot = t, i
}
