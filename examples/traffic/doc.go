// Traffic turns GPS fixes into a map of road speeds, raises alerts on sudden
// slowdowns, and archives trajectories. These are three flows with three costs
// of delay, competing for the same workers.
//
//	go run ./examples/traffic                     # a generated freeway
//	go run ./examples/traffic --input fixes.csv   # your own fixes
//
// To learn from it, read in this order:
//
//	speeds.go, alerts.go, archive.go   one flow each
//	feed.go, monitor.go                their sources, and their sinks
//	node.go                            runs them
//	durable.go                         what --data-dir adds
//	routes.go                          a fourth flow, to show burst control
//	cluster.go                         what several nodes add
//
// The other files are flags, input and output. The manual is docs/traffic.md.
package main
