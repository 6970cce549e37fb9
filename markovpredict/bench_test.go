package markovpredict

import (
	"fmt"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/actord/actord/internal/model/waterfill"
)

// denseLengths writes out the whole generator of a cut chain and solves it by LU decomposition.
func denseLengths(t testing.TB, c chain, k cut) []float64 {
	var states [][]int32
	index := map[string]int{}
	k.lines(0, func(queues []int32, length int) bool {
		for n := range length {
			state := slices.Clone(queues)
			state[0] = int32(n)
			index[fmt.Sprint(state)], states = len(states), append(states, state)
		}
		return true
	})
	size := len(states)
	balance := mat.NewDense(size, size, nil)
	for from, state := range states {
		claims := make([]waterfill.Claim, len(state))
		for i, n := range state {
			claims[i] = waterfill.Claim{Share: c.share[i], Limit: float64(n)}
		}
		waterfill.Divide(float64(c.workers), claims)
		move := func(i int, by int32, rate float64) {
			next := slices.Clone(state)
			next[i] += by
			if to, ok := index[fmt.Sprint(next)]; ok {
				balance.Set(to, from, rate)
				balance.Set(from, from, balance.At(from, from)-rate)
			}
		}
		for i := range state {
			move(i, 1, c.arrival[i])
			move(i, -1, claims[i].Got*c.service[i])
		}
	}
	// One equation is redundant; in its place, the probabilities add up to 1.
	balance.SetRow(0, slices.Repeat([]float64{1}, size))
	right := mat.NewVecDense(size, nil)
	right.SetVec(0, 1)
	var lu mat.LU
	lu.Factorize(balance)
	var p mat.VecDense
	if err := lu.SolveVecTo(&p, false, right); err != nil {
		t.Fatal(err)
	}
	lengths := make([]float64, len(c.arrival))
	for at, state := range states {
		for i, n := range state {
			lengths[i] += float64(n) * p.AtVec(at)
		}
	}
	return lengths
}

func BenchmarkExact(b *testing.B) {
	for _, size := range []struct {
		flows int
		load  float64
	}{{2, 0.5}, {2, 0.8}, {3, 0.62}, {3, 0.9}, {5, 0.68}} {
		c, _ := newChain(varied(1, size.flows, 1, size.load, 1))
		k := newCut(c, 12)
		states := newGrid(c, k).states
		name := fmt.Sprintf("flows=%d/states=%d/", size.flows, states)
		b.Run(name+"sweeps", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := newGrid(c, k).stationary(b.Context(), k, maxRounds); err != nil {
					b.Fatal(err)
				}
			}
		})
		if states < 5000 {
			b.Run(name+"denseLU", func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					denseLengths(b, c, k)
				}
			})
		}
	}
}

func BenchmarkPredict64Flows(b *testing.B) {
	s := varied(1, 64, 1, 0.9, 10)
	for b.Loop() {
		predict(b, s, Options{})
	}
}
