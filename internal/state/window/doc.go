// Package window holds the state of windows and joins, in the order in which it
// falls due.
//
// Times are Unix nanoseconds. A key is forgotten with the last thing held for
// it, so memory follows what is open, not what has been seen. Each thing may have
// a note, of type N, which costs nothing where it is zero.
package window
