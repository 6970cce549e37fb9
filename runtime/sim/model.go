package sim

import (
	"time"

	"github.com/actord/actord/qos"
)

// A Model is a workload: flows, and the servers that they compete for.
// Most zero values stand for a default, which [Model.Resolve] fills in.
type Model struct {
	Flows []Flow
	// Servers need only list those with several workers.
	Servers []Server
	// Messages is how many messages arrive in all, and For is for how long.
	// Set at most one; the default is 100,000 messages.
	Messages int64
	For      time.Duration
	// Slice, if set, makes a server decide again after this much service, so
	// that it can preempt. By default a message runs to completion.
	Slice time.Duration
}

// A Server is a pool of workers that queues compete for.
type Server struct {
	Name    string
	Workers int // default 1
	// Rate, if set, is the most calls that start in a second, evenly spaced.
	Rate float64
}

// A Flow is a source of messages, the stages they pass and what their delay costs.
type Flow struct {
	Name     string
	Cost     qos.Func
	Arrivals Arrivals
	Stages   []Stage
	// Share is the flow's weight on each server under sharing. The default is 1.
	Share float64
	// Unordered lets a policy take any waiting message, not only the first.
	Unordered bool
	// Sheddable lets burst control drop the flow's messages.
	Sheddable bool

	// Classes divide the messages, and give them costs of their own.
	Classes []Class
	// Tenants divide the messages of each class that has none of its own.
	Tenants []Tenant
	// Patience, if set, is the age at which a message's caller leaves, and it is dropped.
	Patience time.Duration
	// DropExpired drops a message once it cannot be in time.
	DropExpired bool
	// Subscribes names an earlier flow whose deliveries are this one's messages.
	// [Model.Resolve] then sets Arrivals to match.
	Subscribes string
}

// A Class is a part of a flow's messages. Its Cost, Tenants and Patience are by default the flow's.
type Class struct {
	Name     string
	Part     float64 // relative to the other classes'; default 1
	Cost     qos.Func
	Tenants  []Tenant
	Patience time.Duration
}

// A Tenant is a part of a class's messages. Tenants with a backlog are served in turn.
type Tenant struct {
	Name  string
	Part  float64 // relative to the other tenants'; default 1
	Count int     // of like tenants, which divide the Part equally; default 1
}

// Arrivals says when a flow's messages are born.
type Arrivals struct {
	// Every is the mean time between messages, before Phases and Bursts.
	Every time.Duration
	// Regular spaces arrivals evenly. By default they are a Poisson process.
	Regular bool
	// Batch makes messages arrive in groups of this size, at the same mean rate.
	Batch int
	// Phases follow one another, and repeat.
	Phases []Phase
	Bursts []Burst
}

// A Phase multiplies a flow's rate by Factor, which may be zero, for a time.
type Phase struct {
	For    time.Duration
	Factor float64
}

// A Burst multiplies a flow's rate by Factor once, from At until At+For.
type Burst struct {
	At, For time.Duration
	Factor  float64
}

// Source stands for a flow's source in [Stage.After].
const Source = -1

// A Stage is one step of a flow. What leaves a stage goes to every stage that
// comes after it, and is delivered if there is none.
type Stage struct {
	Name   string // default "stage-1" and so on
	Server string
	// Service is the mean time that a message takes on one worker.
	Service      time.Duration
	Distribution Distribution
	// Measured, if set, takes the place of Distribution. Its times are scaled to have the mean Service.
	Measured []Measurement
	// Selectivity is the mean number of messages out for each one in. The default is 1.
	Selectivity float64
	// Link is the time that a message takes to get here from the stage before.
	Link time.Duration
	// After holds the indexes of the stages that feed this one, or Source.
	// The default is the stage listed before, which makes a chain.
	After []int
	// Takes is the part that it gets of what those pass on. The default is 1.
	Takes float64
	// Cost, at a last stage, takes the place of the flow's.
	Cost qos.Func

	// Parallel is the most messages that it serves at once. Zero is as many as its server has workers.
	Parallel int
	// InOrder keeps its replicas from overtaking each other, as a live stage does that is not unordered.
	InOrder bool
	// Keyed gives each replica a queue of its own. HotKey is the part of the messages that have one key, and the others are dealt at random.
	Keyed  bool
	HotKey float64

	// Fails is the chance that an attempt fails. It is then made again up to Retries times, after Backoff.
	Fails   float64
	Retries int
	// Backoff doubles up to MaxBackoff, with jitter, if that is set.
	Backoff, MaxBackoff time.Duration
}

// A Measurement is a service time, and how often it was seen.
type Measurement struct {
	Service time.Duration
	Count   int64
}

// A Distribution is the shape of a stage's service times.
type Distribution int

// The distributions, each with its variance as a multiple of the squared mean.
const (
	Exponential      Distribution = iota // 1
	Constant                             // 0
	Erlang                               // 1/4: the sum of four exponentials
	Hyperexponential                     // 4: one of two exponentials, each with half of the work
)
