// Package policies decides which message a server runs next.
//
// [Lookahead], the default, suits any mix of cost functions. [DQC] and [DQCNR]
// follow the present slope of the cost; [Sharing] and [SMBS] divide a server by
// weights; [FIFO], [EDF] and [LLS] are the classic rules. [ByIndex] turns a
// function into a policy, and any type that implements [Policy] is one.
//
// In every built-in policy the later stages of a flow on a server run before
// its earlier ones, and ties go to the message that has been queued longest.
//
// The package has no clock and no goroutines: the live scheduler and the
// simulator drive the same pickers. A decision does not allocate. On a [Server]
// that allows stale indexes, its cost is logarithmic in the number of queues
// and in their length.
package policies
