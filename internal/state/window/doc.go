// Package window holds the state of windows, joins and timers, in the order in
// which it falls due.
//
// Times are Unix nanoseconds. Nothing here reads a clock, calls a user's
// function or is safe for concurrent use. A key is forgotten with the last
// thing held for it, so memory follows what is open, not what has been seen.
package window
