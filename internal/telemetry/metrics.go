package telemetry

import (
	"slices"
	"strings"
)

// Metric describes one metric, in OpenTelemetry's terms.
type Metric struct {
	Name, Unit, Help string
	kind             metricKind
	labels           []string
}

type metricKind uint8

const (
	counterKind metricKind = iota
	gaugeKind
	histogramKind
)

// catalogue holds every metric. It does not change once the package is initialised.
var catalogue []*Metric

func define(kind metricKind, name, unit, labels, help string) *Metric {
	m := &Metric{Name: "actord." + name, Unit: unit, Help: help, kind: kind, labels: strings.Fields(labels)}
	catalogue = append(catalogue, m)
	return m
}

// restarts is true of a counter that goes back to zero with its peer.
func (m *Metric) restarts() bool { return slices.Contains(m.labels, byPeer) }

const (
	messages    = "{message}"
	messageRate = "{message}/s"
	byStage     = "flow stage"
	byPeer      = "peer"
	byClass     = "flow class"
)

var (
	flowDelay    = define(histogramKind, "flow.delay", "s", byStage, "Time from a message's birth to the return of its sink.")
	stageWait    = define(histogramKind, "stage.wait", "s", byStage, "Time that a message spent in the stage's queue.")
	stageService = define(histogramKind, "stage.service", "s", byStage, "Time that the stage worked on a message.")

	flowDelivered = define(counterKind, "flow.delivered", messages, byStage, "Messages that the sink delivered.")
	flowDelayTime = define(counterKind, "flow.delay_time", "s", byStage, "Sum of the delays of the messages delivered.")
	flowMissed    = define(counterKind, "flow.missed_deadlines", messages, byStage, "Messages delivered after the knee of their cost.")
	flowCost      = define(counterKind, "flow.cost", "{cost}", byStage, "Cost of the messages delivered or lost at the stage.")

	classDelivered   = define(counterKind, "class.delivered", messages, byClass, "Values of the class that were delivered.")
	classDelayTime   = define(counterKind, "class.delay_time", "s", byClass, "Sum of their delays.")
	classMissed      = define(counterKind, "class.missed_deadlines", messages, byClass, "Those of them that came after the knee of the class's cost.")
	classLost        = define(counterKind, "class.lost", messages, byClass, "Messages of the class that were dropped or failed.")
	classWaiting     = define(gaugeKind, "class.waiting", messages, byClass, "Messages in the class's queues.")
	objectivePenalty = define(gaugeKind, "objective.penalty", "{cost}", byClass, "What missing the objective now costs to the scheduler.")
	objectiveUnmet   = define(gaugeKind, "objective.unmet", "{objective}", byClass, "1 if the objective is being missed even at the highest penalty.")

	stageReceived    = define(counterKind, "stage.received", messages, byStage, "Messages that came to the stage, or that the source emitted.")
	stageDone        = define(counterKind, "stage.done", messages, byStage, "Messages that the stage finished with.")
	stageFailed      = define(counterKind, "stage.failed", messages, byStage, "Messages whose last attempt failed.")
	stageDropped     = define(counterKind, "stage.dropped", messages, byStage+" reason", "Messages dropped, by reason.")
	stageServed      = define(counterKind, "stage.served", messages, byStage, "Messages that the stage's function was given.")
	stageWaitTime    = define(counterKind, "stage.wait_time", "s", byStage, "Sum of the waits of the messages served.")
	stageServiceTime = define(counterKind, "stage.service_time", "s", byStage, "Sum of the service times of the messages served.")
	queueLength      = define(gaugeKind, "queue.length", messages, byStage, "Messages queued for the stage, or being handled.")
	queueLongestWait = define(gaugeKind, "queue.longest_wait", "s", byStage, "How long the oldest message has been queued.")
	stageLongestCall = define(gaugeKind, "stage.longest_call", "s", byStage, "How long the oldest call has been running.")
	queueCapacity    = define(gaugeKind, "queue.capacity", messages, byStage, "Messages that the stage's queues can hold.")
	sourceHeldBack   = define(counterKind, "source.held_back", "{wait}", byStage, "Times that the source waited for room.")
)

// The metrics that belong to no stage.
var (
	ServerWorkers     = define(gaugeKind, "server.workers", "{worker}", "server", "Workers of the server.")
	ServerBusy        = define(counterKind, "server.busy_time", "s", "server", "Time that the server's workers spent in functions.")
	ServerUtilization = define(gaugeKind, "server.utilization", "1", "server", "Part of the workers' time that was busy, since a collection at least a second ago.")
	ServerShare       = define(gaugeKind, "server.share", "{weight}", "server flow", "Weight of the flow on the server, under a sharing policy.")

	BurstDecisions = define(counterKind, "burst.decisions", "{decision}", "action", "Decisions of burst control.")
	BurstRate      = define(gaugeKind, "burst.offered", messageRate, "flow", "Rate at which the flow was last offered messages.")
	BurstForecast  = define(gaugeKind, "burst.forecast", messageRate, "flow", "Rate that was forecast for the same time.")
	BurstLimit     = define(gaugeKind, "burst.limit", messageRate, "flow", "Rate to which the flow is limited, or 0.")

	CheckpointAge      = define(gaugeKind, "checkpoint.age", "s", "flow", "Time since the last checkpoint began. An idle job takes none.")
	CheckpointTook     = define(gaugeKind, "checkpoint.duration", "s", "flow", "Time that the last checkpoint took.")
	CheckpointWritten  = define(gaugeKind, "checkpoint.written", "By", "flow", "Bytes that the last checkpoint wrote.")
	CheckpointStored   = define(gaugeKind, "checkpoint.stored", "By", "flow", "Size of all the files of the last checkpoint.")
	CheckpointPending  = define(gaugeKind, "checkpoint.pending", messages, "flow", "Values that sinks have yet to commit.")
	CheckpointFailing  = define(gaugeKind, "checkpoint.failing", "{job}", "flow", "1 if a checkpoint is held up, or cannot be written or committed.")
	CheckpointRestored = define(gaugeKind, "checkpoint.restored", "1", "flow", "Part of the checkpoint that has been read, during a restore.")
	PartitionLag       = define(gaugeKind, "partition.lag", "{unit}", byStage+" partition", "What is left to read, in the log's own unit.")

	LinkPeers     = define(gaugeKind, "link.peers", "{node}", "", "Other nodes of the cluster that are live.")
	LinkRoundTrip = define(gaugeKind, "link.round_trip", "s", byPeer, "Smoothed round trip to the peer.")
	LinkSilence   = define(gaugeKind, "link.silence", "s", byPeer, "Time since frames last passed both ways.")
	LinkSent      = define(counterKind, "link.sent", "By", byPeer, "Bytes sent to the peer.")
	LinkReceived  = define(counterKind, "link.received", "By", byPeer, "Bytes received from the peer.")
	LinkResent    = define(counterKind, "link.resent", "{frame}", byPeer, "Frames sent to the peer again.")
)

// point is the value of a counter or a gauge.
type point struct {
	series
	value float64
}

// series is a metric with a value for each of its labels.
type series struct {
	metric *Metric
	labels [3]string
}

// Points is one reading of the counters and gauges.
type Points []point

// Add appends a value, with the metric's labels in their order.
func (p *Points) Add(metric *Metric, value float64, labels ...string) {
	*p = append(*p, point{newSeries(metric, labels...), value})
}

func newSeries(metric *Metric, labels ...string) series {
	s := series{metric: metric}
	for i, label := range labels {
		s.labels[i] = valid(label)
	}
	return s
}
