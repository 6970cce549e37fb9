// Package link is the protocol between two nodes, as a state machine with no
// I/O, goroutines or clock. The caller brings the time, carries frames over a
// pipe that may lose, repeat and reorder them, and holds one lock around all
// of it.
//
// It has two layers.
//
// A [Session] joins two incarnations of two nodes. It numbers frames,
// acknowledges them and sends lost ones again, so that above it nothing is
// lost, repeated or reordered. It takes turns among its channels, cutting
// large messages to fit a frame, and relates the two nodes' clocks. When the
// peer has been silent too long it starts a new epoch, and refuses frames of
// the old one.
//
// A [Sender] and a [Receiver] are the ends of one edge of a flow. They outlive
// sessions, and can be moved to another node by snapshot. The sender numbers
// each [Entry], spends the edge's own credit on it, and keeps it until the
// receiver releases it. Whenever the two meet on a new channel, the receiver
// says what it already has, and the sender carries on from there. So an entry
// is repeated only to a receiver that has lost its memory.
package link
