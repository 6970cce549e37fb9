package markovpredict

import (
	"encoding/binary"
	"slices"

	"github.com/actord/actord/internal/model/waterfill"
)

// A grid lays the states of a cut chain out as lines, along which only the
// longest queue varies. It holds no transition matrix: a state's neighbours are
// at the same place in the neighbouring lines, and its rates depend only on
// how many workers each queue could use.
type grid struct {
	chain
	along  int
	lines  []line
	states int

	inflow, outflow []float64 // scratch, as long as the longest line
}

type line struct {
	start, length int
	queues        []int32 // 0 for the queue that varies
	up, down      []int32 // by queue: the line with one more message, or one fewer; else -1
	// departures[i][min(n, workers)] is the rate at which queue i shrinks at place n.
	// Lines whose queues could use the same workers share one table.
	departures [][]float64
}

func newGrid(c chain, k cut) *grid {
	g := &grid{chain: c, along: k.longest()}
	flows := len(c.arrival)
	tables := map[string][][]float64{}
	var key []byte
	k.lines(g.along, func(queues []int32, length int) bool {
		key = key[:0]
		for _, n := range queues {
			key = binary.AppendUvarint(key, uint64(min(int(n), c.workers)))
		}
		table, ok := tables[string(key)]
		if !ok {
			table = g.departureTable(queues, length)
			tables[string(key)] = table
		}
		cells := slices.Repeat([]int32{-1}, 3*flows)
		copy(cells, queues)
		g.lines = append(g.lines, line{g.states, length, cells[:flows], cells[flows : 2*flows], cells[2*flows:], table})
		g.states += length
		return true
	})
	g.link()
	g.inflow, g.outflow = make([]float64, g.lines[0].length), make([]float64, g.lines[0].length)
	return g
}

// departureTable is built for the first line of its kind, which is also the longest.
func (g *grid) departureTable(queues []int32, length int) [][]float64 {
	table := make([][]float64, len(queues))
	claims := make([]waterfill.Claim, len(queues))
	for i, n := range queues {
		claims[i] = waterfill.Claim{Share: g.share[i], Limit: float64(n)}
	}
	for n := range min(g.workers+1, length) {
		claims[g.along].Limit = float64(n)
		waterfill.Divide(float64(g.workers), claims)
		for i, claim := range claims {
			table[i] = append(table[i], claim.Got*g.service[i])
		}
	}
	return table
}

func (g *grid) link() {
	below := make([]int32, len(g.arrival))
	for at, l := range g.lines {
		for i, n := range l.queues {
			if n == 0 {
				continue
			}
			copy(below, l.queues)
			below[i]--
			found, _ := slices.BinarySearchFunc(g.lines[:at], below, func(l line, queues []int32) int {
				return slices.Compare(l.queues, queues)
			})
			l.down[i], g.lines[found].up[i] = int32(found), int32(at)
		}
	}
}

func (l *line) of(p []float64) []float64 { return p[l.start : l.start+l.length] }

// admits is how many of the line's states, from its start, have room for one more in queue i.
func (g *grid) admits(l *line, i int) int {
	switch {
	case i == g.along:
		return l.length - 1
	case l.up[i] < 0:
		return 0
	}
	return g.lines[l.up[i]].length
}

// sweep is one pass of symmetric block Gauss-Seidel: out through the lines and back.
func (g *grid) sweep(p []float64) {
	for i := range g.lines {
		g.balance(&g.lines[i], p)
	}
	for i := len(g.lines) - 2; i >= 0; i-- {
		g.balance(&g.lines[i], p)
	}
}

// balance solves one line's balance equations, which are tridiagonal, holding the other lines still.
func (g *grid) balance(l *line, p []float64) {
	in, out := g.inflow[:l.length], g.outflow[:l.length] // to and from other lines
	clear(in)
	clear(out)
	for i, arrival := range g.arrival {
		if l.down[i] >= 0 {
			rates := l.departures[i]
			for n, below := range g.lines[l.down[i]].of(p)[:len(in)] {
				in[n] += arrival * below
				out[n] += rates[min(n, len(rates)-1)]
			}
		}
		if l.up[i] >= 0 {
			up := &g.lines[l.up[i]]
			rates := up.departures[i]
			for n, above := range up.of(p) {
				in[n] += rates[min(n, len(rates)-1)] * above
				out[n] += arrival
			}
		}
	}
	// Fold each state into the one below it, from the far end. Tracking the rate
	// of escape from the line, not the diagonal, avoids all subtraction.
	arrival, rates := g.arrival[g.along], l.departures[g.along]
	for n := len(in) - 1; n > 0; n-- {
		departure := rates[min(n, len(rates)-1)]
		stay := 1 / (out[n] + departure)
		out[n-1] += arrival * out[n] * stay
		in[n-1] += departure * in[n] * stay
		out[n] = stay
	}
	own := l.of(p)
	last := 1.0 // a lone flow's line has no way out, and any scale will do
	if out[0] > 0 {
		last = in[0] / out[0]
	}
	own[0] = last
	for n := 1; n < len(own); n++ {
		last = (in[n] + arrival*last) * out[n]
		own[n] = last
	}
}
