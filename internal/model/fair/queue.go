// Package fair shares a queue among tenants, and tells which of them bring most.
package fair

// maxCredit bounds the turns that a tenant may owe, or be owed.
const maxCredit = 64

// Queue holds each tenant's messages in order, and gives the tenants turns. It keeps
// nothing of one that has no message waiting. The zero value is empty.
type Queue[M any] struct {
	byName   map[string]*tenant[M]
	turns    ring[*tenant[M]] // whose turn it is comes first
	greatest *tenant[M]       // which had most when one last got a message
	spare    []*tenant[M]
	length   int
	peak     int // the most tenants that byName has had
}

type tenant[M any] struct {
	name    string
	waiting ring[M]
	credit  float64 // in messages of the usual weight
}

// Len returns the number of messages.
func (q *Queue[M]) Len() int { return q.length }

// Tenants returns how many have messages.
func (q *Queue[M]) Tenants() int { return q.turns.length }

// Holds returns the number of one tenant's messages.
func (q *Queue[M]) Holds(name string) int {
	if t := q.find(name); t != nil {
		return t.waiting.length
	}
	return 0
}

func (q *Queue[M]) find(name string) *tenant[M] {
	if q.turns.length == 1 && q.turns.at(0).name == name {
		return q.turns.at(0)
	}
	return q.byName[name]
}

// Push adds a message behind its tenant's others.
func (q *Queue[M]) Push(name string, m M) {
	t := q.find(name)
	if t == nil {
		t = q.welcome(name)
	}
	t.waiting.push(m)
	if q.length++; q.greatest == nil || t.waiting.length >= q.greatest.waiting.length {
		q.greatest = t
	}
}

func (q *Queue[M]) welcome(name string) (t *tenant[M]) {
	if last := len(q.spare) - 1; last >= 0 {
		t, q.spare = q.spare[last], q.spare[:last]
	} else {
		t = new(tenant[M])
	}
	if q.byName == nil {
		q.byName = map[string]*tenant[M]{}
	}
	t.name, t.credit, q.byName[name] = name, 1, t
	q.turns.push(t)
	q.peak = max(q.peak, q.turns.length)
	return t
}

// forget follows a tenant's leaving the turns.
func (q *Queue[M]) forget(t *tenant[M]) {
	const kept = 64
	if delete(q.byName, t.name); q.greatest == t {
		q.greatest = nil
	}
	if t.name = ""; len(q.spare) < kept {
		q.spare = append(q.spare, t)
	}
	if q.peak > kept && 8*len(q.byName) < q.peak { // a map never shrinks
		smaller := make(map[string]*tenant[M], len(q.byName))
		for name, other := range q.byName {
			smaller[name] = other
		}
		q.byName, q.peak = smaller, len(smaller)
	}
}

// At returns the message that will leave after i others. With several tenants that is exact only for
// their first messages. Beyond those it samples the longest backlog, which is served last.
func (q *Queue[M]) At(i int) M {
	tenants := q.turns.length
	if i < tenants {
		return q.turns.at(i).waiting.at(0)
	}
	backlog := &q.greediest().waiting
	return backlog.at(int(int64(i-tenants+1) * int64(backlog.length-1) / int64(q.length-tenants)))
}

func (q *Queue[M]) greediest() *tenant[M] {
	if q.greatest == nil {
		q.greatest = q.turns.at(0)
	}
	return q.greatest
}

// Take removes a message of the tenant whose turn it is, at a position among that tenant's, and uses up the turn.
func (q *Queue[M]) Take(position int) M {
	t := q.turns.at(0)
	t.credit--
	return q.remove(0, position)
}

// First returns the oldest message of a tenant that has some.
func (q *Queue[M]) First(name string) M { return q.find(name).waiting.at(0) }

// TakeFirst removes that message, out of turn.
func (q *Queue[M]) TakeFirst(name string) M {
	t := q.find(name)
	if t.waiting.length > 1 {
		q.length--
		return t.waiting.remove(0)
	}
	turn := 0
	for q.turns.at(turn) != t {
		turn++
	}
	return q.remove(turn, 0)
}

// DropNext removes the message whose turn it is. Its tenant keeps the turn.
func (q *Queue[M]) DropNext() M { return q.remove(0, 0) }

// DropGreediest removes the oldest or the newest message of the tenant that has most.
func (q *Queue[M]) DropGreediest(oldest bool) M {
	t, position := q.greediest(), 0
	if !oldest {
		position = t.waiting.length - 1
	}
	if t.waiting.length > 1 {
		q.length--
		return t.waiting.remove(position)
	}
	if oldest { // all have about one, and the first in turn has waited longest
		return q.remove(0, 0)
	}
	turn := q.turns.length - 1
	for q.turns.at(turn) != t {
		turn--
	}
	return q.remove(turn, 0)
}

func (q *Queue[M]) remove(turn, position int) M {
	t := q.turns.at(turn)
	m := t.waiting.remove(position)
	if q.length--; t.waiting.length == 0 {
		q.forget(q.turns.remove(turn))
	}
	q.passTurns()
	return m
}

// passTurns brings a tenant that has credit to the front.
func (q *Queue[M]) passTurns() {
	for q.turns.length > 0 && q.turns.at(0).credit <= 0 {
		t := q.turns.remove(0)
		t.credit++
		q.turns.push(t)
	}
}

// Charge says that a tenant's message took so many times the usual service, so that tenants share time and not messages.
func (q *Queue[M]) Charge(name string, weight float64) {
	if t := q.byName[name]; t != nil && q.turns.length > 1 {
		t.credit = min(max(t.credit+1-weight, -maxCredit), maxCredit)
		q.passTurns()
	}
}

// Sweep removes the messages that unwanted is true of. Unless it is thorough, it stops at the first that each tenant keeps.
func (q *Queue[M]) Sweep(thorough bool, unwanted func(M) bool) {
	for range q.turns.length {
		t := q.turns.remove(0)
		q.length -= t.waiting.length
		for t.waiting.length > 0 && unwanted(t.waiting.at(0)) {
			t.waiting.remove(0)
		}
		for i, n := 0, t.waiting.length; thorough && i < n; i++ {
			if m := t.waiting.remove(0); i == 0 || !unwanted(m) {
				t.waiting.push(m)
			}
		}
		if q.length += t.waiting.length; t.waiting.length == 0 {
			q.forget(t)
		} else {
			q.turns.push(t)
		}
	}
	q.passTurns()
}
