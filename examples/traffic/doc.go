// Traffic turns GPS fixes into a map of road speeds, raises alerts on sudden
// slowdowns, and archives trajectories. These are three flows with three costs
// of delay, competing for the same workers.
//
//	go run ./examples/traffic                     # a generated freeway
//	go run ./examples/traffic --input fixes.csv   # your own fixes
//
// To learn from it, read speeds.go, alerts.go and archive.go, which hold one
// flow each, and then monitor.go, which runs them. The manual is docs/traffic.md.
package main
