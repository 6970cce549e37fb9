package model_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// This file has the user's side of a flow: its values, and the functions that are given to its operators.
// The interpreter and the real flow call the same functions, so they can differ only in what the operators do.

// value is what every stream carries. One type for all lets any operator read any other.
type value struct {
	// ID is unique in its stream, and spells out where the value came from. "in0.1.7>map2" is what
	// step map2 made of value 7 of partition 1 of the source in0.
	ID  string
	Key int
	// At is in Unix nanoseconds. In a stream that is in event time, it is always the value's event time.
	At int64
	// N is the payload. Each step mixes what it has computed into it.
	N int64
}

const keys = 5

func (v value) key() int        { return v.Key }
func (v value) time() time.Time { return time.Unix(0, v.At) }

func (v value) String() string {
	return fmt.Sprintf("{%s key %d at %s n %d}", v.ID, v.Key, v.time().UTC().Format(time.RFC3339Nano), v.N)
}

func byTime(a, b value) int { return cmp.Compare(a.At, b.At) }

// mix returns a number that depends on all its arguments, and on their order.
func mix(numbers ...int64) (mixed int64) {
	const prime = 1_000_003
	for _, n := range numbers {
		mixed = (mixed*31 + n%prime + 1) % prime
	}
	return mixed
}

// idFor returns the ID of what a step makes of something.
func (s *step) idFor(cause string) string { return cause + ">" + s.name }

// result returns what a step makes of a value, having computed n.
func (s *step) result(v value, n int64) value {
	return value{s.idFor(v.ID), v.Key, v.At, mix(v.N, n)}
}

func (s *step) renamed(v value) value { return s.result(v, 0) }

func (s *step) rekeyed(v value) value {
	v.Key = (v.Key*s.size + int(v.N%2)) % keys
	return s.renamed(v)
}

// keeps is a filter. Some sizes remove a whole partition, whose number is the last digit of N at its source.
func (s *step) keeps(v value) bool {
	if s.size <= 2 {
		return v.N%10 != 1
	}
	return v.N/10%int64(s.size) != 0
}

func (s *step) pieces(v value) (pieces []value) {
	for i := range v.N / 10 % 3 {
		pieces = append(pieces, s.result(value{fmt.Sprint(v.ID, "#", i), v.Key, v.At, v.N}, i))
	}
	return pieces
}

// refuses reports whether every attempt at a value fails.
func (s *step) refuses(v value) bool { return s.has(refusing) && v.N%7 == 0 }

// stumbles reports whether the first attempt at a value fails.
func (s *step) stumbles(v value) bool { return s.has(retrying) && v.N%5 == 0 }

func classOf(v value) string  { return fmt.Sprint("class", v.N/10%3) }
func tenantOf(v value) string { return fmt.Sprint("tenant", v.N/10%4/3) }

// tally is the state of a key, or of a pane.
type tally struct{ Count, Sum int64 }

func (t tally) digest() int64 { return mix(t.Count, t.Sum) }

// then depends on the order of the values.
func (t tally) then(v value) tally { return tally{t.Count + 1, mix(t.Sum, v.N)} }

// plus does not depend on the order of the values.
func (t tally) plus(v value) tally { return t.merge(tally{1, v.N}) }

func (t tally) merge(other tally) tally { return tally{t.Count + other.Count, t.Sum + other.Sum} }

// inTimeOrder depends on the order of the values' times, and not on that of values that have one time.
func (t tally) inTimeOrder(v value) tally {
	const shift = 1 << 32
	return tally{mix(t.Count, v.At), (t.Sum + v.N) % shift}
}

// pane returns the result of a window. Its event time is the window's last instant.
func (s *step) pane(key int, start, end int64, t tally) value {
	return value{s.idFor(fmt.Sprint("key", key, "@", time.Unix(0, start).UTC().Format("060102T15"))), key, end - 1, t.digest()}
}

// update returns a result of an EarlyWindow. All those of one pane have one ID.
func (s *step) update(pane value, early bool) value {
	if early {
		pane.N = -pane.N
	}
	return pane
}

// total is the fold of an Aggregate. The result names the last value, so that a Change shows its cause.
func total(acc, v value) value { return value{v.ID, v.Key, v.At, mix(acc.N, v.N)} }

func (s *step) changed(before, after value) value {
	if after == (value{}) {
		return s.retracted(before.ID)
	}
	return s.result(after, before.N)
}

func (s *step) retracted(lastID string) value { return value{ID: s.idFor(lastID + " expired")} }

// silence returns what a watch reports of a key whose last value was v.
func (s *step) silence(v value, t tally, final bool) value {
	v.ID += " silent"
	if final {
		v.N++
	}
	return s.result(v, t.digest())
}

// byRank is the order of a Top. Many values tie.
func byRank(a, b value) int { return cmp.Compare(a.N%16, b.N%16) }

// entered returns the result for the value that has got into a Top.
func (s *step) entered(before, after []value) value {
	var entrant value
	var ranking tally
	for _, v := range after {
		ranking = ranking.then(v)
		if !slices.Contains(before, v) {
			entrant = v
		}
	}
	return s.result(entrant, ranking.digest())
}

func (s *step) pair(l, r value) value {
	return s.result(value{"(" + l.ID + " & " + r.ID + ")", l.Key, max(l.At, r.At), l.N}, r.N)
}

func (s *step) matched(l value, rights []value) value {
	var all tally
	for _, r := range rights {
		all = all.inTimeOrder(r)
	}
	return s.result(l, all.digest())
}

func isDeletion(row value) bool { return row.N/10%4 == 0 }

func (s *step) lookedUp(v, row value, found bool) value {
	if !found {
		return s.result(v, -1)
	}
	return s.result(v, mix(row.N, row.At))
}
