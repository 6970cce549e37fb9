package runtime

import (
	"sync"
	"time"

	"github.com/actord/actord/internal/stats"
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
	m.readBursts(points)
	m.readLinks(points)
	m.readDurability(points)
}

func (m *nodeMetrics) readDurability(points *telemetry.Points) {
	var r Report
	for _, job := range m.node.Jobs() {
		if run := job.running.Load(); run != nil {
			r.Flows = append(r.Flows, reportFlow((*run).Stats(false)))
		} else if run == nil && job.final.Err != "" {
			r.Flows = append(r.Flows, job.final)
		}
	}
	m.node.reportRestoring(&r)
	for _, f := range r.Flows {
		for _, p := range f.Partitions {
			if p.Lag >= 0 {
				points.Add(telemetry.PartitionLag, float64(p.Lag), f.Name, p.Stage, p.Name)
			}
		}
		if f.Checkpoint != nil {
			addCheckpoint(points, f.Name, f.Checkpoint)
		}
	}
}

func addCheckpoint(points *telemetry.Points, flow string, c *CheckpointReport) {
	failing := 0.0
	if c.Err != "" || c.WaitingFor != "" {
		failing = 1
	}
	points.Add(telemetry.CheckpointAge, time.Since(c.At).Seconds(), flow)
	points.Add(telemetry.CheckpointTook, c.Took.Seconds(), flow)
	points.Add(telemetry.CheckpointWritten, float64(c.Written), flow)
	points.Add(telemetry.CheckpointStored, float64(c.Stored), flow)
	points.Add(telemetry.CheckpointPending, float64(c.Pending), flow)
	if points.Add(telemetry.CheckpointFailing, failing, flow); c.Restoring {
		points.Add(telemetry.CheckpointRestored, c.Restored, flow)
	}
}

func (m *nodeMetrics) readBursts(points *telemetry.Points) {
	var r Report
	if control := m.node.config.extensions["burst"]; control != nil {
		control.report(&r)
	}
	if r.Burst == nil {
		return
	}
	for action, n := range r.Burst.Counts {
		points.Add(telemetry.BurstDecisions, float64(n), string(action))
	}
	for _, f := range r.Burst.Flows {
		points.Add(telemetry.BurstRate, f.Rate, f.Name)
		points.Add(telemetry.BurstLimit, f.Limit, f.Name)
		if f.HasForecast {
			points.Add(telemetry.BurstForecast, f.Forecast, f.Name)
		}
	}
}

func (m *nodeMetrics) readLinks(points *telemetry.Points) {
	members := m.node.Members()
	if len(members) > 0 {
		points.Add(telemetry.LinkPeers, float64(len(members)-1))
	}
	for _, peer := range members {
		if peer.Self {
			continue
		}
		points.Add(telemetry.LinkRoundTrip, peer.RoundTrip.Seconds(), peer.Name)
		points.Add(telemetry.LinkSilence, peer.Silence.Seconds(), peer.Name)
		points.Add(telemetry.LinkSent, float64(peer.BytesSent), peer.Name)
		points.Add(telemetry.LinkReceived, float64(peer.BytesReceived), peer.Name)
		points.Add(telemetry.LinkResent, float64(peer.FramesResent), peer.Name)
	}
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

func busyTimes(servers []stats.Server) map[string]time.Duration {
	busy := map[string]time.Duration{}
	for _, s := range servers {
		busy[s.Name] = s.Busy
	}
	return busy
}
