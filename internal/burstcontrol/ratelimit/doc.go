// Package ratelimit is the token bucket that applies a flow's limit at its
// sources, in the simulator and live. Time is an argument.
package ratelimit
