package fair

import (
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line may override it

func TestAQueueKeepsEachTenantsOrderAndGivesEqualTurns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[[2]int]
		waiting, sent := make([][]int, 5), 0
		remove := func(m [2]int, position int) {
			if own := waiting[m[0]]; len(own) <= position || own[position] != m[1] {
				t.Fatalf("%v left from %v", m, own)
			}
			waiting[m[0]] = slices.Delete(waiting[m[0]], position, position+1)
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				tenant := rapid.IntRange(0, 4).Draw(t, "tenant")
				for range rapid.IntRange(1, 100).Draw(t, "n") {
					sent++
					q.Push(strconv.Itoa(tenant), [2]int{tenant, sent})
					waiting[tenant] = append(waiting[tenant], sent)
				}
			},
			"a round": func(t *rapid.T) {
				served := map[int]bool{}
				for range q.Tenants() {
					next := q.At(0)
					if m := q.Take(0); m != next || served[m[0]] {
						t.Fatalf("%v left, after %v, and %v was next", m, served, next)
					}
					served[next[0]] = true
					remove(next, 0)
				}
			},
			"drop": func(*rapid.T) {
				if q.Len() > 0 {
					remove(q.DropGreediest(true), 0)
				}
			},
			"sweep": func(*rapid.T) {
				q.Sweep(true, func(m [2]int) bool { return m[1]%3 == 0 })
				for i := range waiting {
					waiting[i] = slices.DeleteFunc(waiting[i], func(v int) bool { return v%3 == 0 })
				}
			},
			"": func(t *rapid.T) {
				for tenant, own := range waiting {
					if _, kept := q.byName[strconv.Itoa(tenant)]; q.Holds(strconv.Itoa(tenant)) != len(own) || kept != (len(own) > 0) {
						t.Fatalf("tenant %d should have %d", tenant, len(own))
					}
				}
			},
		})
	})
}

func TestTheHeaviestAreFoundAmongMany(t *testing.T) {
	var h Heaviest
	for i := range 100_000 {
		if h.Note(strconv.Itoa(i)); i%10 == 0 {
			h.Note("heavy")
		}
	}
	if top := h.Top()[0]; top.Tenant != "heavy" || top.Messages > 10_000 || top.Messages < 10_000-110_000/counted || len(h.counts) > counted {
		t.Errorf("%+v, of %d", top, len(h.counts))
	}
}
