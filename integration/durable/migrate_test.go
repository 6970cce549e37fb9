package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

type (
	oldPrice struct{ Cents int }
	newPrice struct{ UnitCents int }
)

func migratePrice(old oldPrice) (newPrice, error) {
	if old.Cents == 0 {
		return newPrice{}, errors.New("no such price was ever made")
	}
	return newPrice{old.Cents}, nil
}

// priced builds a flow in which the stage "kept" stores a price of type P. The second run is to show it in the output.
type priced[P any] struct {
	f      *flow.Flow
	price  P
	second bool
	opts   []flow.Option
}

// source emits 1 in the first run, and 2 in the second, and then ends.
func (p priced[P]) source(name string) flow.Stream[int] {
	log := fake.NewLog[int]().Append("a", 1)
	if p.second {
		log.Append("a", 2).End()
	}
	return flow.FromLog(p.f, name, log.Open)
}

// prices has the price in the first run only.
func (p priced[P]) prices(in flow.Stream[int]) flow.Stream[P] {
	return flow.FlatMap(in, "price", func(_ context.Context, n int, emit func(P)) error {
		if n == 1 {
			emit(p.price)
		}
		return nil
	})
}

func (p priced[P]) later(name string) flow.Keyed[int, int] {
	return oneKey(flow.Filter(p.source(name), name+".later", func(n int) bool { return n == 2 }))
}

func (p priced[P]) table() flow.Stream[P] {
	return flow.FromSlice(p.f, "rows", []P{p.price})
}

func oneKey[T any](in flow.Stream[T]) flow.Keyed[int, T] {
	return flow.KeyBy(in, func(T) int { return 0 })
}

func asText[T any](in flow.Stream[T]) flow.Stream[string] {
	return flow.Map(in, "text", func(_ context.Context, v T) (string, error) { return fmt.Sprintf("%+v", v), nil })
}

func (p priced[P]) shapes() map[string]func() flow.Stream[string] {
	keep := func(_, price P) P { return price }
	kept := func() flow.Keyed[int, P] { return oneKey(p.prices(p.source("in"))) }
	pair := func(price P, _ int) P { return price }
	return map[string]func() flow.Stream[string]{
		"Lookup": func() flow.Stream[string] {
			return asText(flow.Lookup(p.later("in"), oneKey(p.table()), "kept", nil, func(_ int, row P, _ bool) P { return row }, p.opts...))
		},
		"Broadcast": func() flow.Stream[string] {
			return asText(flow.Broadcast(p.later("in"), p.table(), "kept", func(_ int, row P) P { return row }, p.opts...))
		},
		"JoinAll": func() flow.Stream[string] {
			return asText(flow.JoinAll(kept(), p.later("right"), "kept", pair, p.opts...))
		},
		"Window": func() flow.Stream[string] {
			return asText(flow.Window(kept(), "kept", flow.Tumbling(1e5*time.Hour), keep, p.opts...))
		},
		"Session": func() flow.Stream[string] {
			return asText(flow.Window(kept(), "kept", flow.Session(time.Hour), keep, p.opts...))
		},
		"Batch": func() flow.Stream[string] {
			return asText(flow.Batch(p.prices(p.source("in")), "kept", 10, time.Hour, p.opts...))
		},
		"Process": func() flow.Stream[string] {
			return asText(flow.Process(oneKey(p.source("in")), "kept", func(_ context.Context, _ int, price *P, n int, emit func(P)) error {
				if n == 1 {
					*price = p.price
				}
				emit(*price)
				return nil
			}, p.opts...))
		},
		"Join": func() flow.Stream[string] {
			return asText(flow.Join(kept(), p.later("right"), "kept", time.Hour, pair, p.opts...))
		},
		"Top": func() flow.Stream[string] {
			prices := flow.Map(p.source("in"), "price", func(_ context.Context, n int) (P, error) { return []P{1: p.price, 2: *new(P)}[n], nil })
			return asText(flow.Top(oneKey(prices), "kept", 2, func(_, _ P) int { return 0 }, p.opts...))
		},
		"Aggregate": func() flow.Stream[string] { // the second change has the stored result as Old
			return asText(flow.Aggregate(oneKey(p.source("in")), "kept", func(_ map[string][]P, n int) map[string][]P {
				return map[int]map[string][]P{1: {"deep": {p.price}}}[n]
			}, p.opts...))
		},
		"waiting": func() flow.Stream[string] {
			return asText(flow.Map(p.prices(p.source("in")), "kept", func(_ context.Context, price P) (P, error) {
				if !p.second {
					return price, errors.New("not yet")
				}
				return price, nil
			}, append(p.opts, flow.Unordered(), flow.Retry(5, time.Hour))...))
		},
	}
}

