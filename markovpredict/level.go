package markovpredict

// level corrects how probability is spread over the lengths of the longest
// queue, which is what sweeps are slowest to find. Lumping all states of one
// length together leaves a birth-death chain, whose answer is a product.
func (g *grid) level(p []float64) {
	size := g.lines[0].length
	scale, up, down := make([]float64, size), make([]float64, size), make([]float64, size)
	for at := range g.lines {
		l := &g.lines[at]
		rates := l.departures[g.along]
		for n, x := range l.of(p) {
			down[n] += x * rates[min(n, len(rates)-1)]
			if n < l.length-1 {
				up[n] += x * g.arrival[g.along]
			}
		}
	}
	scale[0] = 1
	for n := 1; n < size; n++ {
		if scale[n] = scale[n-1] * up[n-1] / down[n]; !positive(scale[n]) {
			scale[n] = scale[n-1]
		}
	}
	for at := range g.lines {
		own := g.lines[at].of(p)
		for n := range own {
			own[n] *= scale[n]
		}
	}
}
