// Package placement decides which node runs each part of a job.
//
// It is a state machine with no I/O or clock. The owner tells a [Job] what hosts
// have reported and which have gone, calls [Job.Reconcile] with the [World] as it
// knows it, and carries out the [Effects].
package placement
