package state

// Agenda keeps at most one timer for each ID, in the order of their times. The
// zero Agenda is empty.
type Agenda struct {
	heap   Column[timer] // from place 1
	length ID
	places Column[ID] // 0 for an ID with no timer
	sets   uint64
}

type timer struct {
	at    int64
	order uint64 // breaks ties, first set first
	owner ID
}

func (t timer) before(u timer) bool { return t.at < u.at || t.at == u.at && t.order < u.order }

// At returns the time to which a timer is set, if it is.
func (a *Agenda) At(id ID) (at int64, set bool) {
	place := a.places.Get(id)
	return a.heap.Get(place).at, place > 0
}

// Set sets or moves a timer.
func (a *Agenda) Set(id ID, at int64) {
	place := a.places.Get(id)
	if place == 0 {
		a.length++
		place = a.length
	} else if a.heap.At(place).at == at {
		return
	}
	a.sets++
	a.settle(place, timer{at, a.sets, id})
}

// Cancel unsets a timer, if it is set.
func (a *Agenda) Cancel(id ID) {
	if place := a.places.Take(id); place > 0 {
		last := a.heap.Take(a.length)
		if a.length--; place <= a.length {
			a.settle(place, last)
		}
	}
}

// Next returns the time of the earliest timer, if there is one.
func (a *Agenda) Next() (at int64, ok bool) { return a.heap.Get(1).at, a.length > 0 }

// First returns the owner of the earliest timer.
func (a *Agenda) First() ID { return a.heap.Get(1).owner }

// settle puts a timer in the heap, starting from a place that is free.
func (a *Agenda) settle(place ID, t timer) {
	for ; place > 1 && t.before(*a.heap.At(place / 2)); place /= 2 {
		a.put(place, *a.heap.At(place / 2))
	}
	for place <= a.length/2 {
		child := 2 * place
		if child < a.length && a.heap.At(child+1).before(*a.heap.At(child)) {
			child++
		}
		if !a.heap.At(child).before(t) {
			break
		}
		a.put(place, *a.heap.At(child))
		place = child
	}
	a.put(place, t)
}

func (a *Agenda) put(place ID, t timer) { *a.heap.At(place), *a.places.At(t.owner) = t, place }
