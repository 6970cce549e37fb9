// Package burstcontrol decides whether a burst of load will pass by itself, and
// limits sources only when it will not.
//
// A [Controller] keeps a forecaster for each flow. Fed a [Measurement] at the
// end of each slot, it detects bursts, checks whether the backlog to come would
// break a deadline, and if so allocates rates to the sources. It has no
// goroutines, I/O or clock, so the simulator and a live node run the same code.
package burstcontrol
