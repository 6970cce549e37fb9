package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// maxAwaitingCheckpoint is how many of one source's acknowledgements may wait for a checkpoint. Each takes some 200 bytes.
const maxAwaitingCheckpoint = 1 << 18

// ackLimit counts the acknowledgements that wait for a checkpoint, and holds their source back at the limit.
// Without it they would fill the memory while the store is away.
type ackLimit struct {
	urge    func() // asks for an early checkpoint; it may be nil
	waiting atomic.Int32

	mu   sync.Mutex
	room chan struct{} // closed at the next removal, if anyone waits for that
}

func (l *ackLimit) add() {
	if l.waiting.Add(1) == maxAwaitingCheckpoint/2 {
		l.askForCheckpoint()
	}
}

func (l *ackLimit) remove(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Add(int32(-n)) >= maxAwaitingCheckpoint/2 {
		l.askForCheckpoint()
	}
	if l.room != nil {
		close(l.room)
		l.room = nil
	}
}

func (l *ackLimit) askForCheckpoint() {
	if l.urge != nil {
		l.urge()
	}
}

// awaitRoom must be called without the source's lock, which a barrier needs in order to make room.
func (l *ackLimit) awaitRoom(ctx context.Context, closed <-chan struct{}) error {
	for l.waiting.Load() >= maxAwaitingCheckpoint {
		l.mu.Lock()
		if l.room == nil {
			l.room = make(chan struct{})
		}
		room := l.room
		full := l.waiting.Load() >= maxAwaitingCheckpoint
		l.mu.Unlock()
		if !full {
			return nil
		}
		select {
		case <-room:
		case <-closed:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
