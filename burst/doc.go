// Package burst decides whether a burst of load will pass by itself, and
// limits sources only when it will not.
//
// A [Forecaster] learns one flow's rate: it mines the patterns that recur in
// its history, and corrects them by the present deviation. A [Controller]
// keeps one for each flow. Fed a [Measurement] at the end of each slot, it
// detects bursts, checks whether the backlog to come would break a deadline,
// and if so allocates rates to the sources.
//
// The package has no goroutines, I/O or clock, so the simulator and a live
// node run the same code. Most programs need only a [Config], to pass to
// runtime.WithBurstControl.
//
// The method is Boutsis and Kalogeraki's, with load above capacity carried
// forward as backlog.
package burst
