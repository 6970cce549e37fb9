package fake

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Line is one node's way to a server. The zero one works. It is safe for concurrent use.
type Line struct {
	mu    sync.Mutex
	fault Fault
	until time.Time
}

// Fault is how a line fails.
type Fault int

// The faults.
const (
	Refuses      Fault = iota + 1
	LosesReplies       // each request takes effect, and fails
	Delays             // requests take effect when the fault ends, even if they have been given up on, as a frozen node's do
)

// ErrLine is the error of a fault.
var ErrLine = errors.New("the line is down")

// Fail has the line fail for a time, in place of any earlier fault.
func (l *Line) Fail(fault Fault, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault, l.until = fault, time.Now().Add(d)
}

func (l *Line) state() (Fault, time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if left := time.Until(l.until); left > 0 {
		return l.fault, left
	}
	return 0, 0
}

// Carry makes a request, which takes a millisecond each way.
func (l *Line) Carry(ctx context.Context, request func() error) error {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	switch fault, left := l.state(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case fault == Refuses:
		return ErrLine
	case fault == LosesReplies:
		_ = request()
		return ErrLine
	case fault == Delays:
		arrived := make(chan error, 1)
		time.AfterFunc(left, func() { arrived <- request() })
		select {
		case err := <-arrived:
			return err
		case <-ctx.Done():
			return errors.Join(ErrLine, ctx.Err())
		}
	}
	return request()
}

// fetch is Carry for a request that has a result, which is lost with its reply.
func fetch[T any](ctx context.Context, l *Line, request func() (T, error)) (result T, err error) {
	results := make(chan T, 1)
	err = l.Carry(ctx, func() error {
		result, err := request()
		results <- result
		return err
	})
	if err == nil {
		result = <-results
	}
	return result, err
}
