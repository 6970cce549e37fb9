package codec

import (
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// spoil changes all that can be reached from v.
func spoil(v reflect.Value, seen map[*route]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			spoil(v.Elem(), seen)
		}
	case reflect.Map:
		for _, elem := range v.Seq2() {
			spoil(elem, seen)
		}
		if !v.IsNil() {
			v.SetMapIndex(reflect.ValueOf("0"), reflect.Value{})
			v.SetMapIndex(reflect.ValueOf("new"), reflect.Zero(v.Type().Elem()))
		}
	case reflect.Struct:
		if r, is := v.Addr().Interface().(*route); is {
			if seen[r] {
				return
			}
			seen[r] = true
		}
		for _, f := range v.Fields() {
			spoil(f, seen)
		}
	case reflect.Slice, reflect.Array:
		for _, elem := range v.Seq2() {
			spoil(elem, seen)
		}
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestASnapshotUndoesEveryChangeInPlace(t *testing.T) {
	s := must(NewSnapshot[route]())
	for seed := range uint64(500) {
		v := tangle(rand.New(rand.NewPCG(seed, 1)))
		want, current := sharing(v), v.Current
		must(0, s.Take(v))
		spoil(reflect.ValueOf(v), map[*route]bool{})
		must(0, s.Restore())
		s.Release()
		if got := sharing(v); got != want || v.Current != current {
			t.Fatalf("seed %d: it was\n%s\nand is\n%s", seed, want, got)
		}
	}
}

func TestACloneSharesWithinItselfAndNothingWithItsOriginal(t *testing.T) {
	c := NewCloner[*route]()
	for seed := range uint64(500) {
		v := tangle(rand.New(rand.NewPCG(seed, 1)))
		want, clone := sharing(v), must(c.Clone(v))
		if got := sharing(clone); got != want {
			t.Fatalf("seed %d: it is\n%s\nand its clone\n%s", seed, want, got)
		}
		spoil(reflect.ValueOf(clone), map[*route]bool{})
		if got := sharing(v); got != want {
			t.Fatalf("seed %d: it was\n%s\nand is\n%s", seed, want, got)
		}
	}
}

func TestACloneKeepsCapacityAndSharesWhatCannotBeCopied(t *testing.T) {
	type mixed struct {
		recent []int
		lock   *sync.Mutex
		labels map[string]any
	}
	v := mixed{make([]int, 1, 10), new(sync.Mutex), map[string]any{"a": 1}}
	clone := must(NewCloner[mixed]().Clone(v))
	clone.labels["b"] = 2
	if cap(clone.recent) != 10 || clone.lock != v.lock || len(v.labels) != 1 || clone.labels["a"] != 1 {
		t.Errorf("%+v has the clone %+v", v, clone)
	}
}

// counter can be copied only by its own methods.
type counter struct{ next func() byte }

func countFrom(n byte) counter { return counter{func() byte { n++; return n }} }

func (c *counter) MarshalBinary() ([]byte, error) {
	n := c.next() - 1
	*c = countFrom(n)
	return []byte{n}, nil
}

func (c *counter) UnmarshalBinary(b []byte) error { *c = countFrom(b[0]); return nil }

func TestASnapshotKeepsWhatACodecWouldNot(t *testing.T) {
	type private struct {
		at      time.Time
		total   *big.Int
		recent  []int
		cache   map[int]int `cbor:"-"`
		notify  func()      `cbor:"-"`
		counter counter
	}
	now := time.Now()
	v := private{at: now, total: big.NewInt(5), recent: make([]int, 1, 4), cache: map[int]int{1: 1}, notify: func() {}, counter: countFrom(3)}
	s := must(NewSnapshot[private]())
	must(0, s.Take(&v))
	v.total.Add(v.total, big.NewInt(1))
	v.cache[1]++
	v.counter.next()
	v.at, v.recent, v.notify = time.Time{}, append(v.recent, 1), nil
	must(0, s.Restore())
	if v.at.String() != now.String() || v.total.Int64() != 5 || len(v.recent) != 1 || cap(v.recent) != 4 || v.cache[1] != 1 || v.notify == nil || v.counter.next() != 4 {
		t.Errorf("got %+v", v)
	}
}

func snapshotRefusal[T any]() error { _, err := NewSnapshot[T](); return err }

func TestWhatCannotBeUndoneIsNamed(t *testing.T) {
	for want, err := range map[string]error{
		".Items[].Err is of kind interface": snapshotRefusal[struct{ Items []struct{ Err error } }](),
		".Done is of kind chan":             snapshotRefusal[struct{ Done chan int }](),
		".Lock is a sync.Mutex":             snapshotRefusal[struct{ Lock *sync.Mutex }](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}
