// Package stats is what a node counts, as plain data, and what follows from it.
//
// A [Stage] has the counters of one stage that a user named, and a [Ledger] prices
// a sink's delays. A [Survey] is all the counters of a node, and a [View] those of
// the nodes that share jobs; a lone node is a cluster of one. A [Meter] turns
// views into the load that burst control checks.
package stats
