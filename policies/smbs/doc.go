// Package smbs finds the shares that make a set of flows cheapest under dynamic
// sharing: Khorlin's static mean-based scheduling.
//
// A [Problem] is plain data about flows and servers, which may be on any number
// of nodes. [Optimize] runs a genetic search over each flow's share of each
// server, and asks an [Evaluator] what each candidate would cost. The objective
// is the mean cost over all delivered messages.
//
// The search is bounded by work, not by a clock, so the same problem and options
// give the same shares on a fast machine and a slow one.
//
// To have a running node do this for itself, use policies.SMBS.
package smbs
