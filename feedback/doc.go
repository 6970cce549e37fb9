// Package feedback tells a stage what lies between it and its sinks.
//
// Each stage measures itself with an [Estimator]. A sink starts a [Report] with
// [AtSink], and the report travels upstream: each stage adds its own estimates
// with [Report.Through], and a stage with several successors first merges
// their reports with [Join]. A policy then values a message by the age it will
// have on delivery, counting as much of the way down as the [Mode] allows.
//
// The package has no clock and no goroutines, so the live scheduler and the
// simulator share it.
package feedback
