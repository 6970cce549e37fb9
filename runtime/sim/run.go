package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
)

const (
	// maxBacklog keeps the queues within about a gigabyte.
	maxBacklog = 16_000_000
	// eventsPerCheck is how often a run looks at its context and reports progress.
	eventsPerCheck = 1 << 12
)

// Config says how to simulate a model. The zero value is ready to use.
type Config struct {
	// Policy runs on every server; the default is [policies.Lookahead]. Under
	// [policies.Sharing], [policies.SMBS] and [StaticSharing] a server is fluid:
	// it serves all flows at once, each at the speed of its share. One that has a rate, or
	// a flow with classes, tenants, drops, failures or limits on its replicas, takes turns by whole messages, as live servers do.
	Policy   policies.Policy
	Feedback feedback.Mode
	Seed     uint64
	// Shares, where it has an entry, replaces a flow's own share. If it is nil
	// under [policies.SMBS], Run first searches for the best shares.
	Shares smbs.Shares
	// Burst, if set, turns burst control on. A run may then last up to 10 million slots.
	Burst *burst.Config
	// Progress, if set, is told now and then what part of the run is done, from 0 to 1.
	Progress func(done float64)
}

// Run simulates the model until its arrivals have ended and its queues have
// drained, or until ctx ends. An overloaded model is no error, unless its
// backlog passes 16 million messages; see [ServerResult].
func Run(ctx context.Context, model Model, config Config) (Result, error) {
	model, err := model.Resolve()
	if err != nil {
		return Result{}, err
	}
	if config.Policy == nil {
		config.Policy = policies.Lookahead()
	}
	if config.Progress == nil {
		config.Progress = func(float64) {}
	}
	if err := checkShares(model, config.Shares); err != nil {
		return Result{}, err
	}
	if config.Policy == policies.SMBS() && config.Shares == nil {
		if config, err = withBestShares(ctx, model, config); err != nil {
			return Result{}, err
		}
	}
	s := newSimulation(model, config)
	if err := s.startBurstControl(); err != nil {
		return Result{}, err
	}
	if err := s.run(ctx); err != nil {
		return Result{}, err
	}
	result := s.result()
	if math.IsInf(result.MeanCost, 0) || math.IsNaN(result.MeanCost) {
		return Result{}, errors.New("the costs add up to more than a float64 holds; scale the cost functions down")
	}
	config.Progress(1)
	return result, nil
}

type simulation struct {
	model   Model
	config  Config
	flows   []*flow
	servers []*server

	now      time.Duration
	calendar calendar
	woken    []*server // those that must decide before time moves on

	lastBirth time.Duration // no message is born after it
	unborn    int64
	backlog   int // messages in queues, in service and on links
	err       error

	decisions []burst.Decision
}

func newSimulation(model Model, config Config) *simulation {
	s := &simulation{model: model, config: config, calendar: newCalendar(), lastBirth: chance.EndOfTime - 1, unborn: model.Messages}
	if model.For > 0 {
		s.lastBirth, s.unborn = model.For-1, math.MaxInt64
	}
	servers := map[string]*server{}
	for _, spec := range model.Servers {
		servers[spec.Name] = newServer(s, spec)
		s.servers = append(s.servers, servers[spec.Name])
	}
	for i := range model.Flows {
		s.flows = append(s.flows, newFlow(s, &model.Flows[i], servers))
	}
	for _, flow := range slices.Backward(s.flows) { // a publisher's feedback has its subscribers'
		for _, c := range flow.classes {
			c.startReports()
		}
	}
	for _, flow := range s.flows {
		flow.awaitBirth()
	}
	return s
}

func (s *simulation) run(ctx context.Context) error {
	for events := 0; s.err == nil; events++ {
		next := s.calendar.first()
		// Servers decide only when they have seen all that happens at this instant.
		if len(s.woken) > 0 && (next == nil || next.at > s.now) {
			for _, server := range s.woken {
				server.woken = false
				server.scheduler.decide()
			}
			s.woken = s.woken[:0]
			next = s.calendar.first()
		}
		if next == nil {
			return nil
		}
		if next.at >= chance.EndOfTime {
			return errors.New("the queues have not drained after 100 simulated years: a server or a share is far too small")
		}
		if events%eventsPerCheck == 0 {
			s.err = ctx.Err()
			s.config.Progress(s.progress())
		}
		s.now = next.at
		s.calendar.cancel(next)
		next.fire()
	}
	return s.err
}

func (s *simulation) progress() float64 {
	if s.model.For > 0 {
		return min(float64(s.now)/float64(s.model.For), 1)
	}
	return max(float64(s.model.Messages-s.unborn)-float64(s.backlog), 0) / float64(s.model.Messages)
}

// hold counts one more message in the system, unless there is no room for it.
func (s *simulation) hold(at *stage) bool {
	if s.backlog < maxBacklog {
		s.backlog++
		return true
	}
	if s.err == nil {
		s.err = fmt.Errorf("overloaded: %d messages are waiting, which is the limit, the last at server %q; simulate fewer",
			maxBacklog, at.Server)
	}
	return false
}
