// Package report presents what the traffic monitor found and how its flows
// fared: as tables, as JSON, and while it runs as a progress bar.
package report
