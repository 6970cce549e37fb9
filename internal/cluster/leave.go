package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// courtesy is how long a node waits for peers that are owed only a goodbye.
const courtesy = 500 * time.Millisecond

// Leave asks the owners of other jobs to move their parts away. The node's own
// jobs go on, for the caller to drain.
func (n *Node) Leave() {
	n.now(func() {
		n.self.status.Leaving = true
		n.tellStatus()
	})
}

// AwaitGuests waits until no part of another node's job runs here.
func (n *Node) AwaitGuests(ctx context.Context) error {
	return n.await(ctx, func() bool {
		for _, g := range n.guests {
			if g.running() && (g.owner != n.self || len(n.jobs) == 0) {
				return false
			}
		}
		return true
	})
}

// Close waits until the parts of other nodes' jobs have moved, and leaves the
// cluster. When ctx ends it abandons them, as if the node had died. The node's
// own jobs must have ended, and the engine must stop only afterwards.
func (n *Node) Close(ctx context.Context) error {
	n.Leave()
	err := n.AwaitGuests(ctx)
	if err == nil {
		err = n.awaitFlush(ctx, func(p *peer) bool { return p.awaited })
	}
	if err != nil {
		err = fmt.Errorf("node %q could not hand its stages over: %w", n.config.Node, err)
	}

	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), courtesy)
	defer cancel()
	everyone := func(*peer) bool { return true }
	if err == nil {
		_ = n.awaitFlush(brief, everyone) // the last verdicts of finished parts
	}
	n.now(func() {
		for _, g := range n.guests {
			g.end()
		}
		for _, p := range n.others() {
			p.send(control{Bye: true})
		}
	})
	_ = n.awaitFlush(brief, everyone) // whoever misses it notices the silence
	n.stop()
	return err
}

// awaitFlush waits until the chosen peers have all that was sent, or are down.
func (n *Node) awaitFlush(ctx context.Context, chosen func(*peer) bool) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for {
		n.state.Lock()
		waiting := slices.ContainsFunc(n.others(), func(p *peer) bool { return chosen(p) && !p.flushed() })
		n.state.Unlock()
		if !waiting {
			return nil
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *Node) stop() {
	n.now(func() {
		n.closed = true
		n.pace.timer.Stop()
		for _, g := range n.guests {
			g.end()
		}
		for _, p := range n.peers {
			p.close()
		}
	})
	if n.session != nil {
		n.session.Close()
	}
	n.network.Close()
	n.watchers.Wait()
}
