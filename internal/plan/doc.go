// Package plan decides how a graph will run, and runs nothing.
//
// [Cut] and [NewLayout] divide a flow into the parts that nodes are given. [New]
// turns a flow, or one part, into the stages, replicas and inboxes of a job.
// [Groups] says which replica, on whichever node, has a key.
package plan
