//go:build unix

// Soak runs a mixed load on a cluster of three processes, kills one of them again
// and again, and checks that no message, heap or goroutine goes astray. With
// --idle it measures instead what a node costs when it has nothing to do, and with
// --durable it kills a durable flow (kills.go).
//
// The first process only conducts (soak.go, idle.go). Each node is a copy of it
// (child.go) that obeys orders on its standard input, and exits when that closes
// (node.go). A node runs jobs (load.go) of several shapes (shapes.go), and keeps
// books of its own on each (journal.go). See docs/soak.md.
package main
