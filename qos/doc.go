// Package qos says what lateness costs.
//
// A [Func] maps the end-to-end delay of one message to a cost, in a unit of
// the caller's choosing. The scheduler minimises the mean cost over all flows,
// so only the costs of flows relative to each other matter.
//
// A Func is immutable and safe for concurrent use. It never decreases with
// delay, and takes a negative delay as zero. Constructors never panic: given
// bad arguments they return a Func that costs nothing and whose
// [Func.Validate] names the cause, so that the flow is refused at deploy.
package qos
