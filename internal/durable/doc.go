// Package durable takes a job's checkpoints, restores the job from the last, and
// commits what they hold for sinks.
//
// A job has one [Coordinator], and a [Share] on each of its nodes. The one gives [Order]s, and the
// others send [News]. On a single node those are calls (local.go).
//
// For each checkpoint, every share sends a barrier through its stages. Replicas hand over
// the records that had changed by then, as blocks, which one goroutine on each node writes to a
// segment. A new manifest then makes the checkpoint current. Only after that do sinks commit,
// and sources acknowledge.
//
// A [Sink] keeps its output until that is committed (backlog.go), and asks its destination what it already has
// (marker.go). A restore matches what is stored with the flow as it is now, and refuses to lose any of it (upgrade.go).
package durable
