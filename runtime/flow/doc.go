// Package flow builds dataflow graphs, for package runtime to run.
//
// A [Flow] has a name and a cost function, which says what lateness costs its
// user. Sources such as [FromChan] give a [Stream]; operators such as [Map] turn
// one stream into another; every stream must end in a [Sink]. Building starts
// nothing and returns no errors: what is wrong with a graph is reported, all at
// once, when it is deployed.
//
// # Order
//
// A stage sees the messages of each of its inputs in the order in which they
// were emitted, and so does the stage below it, even under [Parallel]. A keyed
// stage keeps that order only within each key, [Merge] interleaves its inputs
// in no set order, and [Unordered] gives order up.
//
// # Blocking
//
// Every queue is bounded. When one is full, the stages above it wait, up to the
// source, unless [OnFull] says to drop. A waiting stage holds no worker, except on
// a named server. A function may block: after a few milliseconds a spare takes its
// worker's place. A function that computes for more than a millisecond should call [Yield].
//
// # Errors
//
// An error or a panic costs only the message that caused it. Once any [Retry]
// has failed too, it ends the job, unless [OnError] says to skip it. Other jobs
// go on. What a failed attempt emitted, or changed in state, stays.
//
// # Sharing
//
// Using a stream twice fans it out. The branches get the same values, not
// copies, so treat values as immutable.
//
// An emit function may be called only until the function that it was given to
// returns, and from one goroutine at a time. After the job is cancelled it discards.
package flow
