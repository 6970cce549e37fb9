// Package sim simulates flows that compete for servers, to show before
// deployment what delay and cost each policy would give.
//
// The simulator is driven by events, and runs the same policy and feedback
// code as the live scheduler. A seed fixes every arrival and every service
// time, so all policies meet the same messages and a run can be repeated
// exactly. Queues are unbounded; memory follows the backlog, not the length of
// the run.
package sim
