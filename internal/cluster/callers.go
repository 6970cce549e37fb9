package cluster

import (
	"encoding/binary"

	"github.com/actord/actord/internal/engine/message"
)

// A farCaller stands for the Caller of a ticket on nodes other than its own.
type farCaller struct{ node, number uint64 }

// callers are those of this node whose messages are elsewhere. They are under Node.wire.
type callers struct {
	last uint64
	away map[uint64]any
}

func (n *Node) callerTag() uint64 { return binary.LittleEndian.Uint64(n.self.Incarnation[8:]) }

// lend returns what stands for a ticket's Caller elsewhere, and the numbers to
// reclaim when its message is done.
func (g *guest) lend(caller any) (far []farCaller, lent []uint64) {
	g.node.wire.Lock()
	defer g.node.wire.Unlock()
	var add func(any)
	add = func(caller any) {
		switch caller := caller.(type) {
		case message.Callers:
			for _, member := range caller {
				add(member)
			}
		case farCaller:
			far = append(far, caller)
		default:
			g.callers.last++
			g.callers.away[g.callers.last] = caller
			far, lent = append(far, farCaller{g.node.callerTag(), g.callers.last}), append(lent, g.callers.last)
		}
	}
	add(caller)
	return far, lent
}

func (g *guest) reclaim(lent []uint64) {
	if len(lent) == 0 {
		return
	}
	g.node.wire.Lock()
	defer g.node.wire.Unlock()
	for _, number := range lent {
		delete(g.callers.away, number)
	}
}

// resolve undoes lend, for the callers that are of this node and still wait.
func (g *guest) resolve(far []farCaller) any {
	g.node.wire.Lock()
	defer g.node.wire.Unlock()
	all := make(message.Callers, len(far))
	for i, f := range far {
		all[i] = f
		if caller, ok := g.callers.away[f.number]; ok && f.node == g.node.callerTag() {
			all[i] = caller
		}
	}
	if len(all) == 1 {
		return all[0]
	}
	return all
}
