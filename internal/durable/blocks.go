package durable

import (
	"context"
	"sync"

	"github.com/actord/actord/internal/wake"
)

// blockQueue takes blocks from replicas, which must not wait for a disk, to the goroutine that writes them.
type blockQueue struct {
	mu      sync.Mutex
	waiting []pendingBlock
	spare   [][]byte
	added   chan struct{}
}

type pendingBlock struct {
	Block
	to blockDestination
}

type blockDestination uint8

const (
	toSegment blockDestination = iota
	toOutput
	toCoordinator
)

func (q *blockQueue) put(block pendingBlock) (spare []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, block)
	wake.Nudge(q.added)
	if last := len(q.spare) - 1; last >= 0 {
		spare, q.spare = q.spare[last], q.spare[:last]
	}
	return spare
}

// writeUntil writes blocks until there are to be no more, or ctx ends.
func (q *blockQueue) writeUntil(ctx context.Context, saved <-chan struct{}, write func(pendingBlock)) error {
	const maxSpare, maxSpareSize = 16, 256 << 10
	for last := false; !last; {
		select {
		case <-q.added:
		case <-saved:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		q.mu.Lock()
		blocks := q.waiting
		q.waiting = nil
		q.mu.Unlock()
		for _, block := range blocks {
			write(block)
			if block.to == toOutput { // its sink may write it again
				continue
			}
			q.mu.Lock()
			if len(q.spare) < maxSpare && cap(block.Records) <= maxSpareSize {
				q.spare = append(q.spare, block.Records[:0])
			}
			q.mu.Unlock()
		}
	}
	return nil
}
