package sim

import "github.com/actord/actord/internal/model/chance"

// aheadPerReplica is how many messages of an ordered stage may be begun and not yet passed on, as on a live node.
const aheadPerReplica = 4

// replicas are the callers of a stage's function. Its classes share them.
type replicas struct {
	count, running int
	stages         []*stage
}

// replicasOn returns the most messages that the stage serves at once.
func (s Stage) replicasOn(server Server) int {
	if s.Parallel == 0 {
		return server.Workers
	}
	return s.Parallel
}

// mayStart reports whether the stage has a replica for one more message.
func (st *stage) mayStart() bool {
	r := st.replicas
	isAhead := r.running > 0 && r.running+len(st.order.early) >= aheadPerReplica*r.count
	return r.running < r.count && !isAhead
}

// A sequence holds back what has overtaken, at a stage that keeps order.
type sequence struct {
	kept          bool
	given, passed uint32
	early         map[uint32]*message // nil for one that was lost
}

// passInOrder takes a message that is done with, or nil for one that was lost.
func (st *stage) passInOrder(number uint32, m *message) {
	o := &st.order
	if number != o.passed {
		if o.early[number] = nil; m != nil {
			o.early[number] = new(*m)
		}
		return
	}
	for found := true; found; {
		if m != nil {
			st.pass(m)
		}
		o.passed++
		m, found = o.early[o.passed]
		delete(o.early, o.passed)
	}
}

// A keyQueue is a replica of a keyed stage. Only its first message is in the stage's queue.
type keyQueue struct {
	taken  bool
	behind queue
}

// waitsForItsKey queues a message behind its replica's, if that has one.
func (st *stage) waitsForItsKey(m *message, id uint64) bool {
	if st.keys == nil {
		return false
	}
	m.replica = uint16(chance.Key(id, st.HotKey) % uint64(len(st.keys)))
	k := &st.keys[m.replica]
	if k.taken {
		*k.behind.push() = *m
		return true
	}
	k.taken = true
	return false
}

// freeKey follows the end of a message.
func (st *stage) freeKey(m *message) {
	if st.keys == nil {
		return
	}
	k := &st.keys[m.replica]
	if k.taken = k.behind.size > 0; k.taken {
		next := *k.behind.at(0)
		k.behind.remove(0)
		st.server.scheduler.(*pool).putBack(st, &next)
	}
}
