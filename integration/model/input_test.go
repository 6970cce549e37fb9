package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// idleAfter is shorter than an outage, so that a runtime which takes silence for idleness loses values.
const idleAfter, outage = 40 * time.Millisecond, 150 * time.Millisecond

// partition is a part of a source's input, and how it behaves.
type partition struct {
	name        string
	instalments [][]value
	pause       time.Duration // before each value
	stallsAt    int           // in each run, its server is away before the value at this position
}

func (p *partition) upTo(instalments int) []value {
	return slices.Concat(p.instalments[:min(instalments, len(p.instalments))]...)
}

func (p *partition) String() string {
	text := fmt.Sprintf("%s, every %v, stalling at %d; key@hour:", p.name, p.pause, p.stallsAt)
	for _, values := range p.instalments {
		for _, v := range values {
			text += fmt.Sprintf(" %d@%d", v.Key, (v.At-firstTime)/hour)
		}
		text += " |"
	}
	return text
}

// drawPartitions gives a source its input. Values are out of order by up to the lateness that its EventTime will
// have, and a tardy source has some that are further behind.
func (g generator) drawPartitions(s *step, partitions, instalments int) {
	const hoursOfInstalment = 40
	s.tardy, s.future, s.serial = g.oneIn(3), g.oneIn(5), partitions == 1
	for number := range partitions {
		p := &partition{
			name: fmt.Sprint(s.name, ".", number), stallsAt: pick(g.dice, -1, -1, 0, g.IntN(20)),
			pause: pick(g.dice, 0, 0, time.Millisecond, 4*time.Millisecond),
		}
		position := 0
		for i := range instalments {
			var values []value
			begins := int64(i*hoursOfInstalment) * hour
			now := begins
			for range pick(g.dice, 0, 6, 12, 12, 18, 18) {
				now += int64(g.IntN(3)) * hour
				at := now - g.Int64N(s.lateness()/hour+1)*hour
				if s.tardy && g.oneIn(4) {
					at -= g.Int64N(14) * hour
				}
				if g.idles { // see drawHistory
					at = max(at, begins)
				}
				at += firstTime
				if s.future && g.oneIn(12) && position > 0 { // see drawInput
					at = farFuture + g.Int64N(3)*hour
				}
				values = append(values, value{fmt.Sprint(p.name, ".", position), g.IntN(keys), at, g.Int64N(1000)*10 + int64(number)})
				position++
			}
			p.instalments = append(p.instalments, values)
		}
		s.partitions = append(s.partitions, p)
		s.volume += position
	}
}

// supply is how much of the input exists. It outlasts jobs, and is safe for concurrent use.
type supply struct {
	mu          sync.Mutex
	instalments int
	ended       bool // readers end when they have read all
	changed     chan struct{}
}

func (s *supply) now() (instalments int, ended bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instalments, s.ended, s.changed
}

func (s *supply) set(instalments int, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.instalments, s.ended, s.changed = instalments, ended, make(chan struct{})
}

var errUnreachable = errors.New("the server cannot be reached")

// log is a flow.Log of a source's partitions.
type log struct {
	*builder
	source *step
}

func (l log) Partitions(ctx context.Context, _ map[string]int) (listing flow.Listing, err error) {
	if l.source.has(slow) {
		wake.Sleep(ctx, outage)
	}
	for _, p := range l.source.partitions {
		listing.Partitions = append(listing.Partitions, p.name)
	}
	return listing, ctx.Err()
}

func (l log) Read(ctx context.Context, to *flow.Partition[value, int]) error {
	p := l.source.partitions[slices.IndexFunc(l.source.partitions, func(p *partition) bool { return p.name == to.Name() })]
	const failsAt = 8
	position, _ := to.Position()
	for {
		instalments, ended, changed := l.supply.now()
		for values := p.upTo(instalments); position < len(values); position++ {
			to.SetLag(int64(len(values) - position))
			if position == p.stallsAt {
				to.LagUnknown()
				wake.Sleep(ctx, outage)
			}
			if position == failsAt && l.source.has(retrying) && l.isFirstTry(p.name) {
				return errUnreachable
			}
			if p.pause > 0 {
				wake.Sleep(ctx, p.pause)
			}
			if err := to.Emit(ctx, values[position], position+1); err != nil {
				return err
			}
		}
		to.SetLag(0)
		if ended || !wake.Await(ctx, changed) {
			return ctx.Err()
		}
	}
}

func (log) Close() error { return nil }
