// Package admin shows a node over HTTP: a live dashboard, its status as JSON,
// metrics for Prometheus, and health checks.
//
// The handler is read-only, and loads nothing from anywhere else. It has no
// authentication, and shows flows' names and errors: serve it on loopback, or
// behind your own. Package daemon serves it on --admin.
package admin
