package scenario

import (
	"context"
	"iter"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/sim"
)

// A pacer is the source of one flow.
type pacer struct {
	births iter.Seq2[time.Duration, uint64]
	start  func() time.Time // the same for all flows
	length time.Duration    // 0 for no end
	quota  int64
	flow   sim.Flow
	hasRun atomic.Bool
}

// run emits each message when it is due or, if it is behind, at once, and
// stamps it with the time it was due.
func (p *pacer) run(ctx context.Context, out *flow.Emitter[message]) error {
	start, left := p.start(), p.quota
	var resume time.Duration // a flow that is deployed again does not repeat its past
	if p.hasRun.Swap(true) {
		resume = time.Since(start)
	}
	for at, id := range p.births {
		if left--; left < 0 || p.length > 0 && at >= p.length {
			break
		} else if at < resume {
			continue
		}
		born := start.Add(at)
		if err := sleep(ctx, time.Until(born)); err != nil {
			return err
		}
		m := message{ID: id, Sent: born.UnixNano()}
		if patience := classOf(&p.flow, id).Patience; patience > 0 {
			m.Left = born.Add(patience).UnixNano()
		}
		if err := out.EmitAt(ctx, m, born); err != nil {
			return err
		}
	}
	return nil
}

// births starts afresh each time that it is ranged over.
func (l Live) births(index int) iter.Seq2[time.Duration, uint64] {
	f := l.Model.Flows[index]
	return func(yield func(time.Duration, uint64) bool) {
		if f.Subscribes == "" {
			chance.NewBirths(f.Name, f.Arrivals, l.Seed).All()(yield)
		}
	}
}

// quotas returns how many of the model's messages fall to each flow.
func (l Live) quotas() []int64 {
	quotas := make([]int64, len(l.Model.Flows))
	if l.Model.Messages == 0 {
		return slices.Repeat([]int64{math.MaxInt64}, len(quotas))
	}
	due, next := make([]time.Duration, len(quotas)), make([]func() (time.Duration, uint64, bool), len(quotas))
	advance := func(i int) {
		var more bool
		if due[i], _, more = next[i](); !more {
			due[i] = math.MaxInt64
		}
	}
	for i := range l.Model.Flows {
		var stop func()
		next[i], stop = iter.Pull2(l.births(i))
		defer stop()
		advance(i)
	}
	for range l.Model.Messages {
		first := slices.Index(due, slices.Min(due))
		if l.Model.For > 0 && due[first] >= l.Model.For {
			break
		}
		quotas[first]++
		advance(first)
	}
	return quotas
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Burn keeps a core busy for d. Time for which it is kept off the core does not
// count, so workers that outnumber the cores slow each other down as real ones would.
func Burn(ctx context.Context, d time.Duration) error {
	const longestStep = 200 * time.Microsecond // a step takes well under a microsecond
	start, stop := time.Now(), ctx.Done()
	for last := time.Duration(0); d > 0; {
		select {
		case <-stop:
			return ctx.Err()
		default:
		}
		now := time.Since(start)
		if step := now - last; step < longestStep {
			d -= step
		}
		last = now
	}
	return nil
}
