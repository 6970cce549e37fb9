package burst

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// The example database of Pei and others' PrefixSpan paper.
var prefixSpanDatabase = []Sequence{
	{{1}, {1, 2, 3}, {1, 3}, {4}, {3, 6}},
	{{1, 4}, {3}, {2, 3}, {1, 5}},
	{{5, 6}, {1, 2}, {4, 6}, {3}, {2}},
	{{5}, {7}, {1, 6}, {3}, {2}, {3}},
}

func mine(database []Sequence, capacity, support int) []Pattern {
	m := newOverlapMiner(capacity)
	for _, window := range database {
		m.Add(window)
	}
	return m.Maximal(support)
}

func subsequences(s Sequence) map[string]Sequence {
	all := map[string]Sequence{}
	for picked := selection(1); picked < 1<<s.items(); picked++ {
		sub := s.pick(picked)
		all[fmt.Sprint(sub)] = sub
	}
	return all
}

// bruteForce counts every subsequence of every window, and returns the support
// of each frequent one that is not a subsequence of another.
func bruteForce(database []Sequence, support int) map[string]int {
	counts, sequences := map[string]int{}, map[string]Sequence{}
	for _, window := range database {
		for key, sub := range subsequences(window) {
			counts[key]++
			sequences[key] = sub
		}
	}
	maximal := map[string]int{}
	for key, count := range counts {
		if count >= support {
			maximal[key] = count
		}
	}
	for key, s := range sequences {
		if counts[key] >= support {
			for i := range s.items() {
				delete(maximal, fmt.Sprint(s.pick((1<<s.items()-1)&^(1<<i))))
			}
		}
	}
	return maximal
}

func supports(patterns []Pattern) map[string]int {
	byKey := map[string]int{}
	for _, p := range patterns {
		byKey[fmt.Sprint(p.Sequence)] += p.Support
	}
	return byKey
}

func TestMinerKnownAnswers(t *testing.T) {
	for support, want := range map[int]int{2: 53, 3: 14} {
		// The frequent patterns are the subsequences of the maximal ones.
		frequent := map[string]bool{}
		for _, p := range mine(prefixSpanDatabase, 4, support) {
			for key := range subsequences(p.Sequence) {
				frequent[key] = true
			}
		}
		if len(frequent) != want {
			t.Errorf("%d frequent patterns at support %d, want %d", len(frequent), support, want)
		}
	}
	if got := mine(prefixSpanDatabase, 4, 2); len(got) != 10 {
		t.Errorf("%d maximal patterns at support 2, want 10: %v", len(got), got)
	}
}

func TestMinerAgreesWithBruteForce(t *testing.T) {
	set := rapid.Map(rapid.SliceOfNDistinct(rapid.IntRange(1, 4), 1, 2, rapid.ID[int]), func(items []int) []int {
		return slices.Sorted(slices.Values(items))
	})
	window := rapid.Map(rapid.SliceOfN(set, 0, 5), func(sets [][]int) Sequence { return sets })
	rapid.Check(t, func(t *rapid.T) {
		database := rapid.SliceOfN(window, 1, 7).Draw(t, "database")
		capacity := rapid.IntRange(1, 7).Draw(t, "capacity")
		support := rapid.IntRange(1, 4).Draw(t, "support")
		want := bruteForce(database[max(0, len(database)-capacity):], support)
		if diff := cmp.Diff(want, supports(mine(database, capacity, support))); diff != "" {
			t.Fatal(diff)
		}
	})
}

// These windows have astronomically many frequent subsequences.
func TestMinerIsBoundedOnAnyWindows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	database := make([]Sequence, 8)
	for i := range database {
		for range 200 {
			database[i] = append(database[i], []int{random.IntN(3)})
		}
	}
	patterns := mine(database, len(database), 4)
	if len(patterns) == 0 || len(patterns) > len(database)*maxPatterns {
		t.Fatalf("%d patterns", len(patterns))
	}
	for _, p := range patterns {
		support := 0
		for _, window := range database {
			if window.contains(p.Sequence) {
				support++
			}
		}
		if support < 4 {
			t.Errorf("%v has support %d, want at least 4", p.Sequence, support)
		}
	}
}
