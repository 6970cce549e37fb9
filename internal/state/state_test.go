package state

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	m.Run()
}

func TestATableActsAsAMap(t *testing.T) {
	defer func(usual ID) { Objects = usual }(Objects)
	for _, Objects = range []ID{1, 16, Objects} {
		compareWithAMap(t, func(i int) int { return i })
		compareWithAMap(t, func(i int) [2]int { return [2]int{i / 100, i % 100} })
	}
}

func compareWithAMap[K comparable](t *testing.T, keyOf func(int) K) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	table, model := NewTable[K, int](false), map[K]int{}
	for _, keys := range []int{3, 50, 20_000, 400, 20_000} { // it grows, splits, empties and is used again
		for range 10 * keys {
			key := keyOf(random.IntN(keys))
			id, value := table.Open(key)
			if *value != model[key] {
				t.Fatalf("key %v has %d, want %d", key, *value, model[key])
			}
			*value++
			if model[key]++; random.IntN(3) == 0 {
				table.Remove(id)
				delete(model, key)
			}
		}
		got, ids := map[K]int{}, []ID{}
		for id, e := range table.All() {
			got[e.Key], ids = e.Value, append(ids, id)
		}
		if !maps.Equal(got, model) || table.Len() != len(model) {
			t.Fatalf("it has %d keys, and lists %d; want %d", table.Len(), len(got), len(model))
		}
		if clear(model); keys == 400 {
			table.Clear()
			continue
		}
		for _, id := range ids {
			table.Remove(id)
		}
	}
}

func TestAllNaNsAreOneKeyThatCanBeRemoved(t *testing.T) {
	table := NewTable[[2]float64, int](false)
	id, _ := table.Open([2]float64{math.NaN(), 1})
	if again, _ := table.Open([2]float64{-math.NaN(), 1}); again != id {
		t.Fatal("they are two")
	}
	if table.Remove(id); table.Len() != 0 {
		t.Fatal("it stays")
	}
}

func TestAgendaKeepsTimersInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var agenda Agenda
		want := map[ID]int64{}
		for range 50 {
			id, at := ID(rapid.IntRange(1, 8).Draw(t, "timer")), rapid.Int64Range(-3, 9).Draw(t, "at")
			if at < 0 {
				agenda.Cancel(id)
				delete(want, id)
			} else {
				agenda.Set(id, at)
				want[id] = at
			}
		}
		var last int64
		for at, ok := agenda.Next(); ok; at, ok = agenda.Next() {
			id := agenda.First()
			if wantAt, set := want[id]; !set || at != wantAt || at < last {
				t.Fatalf("timer %d came at %d, after one at %d; want %v", id, at, last, want)
			}
			agenda.Cancel(id)
			delete(want, id)
			last = at
		}
		if len(want) > 0 {
			t.Fatalf("%v never came", want)
		}
	})
}

func TestRecencyListsByLastUse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var recency Recency
		var want []ID
		for now := range time.Duration(30) {
			id := ID(rapid.IntRange(1, 5).Draw(t, "id"))
			if want = slices.DeleteFunc(want, func(other ID) bool { return other == id }); rapid.Bool().Draw(t, "use") {
				recency.Use(id, now)
				want = append(want, id)
			} else {
				recency.Remove(id)
			}
			var got []ID
			for id, _ := recency.Oldest(); id != 0; id = recency.uses.Get(id).next {
				got = append(got, id)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
