package runtime

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// Report holds a node's figures since it started. It prints as a table. In JSON
// its durations are whole nanoseconds.
type Report struct {
	Policy  string         `json:"policy"`
	Elapsed time.Duration  `json:"elapsed_ns"`
	Flows   []FlowReport   `json:"flows"` // in the order of their deployment
	Servers []ServerReport `json:"servers"`
	// MeanCost is over the messages of all the flows, and is what policies minimise.
	MeanCost float64 `json:"mean_cost"`
	// Burst is nil without [WithBurstControl].
	Burst *BurstReport `json:"burst,omitempty"`
	// Gone lists the nodes that have died or left in the last day, and have not come back.
	Gone []GoneNode `json:"gone,omitempty"`
}

// FlowReport holds the figures of one job. Filters and fan-out change the number
// of messages, so its counts need not add up; those of each stage do.
type FlowReport struct {
	Name      string `json:"name"`
	Emitted   int64  `json:"emitted"`   // by its sources
	Delivered int64  `json:"delivered"` // by its sinks
	Dropped   int64  `json:"dropped"`
	Failed    int64  `json:"failed"`
	// OnTime counts the deliveries within their cost's knee: all, if it has none.
	OnTime int64 `json:"on_time"`
	// Late counts the others. Like the delays and the cost, and unlike the counts above, it counts each value of a batch.
	Late int64 `json:"late"`

	// The delays of the messages delivered. Percentiles are right to 1% or 64 ns.
	Mean time.Duration `json:"mean_ns"`
	P50  time.Duration `json:"p50_ns"`
	P99  time.Duration `json:"p99_ns"`
	Max  time.Duration `json:"max_ns"`

	// MeanCost is over the messages delivered, dropped and failed. One that was
	// lost costs its curve's ceiling or, if there is none, the cost of its age.
	MeanCost float64 `json:"mean_cost"`

	Ended  bool          `json:"ended"`
	Err    string        `json:"error,omitempty"` // why it ended early
	Stages []StageReport `json:"stages"`          // one for each stage on each node where it has run
	// Losses says what went with nodes that died or left: keyed state, and sources.
	Losses []string `json:"losses,omitempty"`
	// Checkpoint is nil unless the flow is durable.
	Checkpoint *CheckpointReport `json:"checkpoint,omitempty"`
	// Partitions are those of its logs, or the thousand that lag most.
	Partitions []PartitionReport `json:"partitions,omitempty"`
	// Owner is the node that has been elected to run it, if owners are. Any other has only its own figures.
	Owner string `json:"owner,omitempty"`
	// Stalled says which node or server it is waiting for, if it is. It goes on by itself once that is back.
	Stalled string `json:"stalled,omitempty"`
	// Troubles has a line, with the cause, for each thing that it is retrying or waiting for, or has dropped in the last minute.
	Troubles []string `json:"troubles,omitempty"`

	// Classes has a row for each class of flow.Classes, and Tenants the heaviest five of flow.FairBy.
	Classes []ClassReport  `json:"classes,omitempty"`
	Tenants []TenantReport `json:"tenants,omitempty"`
	// Objectives has one for each sink whose cost is a qos.SLO. Those of classes are in Classes.
	Objectives []ObjectiveReport `json:"objectives,omitempty"`
	// Objective is the one of them that is furthest from being met, or zero if there are none.
	Objective ObjectiveReport `json:"objective,omitzero"`

	priced int64 // the messages that MeanCost is over
}

// StageReport holds the figures of one stage, over all its replicas. At every
// moment In = Done + Failed + Dropped + Waiting.
type StageReport struct {
	Name     string   `json:"name"`
	Kind     string   `json:"kind"` // "source", "operator" or "sink"
	Node     string   `json:"node,omitempty"`
	Server   string   `json:"server,omitempty"`
	Inputs   []string `json:"inputs,omitempty"` // the stages that feed it
	Replicas int      `json:"replicas"`
	Capacity int      `json:"capacity"` // of its queues together

	In      int64 `json:"in"`
	Done    int64 `json:"done"`
	Failed  int64 `json:"failed"`
	Dropped int64 `json:"dropped"`
	Waiting int64 `json:"waiting"` // queued, or being handled
	Out     int64 `json:"out"`     // passed on, counted once for each stage that it feeds
	// DroppedBy splits Dropped by reason: "overflow", "shed", "late", "cancelled", "abandoned" or "expired".
	DroppedBy map[string]int64 `json:"dropped_by,omitempty"`

	MeanWait    time.Duration `json:"mean_wait_ns"`
	MeanService time.Duration `json:"mean_service_ns"`
	// LongestWait is how long its oldest message has been queued, and LongestCall how long its oldest call has been running.
	LongestWait time.Duration `json:"longest_wait_ns,omitempty"`
	LongestCall time.Duration `json:"longest_call_ns,omitempty"`
	LastError   string        `json:"last_error,omitempty"`
	// Awaits names the nodes, gone or silent, that it is waiting for. Waiting then includes what other nodes hold for it.
	Awaits []string `json:"awaits,omitempty"`
}

