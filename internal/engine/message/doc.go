// Package message is what moves through a flow: a value's header, the ticket that
// follows it, the progress that comes between values, and the buffer that holds them.
//
// It takes no lock of the engine's, and starts no goroutine.
package message
