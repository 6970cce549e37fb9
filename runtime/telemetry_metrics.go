package runtime

import (
	"sync"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/telemetry"
)

// nodeMetrics reads the metrics that belong to no stage.
type nodeMetrics struct {
	node *Node

	mu sync.Mutex
	// Two readings of the servers, at least a second apart once the node is that old.
	older, newer busyReading
}

type busyReading struct {
	at   time.Duration
	busy map[string]time.Duration
}

func (m *nodeMetrics) read(points *telemetry.Points) {
	m.readServers(points)
}

func (m *nodeMetrics) readServers(points *telemetry.Points) {
	m.mu.Lock()
	defer m.mu.Unlock()
	servers := m.node.engine.ServerStats()
	present := busyReading{m.node.engine.Elapsed(), busyTimes(servers)}
	if present.at-m.newer.at >= time.Second {
		m.older, m.newer = m.newer, present
	}
	for _, s := range servers {
		available := float64(present.at-m.older.at) * float64(s.Workers)
		points.Add(telemetry.ServerUtilization, min(ratio(float64(s.Busy-m.older.busy[s.Name]), available), 1), s.Name)
		points.Add(telemetry.ServerWorkers, float64(s.Workers), s.Name)
		points.Add(telemetry.ServerBusy, s.Busy.Seconds(), s.Name)
		for flow, share := range s.Shares {
			points.Add(telemetry.ServerShare, share, s.Name, flow)
		}
	}
}

func busyTimes(servers []graph.ServerStats) map[string]time.Duration {
	busy := map[string]time.Duration{}
	for _, s := range servers {
		busy[s.Name] = s.Busy
	}
	return busy
}