// ServerReport holds the figures of one server.
type ServerReport struct {
	Name    string `json:"name"`
	Node    string `json:"node,omitempty"`
	Workers int    `json:"workers"`
	// Rate is its limit from [WithServerRate], or 0.
	Rate float64 `json:"rate,omitempty"`
	// Busy is the time that its workers have spent in functions, summed, with those that are still running.
	Busy time.Duration `json:"busy_ns"`
	// Utilization is Busy as a part of all its workers' time.
	Utilization float64 `json:"utilization"`
	// Shares are the weights of the running flows, which sharing policies go by.
	Shares map[string]float64 `json:"shares,omitempty"`
}

// Flow returns the figures of the flow with that name, if there is one.
func (r Report) Flow(name string) (FlowReport, bool) {
	i := slices.IndexFunc(r.Flows, func(f FlowReport) bool { return f.Name == name })
	if i < 0 {
		return FlowReport{}, false
	}
	return r.Flows[i], true
}

func (n *Node) report(jobs []*Job) Report {
	r := Report{Policy: n.config.engine.Policy.Name(), Elapsed: n.engine.Elapsed(), Flows: []FlowReport{}}
	var cost, priced float64
	for _, job := range jobs {
		f := job.Report()
		r.Flows = append(r.Flows, f)
		cost += f.MeanCost * float64(f.priced)
		priced += float64(f.priced)
	}
	r.MeanCost = ratio(cost, priced)
	n.reportRestoring(&r)
	for _, s := range n.engine.ServerStats() {
		r.Servers = append(r.Servers, reportServer(s))
	}
	for _, e := range n.extensions {
		e.report(&r)
	}
	return r
}

func reportServer(s stats.Server) ServerReport {
	return ServerReport{
		Name: s.Name, Node: s.Node, Workers: s.Workers, Rate: s.Rate, Busy: s.Busy, Shares: s.Shares,
		Utilization: min(ratio(float64(s.Busy), float64(s.Available)), 1),
	}
}

func reportFlow(job stats.Job) FlowReport {
	f := FlowReport{Name: job.Name, Losses: job.Losses, Owner: job.Owner, Stalled: job.Stalled, Troubles: job.Troubles}
	if job.Checkpoint != nil {
		f.Checkpoint = new(CheckpointReport(*job.Checkpoint))
	}
	for _, p := range job.Partitions {
		f.Partitions = append(f.Partitions, PartitionReport(p))
	}
	var outcome stats.Outcome
	for _, s := range job.Stages {
		f.Stages = append(f.Stages, reportStage(s))
		f.Dropped += s.AllDropped()
		f.Failed += s.Failed
		outcome.Add(s.Outcome)
		switch s.Kind {
		case graph.Source:
			f.Emitted += s.In
		case graph.Sink:
			f.Delivered += s.Done
		}
	}
	f.addClasses(job.Stages)
	f.OnTime, f.Late, f.priced = outcome.OnTime, outcome.LateValues, outcome.Values+outcome.Lost
	f.Mean = time.Duration(math.Round(ratio(outcome.Seconds, float64(outcome.Values)) * float64(time.Second)))
	f.P50, f.P99, f.Max = outcome.Percentile(50), outcome.Percentile(99), outcome.Max
	f.MeanCost = ratio(outcome.Cost, float64(f.priced))
	return f
}

func reportStage(s stats.Stage) StageReport {
	r := StageReport{
		Name: s.Name, Kind: s.Kind.String(), Node: s.Node, Server: s.Server, Inputs: s.Inputs,
		Replicas: s.Replicas, Capacity: s.Capacity,
		In: s.In, Done: s.Done, Failed: s.Failed, Dropped: s.AllDropped(), Waiting: s.Waiting, Out: s.Out,
		LongestWait: s.LongestWait, LongestCall: s.LongestCall, LastError: s.LastError, Awaits: s.Awaits,
	}
	if s.Served > 0 {
		r.MeanWait, r.MeanService = s.Wait/time.Duration(s.Served), s.Service/time.Duration(s.Served)
	}
	if r.Dropped > 0 {
		r.DroppedBy = map[string]int64{}
	}
	for reason, n := range s.Dropped {
		if n > 0 {
			r.DroppedBy[message.DropReason(reason).Error()] = n
		}
	}
	return r
}

// clone returns a copy that shares nothing with f.
func (f FlowReport) clone() FlowReport {
	f.Classes, f.Tenants, f.Objectives = slices.Clone(f.Classes), slices.Clone(f.Tenants), slices.Clone(f.Objectives)
	f.Stages, f.Losses, f.Troubles = slices.Clone(f.Stages), slices.Clone(f.Losses), slices.Clone(f.Troubles)
	if f.Partitions = slices.Clone(f.Partitions); f.Checkpoint != nil {
		f.Checkpoint = new(*f.Checkpoint)
	}
	for i := range f.Stages {
		s := &f.Stages[i]
		s.Inputs, s.DroppedBy = slices.Clone(s.Inputs), maps.Clone(s.DroppedBy)
	}
	return f
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
