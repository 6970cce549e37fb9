//go:build !race

package actors

// spins is how many looks at an atomic take a few microseconds.
const spins = 4000