func pricedFlow[P any](shape string, price P, second bool, out *fake.Destination[string], opts ...flow.Option) *flow.Flow {
	p := priced[P]{durableFlow(), price, second, opts}
	flow.CommitTo(p.shapes()[shape](), "out", out.Open)
	return p.f
}

func TestMigrateWorksWhereverTheTypeIsStored(t *testing.T) {
	for shape := range (priced[int]{}).shapes() {
		t.Run(shape, func(t *testing.T) {
			virtually(t, func(t *testing.T, d *disktest.Disk) {
				out := new(fake.Destination[string])
				job := start(t, d.Root, pricedFlow(shape, oldPrice{250}, false, out))
				time.Sleep(time.Minute)
				kill(job)

				_, err := run(d.Root, pricedFlow(shape, newPrice{250}, true, out))
				mustSay(t, err, `stage "kept", but the field Cents has been removed or renamed`, "flow.Migrate", `flow.Forget("kept.Cents")`)

				before := len(out.Values())
				var conversions atomic.Int32
				mustRun(t, d.Root, pricedFlow(shape, newPrice{250}, true, out, flow.Migrate(func(old oldPrice) (newPrice, error) {
					conversions.Add(1)
					return migratePrice(old)
				})))
				got := strings.Join(out.Values()[before:], "\n")
				if !strings.Contains(got, "UnitCents:250") || conversions.Load() == 0 {
					t.Errorf("after %d conversions, the output is %q", conversions.Load(), out.Values()[before:])
				}
			})
		})
	}
}

func TestMigrateLeavesWhatStandsForNoValue(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		before, after := new(fake.Destination[flow.Change[int, oldPrice]]), new(fake.Destination[flow.Change[int, newPrice]])
		before.Intercept(func(context.Context, func() error) error { return flow.ErrRefused })
		f := durableFlow()
		flow.CommitTo(flow.Map(flow.FromSlice(f, "in", []int{1}), "change", func(context.Context, int) (flow.Change[int, oldPrice], error) {
			return flow.Change[int, oldPrice]{Key: 7, New: oldPrice{250}}, nil
		}), "out", before.Open)
		_, err := run(d.Root, f)
		mustSay(t, err, "refused")

		f = durableFlow()
		flow.CommitTo(flow.FlatMap(flow.FromSlice(f, "in", []int{1}), "change", func(context.Context, int, func(flow.Change[int, newPrice])) error {
			return nil
		}), "out", after.Open, flow.Migrate(migratePrice))
		mustRun(t, d.Root, f)
		if got := after.Values(); !slices.Equal(got, []flow.Change[int, newPrice]{{Key: 7, New: newPrice{250}}}) {
			t.Errorf("%+v", got)
		}
	})
}

func TestAMigrateThatCanNeverApplyIsRefused(t *testing.T) {
	type twin struct{ Cents int }
	d := disktest.New(t, 1)
	_, err := keeping(d.Root, 1, func(*oldPrice) {}, nil, flow.Migrate(migratePrice))
	mustSay(t, err, `stage "kept"`, "can never apply", "it stores no durable_test.newPrice")
	_, err = keeping(d.Root, 1, func(*oldPrice) {}, nil, flow.Migrate(func(old twin) (oldPrice, error) { return oldPrice(old), nil }))
	mustSay(t, err, "can never apply", "the same fields")
	_, err = keeping(d.Root, 1, func(*string) {}, nil, flow.Migrate(func(key string) (int, error) { return len(key), nil }))
	mustSay(t, err, "can never apply", "not their keys")

	f := flow.New("job", qos.Linear(1), flow.Durable(), flow.Defaults(flow.Migrate(migratePrice)))
	discard(flow.Batch(flow.FromSlice(f, "in", []newPrice{{1}}), "kept", 1, time.Hour))
	mustRun(t, d.Root, f)
}

