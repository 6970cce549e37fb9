package flow

import (
	"fmt"
	"reflect"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// Option configures a stage. One that has a bad value, or that does not apply
// to its stage, is an error at deploy.
type Option struct {
	merge    any    // of Combine
	name     string // as the user wrote it
	needs    traits
	meantFor string // the stages that have those traits, in words
	problem  string
	onFull   bool // it is an OnFull
	size     any  // of a QueueBytes: a func(T) int
	maxBytes int64
	strategy actor.SupervisorStrategy // of a Supervisor
	apply    func(*graph.Settings)
}

func (o Option) fits(stage traits) bool { return stage&o.needs == o.needs }

// check returns what is wrong with the option, if anything.
func (o Option) check() string {
	if o.apply == nil {
		return "a zero Option"
	}
	return o.problem
}

// require marks the option as bad unless ok.
func (o Option) require(ok bool, format string, args ...any) Option {
	if !ok && o.problem == "" {
		o.problem = o.name + ": " + fmt.Sprintf(format, args...)
	}
	return o
}

// Parallel runs a stage as n replicas, so its function must be safe for
// concurrent use. Its output keeps its order; if it is keyed, only within each
// key. The default is 1, or on a named server that server's workers. The limit is 4,096.
func Parallel(n int) Option {
	return Option{
		name: fmt.Sprintf("Parallel(%d)", n), needs: replicable, meantFor: "stages that can be replicated",
		apply: func(s *graph.Settings) { s.Parallel = n },
	}.require(n >= 1 && n <= graph.MaxParallel, "it takes 1 to %d", graph.MaxParallel)
}

// Unordered lets the scheduler take a stage's messages in any order, and its
// replicas overtake each other.
func Unordered() Option {
	return Option{
		name: "Unordered()", needs: reorderable, meantFor: "stages that handle each message by itself",
		apply: func(s *graph.Settings) { s.Unordered = true },
	}
}

// Queue sets how many messages may wait for a stage; if it is keyed, for each
// replica. On a source it is the default of the stages that the source feeds.
// The default is 1,024, and the limit 16,777,216.
func Queue(n int) Option {
	return Option{
		name: fmt.Sprintf("Queue(%d)", n), needs: queued,
		apply: func(s *graph.Settings) { s.Capacity, s.OwnQueue = n, true },
	}.require(n >= 1 && n <= graph.MaxCapacity, "it takes 1 to %d", graph.MaxCapacity)
}

// QueueBytes also bounds a stage's queue by the sum of its values' sizes, as size
// gives them; if the stage is keyed, each replica's. A value that is larger than the
// limit waits alone. The function must be quick, and safe for concurrent use.
//
// On a source it is the default of the stages that the source feeds, and in
// [Defaults] of every stage that takes a T. A join weighs each side that is a T.
func QueueBytes[T any](limit int64, size func(T) int) Option {
	return Option{
		name: fmt.Sprintf("QueueBytes(%d) of %v", limit, reflect.TypeFor[T]()), needs: queued, size: size,
		apply: func(*graph.Settings) {}, maxBytes: limit,
	}.require(limit >= 1 && size != nil, "it takes a limit above 0, and a function")
}

// weighing returns the last of the options that weighs a T, if any does.
func weighing[T any](opts []Option) (limit int64, size func(T) int) {
	for _, opt := range opts {
		if fits, ok := opt.size.(func(T) int); ok && opt.problem == "" {
			limit, size = opt.maxBytes, fits
		}
	}
	return limit, size
}

// Overflow is what a full queue does.
type Overflow int

const (
	// Block makes the stages above wait, up to the source. It is the default.
	Block Overflow = iota
	// DropOldest drops the message that has waited longest.
	DropOldest
	// DropNewest drops the message that has just come.
	DropNewest
)

// OnFull sets what a stage's queue does when it is full. On a source it is the
// default of the stages that the source feeds. One of those that also reads an
// input that does not drop needs an OnFull of its own, since it has one queue.
func OnFull(overflow Overflow) Option {
	resolved, known := map[Overflow]graph.Overflow{
		Block: graph.Block, DropOldest: graph.DropOldest, DropNewest: graph.DropNewest,
	}[overflow]
	return Option{
		name: fmt.Sprintf("OnFull(%d)", overflow), needs: queued, onFull: true,
		apply: func(s *graph.Settings) { s.OnFull, s.OwnQueue = resolved, true },
	}.require(known, "it takes Block, DropOldest or DropNewest")
}

// ErrorMode is what an error or a panic does.
type ErrorMode int

const (
	// Fail ends the job, and no other. It is the default.
	Fail ErrorMode = iota
	// Skip counts the message as failed, and goes on.
	Skip
)

// OnError sets what an error or a panic in a stage does. A source that fails
// ends either way; under Fail the job then drains, and returns its error.
func OnError(mode ErrorMode) Option {
	return Option{
		name: fmt.Sprintf("OnError(%d)", mode), needs: fallible, meantFor: "stages that call a function",
		apply: func(s *graph.Settings) { s.Skip = mode == Skip },
	}.require(mode == Fail || mode == Skip, "it takes Fail or Skip")
}

// Timeout puts a deadline on the context of each call of a stage's function.
// Time that the call spends waiting in emit counts.
func Timeout(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("Timeout(%v)", d), needs: contextual, meantFor: "stages that give their function a context for each message",
		apply: func(s *graph.Settings) { s.Timeout = d },
	}.require(d > 0, "it must be above 0")
}

// StateTTL forgets the state of a key that has had no message for d.
func StateTTL(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("StateTTL(%v)", d), needs: stateful, meantFor: "stages with keyed state",
		apply: func(s *graph.Settings) { s.StateTTL = d },
	}.require(d > 0, "it must be above 0")
}

// Cost gives a sink a cost function other than its flow's. The stages above a
// split serve the sum of the costs of the sinks below it.
func Cost(cost qos.Func) Option {
	err := cost.Validate()
	return Option{
		name: "Cost", needs: delivering, meantFor: "sinks",
		apply: func(s *graph.Settings) { s.Cost = cost },
	}.require(err == nil, "%v", err)
}

// Server runs a stage on a server made by runtime.WithServer, instead of on the CPU.
func Server(name string) Option {
	return Option{
		name: fmt.Sprintf("Server(%q)", name), needs: served, meantFor: "operators and sinks",
		apply: func(s *graph.Settings) { s.Server, s.OwnQueue = name, true },
	}.require(name != "", "it takes a name")
}
