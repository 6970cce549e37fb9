package runtime

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/inspect"
)

// WithBurstControl has the node learn each flow's rate, and limit its sources
// when a burst would break a deadline. A limit makes a source wait; only a
// flow.Sheddable flow drops. The default is no burst control.
func WithBurstControl(settings burst.Config) Option {
	return Option{inspect.BurstOption(settings), func(c *config) error {
		burstControlOf(c).settings = settings
		if settings.Mode == burst.Off {
			return nil
		}
		if _, err := settings.Resolve(); err != nil {
			return fmt.Errorf("WithBurstControl: %w", err)
		}
		return nil
	}}
}

// BurstReport holds what burst control has seen and decided.
type BurstReport struct {
	// Slot is how often rates are measured.
	Slot time.Duration `json:"slot_ns"`
	// Flows has the rate, forecast and limit of each flow in the latest slot.
	Flows []burst.Status `json:"flows"`
	// Decisions are the latest hundred, oldest first.
	Decisions []burst.Decision `json:"decisions"`
	// Counts are of all decisions since the node started. Each limit is a reaction.
	Counts map[burst.Action]int `json:"counts"`
	// HistoryErr says why the history is not being saved, while that is so.
	HistoryErr string `json:"history_error,omitempty"`
}

// text returns the lines that follow a report's table.
func (b *BurstReport) text() string {
	const shown = 10
	if b == nil || len(b.Decisions) == 0 && b.HistoryErr == "" {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\nbursts: %d ridden out, %d limited\n", b.Counts[burst.RideOut], b.Counts[burst.Limit])
	for _, d := range b.Decisions[max(0, len(b.Decisions)-shown):] {
		fmt.Fprintf(&out, "%s  %s\n", d.At.Format(time.TimeOnly), d.Reason)
	}
	if b.HistoryErr != "" {
		out.WriteString(b.HistoryErr + "\n")
	}
	return out.String()
}

type burstControl struct {
	settings  burst.Config
	predictor *actors.Predictor // nil if it is off
}

func burstControlOf(c *config) *burstControl {
	b, ok := c.extensions["burst"].(*burstControl)
	if !ok {
		b = &burstControl{settings: burst.Config{Mode: burst.Off}}
		c.extensions["burst"] = b
	}
	return b
}

func (b *burstControl) configure(engine *actors.Config) (err error) {
	if b.settings.Mode != burst.Off {
		b.predictor, err = engine.AddPredictor(b.settings)
	}
	return err
}

func (b *burstControl) start(_ context.Context, n *Node) error {
	if b.predictor == nil {
		return nil
	}
	return b.predictor.Start(n.engine, n.config.dataDir)
}

func (b *burstControl) report(r *Report) {
	if b.predictor == nil {
		return
	}
	state := b.predictor.State()
	r.Burst = &BurstReport{
		Slot:      state.Slot,
		Flows:     append([]burst.Status{}, state.Flows...),
		Decisions: append([]burst.Decision{}, state.Decisions...),
		Counts:    state.Counts,
	}
	if state.SaveErr != nil {
		r.Burst.HistoryErr = state.SaveErr.Error()
	}
}

func (b *burstControl) stop(context.Context) error {
	if b.predictor == nil {
		return nil
	}
	return b.predictor.Stop()
}
