//go:build race

package engine

// spins is lower here, since the race detector makes each look some fifty times slower.
const spins = 80
