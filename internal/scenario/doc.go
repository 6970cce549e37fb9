// Package scenario reads scenario files, which describe a workload in YAML or
// JSON, into a [sim.Model], and builds a model as live flows.
// docs/scenarios.md describes the format.
package scenario
