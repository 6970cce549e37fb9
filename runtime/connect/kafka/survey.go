package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/connect/internal/remote"
)

// surveyEvery is how soon a partition that has been added, or a leader that has changed, is known.
const surveyEvery = time.Second

const surveying = "listing partitions"

// survey brings the layouts of the topics up to date.
func (s *source) survey(ctx context.Context) error {
	layouts, err := layoutsOf(ctx, s.client, s.Topics...)
	if err != nil {
		return err
	}
	grown := false
	for _, topic := range s.Topics {
		now, before := layouts[topic], s.layout(topic)
		if now.err != nil {
			return now.err
		}
		if isOtherTopic(before.id, now.id) {
			return remote.Refuse(fmt.Errorf("topic %q has been deleted and made again; to read the new one, start the job again with AllowLoss in kafka.Config", topic))
		}
		grown = grown || before.leaders != nil && len(now.leaders) > len(before.leaders)
	}
	s.layouts.Store(&layouts)
	// The client would take minutes to notice, and a group rebalances only once it has. The first broker that it asks may not know yet.
	if grown {
		s.grownAt.Store(new(time.Now()))
	}
	if at := s.grownAt.Load(); at != nil && time.Since(*at) < 5*spreading {
		s.client.ForceMetadataRefresh()
	}
	return nil
}

// layout is empty before the first survey.
func (s *source) layout(topic string) layout {
	if layouts := s.layouts.Load(); layouts != nil {
		return (*layouts)[topic]
	}
	return layout{}
}

// firstSurvey is the one thing that gives up after the timeout, since brokers that have never answered are likely to be misspelt.
func (s *source) firstSurvey(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	err := s.insist(limited, surveying, s.survey)
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil && limited.Err() != nil:
		return s.troubles.withCause(fmt.Errorf("after trying for %v: %w", s.timeout(), err))
	}
	return err
}

// keepSurveying outlasts an outage, however long.
func (s *source) keepSurveying(ctx context.Context) {
	for wake.Sleep(ctx, surveyEvery) {
		if err := s.insist(ctx, surveying, s.survey); err != nil && ctx.Err() == nil {
			s.fail(err)
			return
		}
		s.troubles.set(fetching, nil)
	}
}

// insist tries something until it works, fails for good, or ctx ends, and shows it as trouble meanwhile. It returns the last error.
func (s *source) insist(ctx context.Context, what string, try func(context.Context) error) error {
	defer s.troubles.set(what, nil)
	pauses := backoff.Backoff{Limit: 2 * time.Second}
	var last error
	var missingSince time.Time
	for {
		attempt, cancel := context.WithTimeout(ctx, s.timeout())
		err := s.troubles.showIfSlow(what, slowAfter, func() error { return try(attempt) })
		cancel()
		switch {
		case err == nil || isLasting(err):
			return err
		case ctx.Err() != nil && last != nil:
			return last
		case ctx.Err() != nil:
			return err
		case !errors.Is(err, errNoTopic):
			missingSince = time.Time{}
		case missingSince.IsZero():
			missingSince = time.Now()
		case time.Since(missingSince) > spreading:
			return err
		}
		last = err
		s.troubles.set(what, err)
		if !pauses.Wait(ctx) {
			return last
		}
	}
}