func TestCombineMayBeAddedAndIsRemovedOnlyWithNoOpenSlice(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a"), new(fake.Destination[string])
		combine := flow.Combine(func(a, b int64) int64 { return a + b })
		build := func(opts ...flow.Option) *flow.Flow {
			f := durableFlow()
			timed := flow.EventTime(flow.FromLog(f, "in", log.Open), event.time, 0)
			flow.CommitTo(panes(timed, "w", flow.Sliding(20*time.Second, 10*time.Second), opts...), "out", out.Open)
			return f
		}
		runWith := func(f *flow.Flow, more ...event) {
			log.Append("a", more...)
			job := start(t, d.Root, f)
			time.Sleep(time.Minute)
			must(t, job.Drain(t.Context()))
		}
		runWith(build(combine))
		runWith(build(), event{0, 11, 1})
		runWith(build(combine), event{0, 12, 1})
		_, err := run(d.Root, build())
		mustSay(t, err, `stage "w"`, "no longer has flow.Combine")
		log.End()
		mustRun(t, d.Root, build(combine))
		mustHave(t, out.Values(), "0@0=2", "0@10=2")
	})
}

func TestARenamedStageKeepsItsState(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		out := new(fake.Destination[string])
		build := func(n int64, suffix string, renamed bool) *flow.Flow {
			from := func(name string) []flow.Option {
				return map[bool][]flow.Option{true: {flow.RenamedFrom(name)}}[renamed]
			}
			f := durableFlow()
			flow.CommitTo(totals(flow.FromSlice(f, "in"+suffix, events(0, n, 1), from("in")...), "totals"+suffix, from("totals")...), "out", out.Open)
			return f
		}
		mustRun(t, d.Root, build(1, "", false))
		_, err := run(d.Root, build(2, "2", false))
		mustSay(t, err, `flow.RenamedFrom("in")`, `flow.RenamedFrom("totals")`)
		mustRun(t, d.Root, build(2, "2", true))
		mustRun(t, d.Root, build(3, "2", true))
		mustRun(t, d.Root, build(4, "2", false))
		mustHave(t, out.Values(), countsUpTo(4)...)
	})
}

// numbers is a log of those below end, whose positions are of type P.
type numbers[P any] struct {
	end      int
	position func(int) P
	next     func(P) int
}

func (numbers[P]) Partitions(context.Context, map[string]P) (flow.Listing, error) {
	return flow.Listing{Partitions: []string{"a"}}, nil
}

func (numbers[P]) Close() error { return nil }

func (l numbers[P]) Read(ctx context.Context, p *flow.Partition[int, P]) error {
	position, _ := p.Position()
	for n := l.next(position); n < l.end; n++ {
		if err := p.Emit(ctx, n, l.position(n+1)); err != nil {
			return err
		}
	}
	return nil
}

func (l numbers[P]) copyTo(out *fake.Destination[int], opts ...flow.Option) *flow.Flow {
	f := durableFlow()
	flow.CommitTo(flow.FromLog(f, "in", func(flow.Site) flow.Log[int, P] { return l }, opts...), "out", out.Open)
	return f
}

func TestMigrateConvertsALogsPositions(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		out := new(fake.Destination[int])
		before := numbers[oldPrice]{2, func(n int) oldPrice { return oldPrice{n} }, func(p oldPrice) int { return p.Cents }}
		after := numbers[newPrice]{4, func(n int) newPrice { return newPrice{n} }, func(p newPrice) int { return p.UnitCents }}
		mustRun(t, d.Root, before.copyTo(out))
		_, err := run(d.Root, after.copyTo(out))
		mustSay(t, err, `stage "in"`, "the field Cents")
		mustRun(t, d.Root, after.copyTo(out, flow.Migrate(migratePrice)))
		mustBeUpTo(t, out.Values(), 4)
	})
}
