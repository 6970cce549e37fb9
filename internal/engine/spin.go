//go:build !race

package engine

// spins is how many looks at an atomic take a few microseconds.
const spins = 4000
