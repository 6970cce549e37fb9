// Package graph is what package flow builds and package actors runs.
//
// A [Graph] describes stages and edges without their types. Everything that
// touches a value (buffers, lanes, the loop over a train) is generic and hides
// behind a small interface, so the engine calls through an interface once a
// train, and no value is ever boxed.
//
// Nothing here starts a goroutine or decides what runs next.
package graph
