// Package cluster runs flows across nodes.
//
// The node that deploys a flow owns the job. Package plan cuts the graph
// into parts, and package placement gives each to a node.
// There a part runs as an
// ordinary local job, whose cut edges end in an outlet and begin in an inlet
// (build.go). Between the two lies an edge of package link.
//
// The owner alone changes the job's assignment, which says where each part is, so
// nodes need no consensus. Each hears all of it after every change, and
// makes its parts and edges match (guest.go).
//
// A part moves by being suspended: its inlets stop, its queues drain into its
// outlets, and the state of its stages and of both kinds of edge goes by way of
// the owner to its next node. It waits for no other part, so any number of
// nodes can leave at once. A part whose node dies starts afresh, and the
// outlets above it send again all that it had not released. If it had state or
// a source, the job fails instead, unless its user has accepted that loss.
//
// No part of a durable job moves. It is a Succession of runs, each dealt afresh
// and restored from the last checkpoint (dealing.go, share.go, coordinate.go). So
// is any job whose owner is elected, with a run for each of this node's terms.
//
// Three locks are taken in this order: Node.state, the engine's, Node.wire.
package cluster
