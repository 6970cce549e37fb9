// Package wake is the few ways in which goroutines here wait for each other.
package wake

import (
	"context"
	"time"
)

// Nudge leaves a token in a channel that has room for one, unless one is there.
func Nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Happened reports whether a channel is closed, or else takes its token if it has one.
func Happened(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Await reports whether a channel was closed, or had a token, before ctx ended.
func Await(ctx context.Context, ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	case <-ctx.Done():
		return Happened(ch)
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
