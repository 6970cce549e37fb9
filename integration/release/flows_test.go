package release_test

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"time"
	_ "time/tzdata"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// A scenario is a flow that the release has run. The names and types of its stages are in the fixtures, and must not change.
type scenario struct {
	name  string
	build func(*flow.Flow, *input) lines
	// flushes says that the end of its input closes something, so that the input cannot grow afterwards.
	flushes bool
	// fixed says that it sees only the input that there is when it is built.
	fixed bool
}

type lines = flow.Stream[string]

var scenarios = []scenario{
	{name: "keyed", build: keyed},
	{name: "expiring", build: expiring},
	{name: "timers", build: timers, flushes: true},
	{name: "windows", build: windows, flushes: true},
	{name: "arrival", build: arrival, flushes: true},
	{name: "joins", build: joins, flushes: true},
	{name: "tables", build: tables, flushes: true},
	{name: "classes", build: classes},
	{name: "slice", build: slice, fixed: true},
	{name: "files", build: files, fixed: true},
}

func (s scenario) flow(in *input, out *destination) *flow.Flow {
	f := flow.New(s.name, qos.Linear(1), flow.Durable())
	flow.CommitTo(s.build(f, in), "out", func(flow.Site) flow.Committer[string] { return out })
	return f
}

var paris = func() *time.Location {
	zone, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		panic(err)
	}
	return zone
}()

// text turns each result of a stage into a line that starts with the stage's name.
func text[T any](name string, stage func(name string) flow.Stream[T]) lines {
	return flow.Map(stage(name), name+".text", func(_ context.Context, v T) (string, error) { return fmt.Sprint(name, " ", v), nil })
}

func byKey(in flow.Stream[event]) flow.Keyed[string, event] { return flow.KeyBy(in, event.key) }

// onTime returns the log in event time, without its late value.
func onTime(f *flow.Flow, in *input) flow.Stream[event] {
	kept := flow.Filter(flow.FromLog(f, "in", in.log.Open), "on time", func(e event) bool { return e.Key != lateKey })
	return flow.EventTime(kept, event.time, 0)
}

func sides(in flow.Stream[event]) (even, odd flow.Stream[event]) {
	even = flow.Filter(in, "even", func(e event) bool { return e.Amount%2 == 0 })
	odd = flow.Filter(in, "odd", func(e event) bool { return e.Amount%2 == 1 })
	return even, odd
}

func sum(total int, e event) int { return total + e.Amount }

func totals(in flow.Stream[event], name string, opts ...flow.Option) lines {
	return flow.Process(byKey(in), name, func(_ context.Context, key string, total *int, e event, emit func(string)) error {
		*total += e.Amount
		emit(fmt.Sprint(name, " ", key, " ", *total))
		return nil
	}, opts...)
}

type accountKey struct {
	Name    string
	Opened  time.Time
	Rate    float64
	Address netip.Addr
}

// account has a field of each kind that is encoded in a way of its own.
type account struct {
	Open    bool
	Small   int8
	Count   uint32
	Mean    float64
	Ratio   float32
	Phase   complex128
	Digest  [4]byte
	Raw     []byte
	Amounts []int
	Empty   []int
	ByHour  map[int]int
	Chain   *link
	Seen    time.Time
	Product big.Int
	Address netip.Addr
	Scratch int `cbor:"-"`
}

type link struct {
	Amount int
	Next   *link
}

func (a *account) add(e event) {
	if !a.Open {
		*a = account{Open: true, Empty: []int{}, ByHour: map[int]int{}, Seen: e.time().In(paris), Address: netip.AddrFrom4([4]byte{10, 0, 0, e.Key[0]})}
		a.Product.SetInt64(1)
	}
	a.Small--
	a.Count++
	a.Mean += float64(e.Amount) / 8
	a.Ratio += 0.25
	a.Phase += complex(1, float64(e.Amount))
	a.Digest[a.Count%4] ^= byte(e.Amount)
	a.Raw = append(a.Raw, byte(e.Amount))
	a.Amounts = append(a.Amounts, -e.Amount)
	a.ByHour[e.time().Hour()]++
	a.Chain = &link{e.Amount, a.Chain}
	a.Product.Mul(&a.Product, big.NewInt(int64(e.Amount)<<20))
}

func (a *account) String() string {
	chained := 0
	for l := a.Chain; l != nil; l = l.Next {
		chained += l.Amount
	}
	return fmt.Sprintln(a.Small, a.Count, a.Mean, a.Ratio, a.Phase, a.Digest, fmt.Sprintf("%d", a.Raw), a.Amounts, a.Empty != nil, a.ByHour, chained,
		a.Seen.AddDate(0, 8, 0), a.Product.BitLen(), a.Address)
}

func keyed(f *flow.Flow, in *input) lines {
	events := flow.FromLog(f, "in", in.log.Open)
	accounts := flow.KeyBy(events, func(e event) accountKey {
		return accountKey{e.Key, event{}.time().In(paris), 1.5, netip.IPv6Loopback()}
	})
	return flow.Merge(
		totals(events, "totals", flow.Parallel(3), flow.Queryable()),
		flow.Process(accounts, "accounts", func(_ context.Context, key accountKey, a *account, e event, emit func(string)) error {
			a.add(e)
			emit("accounts " + key.Name + " " + strings.TrimSpace(a.String()))
			return nil
		}),
		text("aggregate", func(name string) flow.Stream[flow.Change[string, int]] {
			// It comes back to zero now and then, which removes a record.
			return flow.Aggregate(byKey(events), name, func(n int, _ event) int { return (n + 1) % 5 })
		}),
		text("top", func(name string) flow.Stream[flow.Change[string, []event]] {
			return flow.Top(byKey(events), name, 2, func(a, b event) int { return cmp.Compare(b.Amount, a.Amount) })
		}),
		text("distinct", func(name string) flow.Stream[event] { return flow.Distinct(byKey(events), name) }),
	)
}

func expiring(f *flow.Flow, in *input) lines {
	events := onTime(f, in)
	var all []lines
	for kind, ttl := range []flow.Option{flow.EventTTL(time.Hour), flow.StateTTL(time.Hour)} {
		suffix := []string{" by events", " by the clock"}[kind]
		all = append(all,
			totals(events, "totals"+suffix, ttl),
			text("aggregate"+suffix, func(name string) flow.Stream[flow.Change[string, int]] {
				return flow.Aggregate(byKey(events), name, sum, ttl)
			}),
			text("distinct"+suffix, func(name string) flow.Stream[event] { return flow.Distinct(byKey(events), name, ttl) }),
		)
	}
	return flow.Merge(all...)
}

func timers(f *flow.Flow, in *input) lines {
	events := flow.FromLog(f, "clock", in.log.Open)
	alarm := func(in flow.Stream[event], name string, after time.Duration, opts ...flow.Option) lines {
		return flow.ProcessTimed(byKey(in), name, func(_ context.Context, s *flow.Slot[string, int], e event, _ func(string)) error {
			if s.State == 0 {
				s.WakeAt(s.Now().Add(after))
			}
			s.State += e.Amount
			return nil
		}, func(_ context.Context, s *flow.Slot[string, int], emit func(string)) error {
			emit(fmt.Sprint(name, " ", s.Key, " ", s.State, " ", s.Now().Format(time.TimeOnly), " ", s.Final()))
			s.Delete()
			return nil
		}, opts...)
	}
	return flow.Merge(
		alarm(events, "clock alarm", 30*time.Minute, flow.StateTTL(time.Hour)),
		alarm(onTime(f, in), "event alarm", 24*time.Hour),
	)
}

func paneLines(in flow.Stream[event], name string, w flow.Windows, opts ...flow.Option) lines {
	return text(name, func(name string) flow.Stream[flow.Pane[string, int]] {
		return flow.Window(byKey(in), name, w, sum, opts...)
	})
}

func windows(f *flow.Flow, in *input) lines {
	events := flow.EventTime(flow.FromLog(f, "in", in.log.Open), event.time, 5*time.Minute)
	combine := flow.Combine(func(a, b int) int { return a + b })
	return flow.Merge(
		paneLines(events, "tumbling", flow.Tumbling(time.Hour), flow.Parallel(2)),
		paneLines(events, "tumbling combined", flow.Tumbling(time.Hour).Offset(10*time.Minute), combine),
		paneLines(events, "sliding", flow.Sliding(2*time.Hour, time.Hour)),
		paneLines(events, "sliding combined", flow.Sliding(2*time.Hour, time.Hour), combine),
		paneLines(events, "daily", flow.Daily(paris)),
		paneLines(events, "daily combined", flow.Daily(time.UTC), combine),
		paneLines(events, "weekly", flow.Weekly(paris, time.Monday)),
		paneLines(events, "monthly", flow.Monthly(time.UTC)),
		paneLines(events, "session", flow.Session(30*time.Minute)),
		text("early", func(name string) flow.Stream[flow.Update[string, int]] {
			updates := flow.EarlyWindow(byKey(events), name, flow.Tumbling(2*time.Hour), time.Minute, sum)
			return flow.Filter(updates, "last", func(u flow.Update[string, int]) bool { return !u.Early })
		}),
	)
}

func pair(l, r event) string { return fmt.Sprint(l, r) }

func arrival(f *flow.Flow, in *input) lines {
	events := flow.FromLog(f, "in", in.log.Open)
	even, odd := sides(events)
	ahead := flow.Filter(events, "ahead", func(e event) bool { return e.partition() == "ahead" })
	return flow.Merge(
		paneLines(events, "tumbling", flow.Tumbling(time.Hour)),
		paneLines(events, "sliding combined", flow.Sliding(time.Hour, 30*time.Minute), flow.Combine(func(a, b int) int { return a + b })),
		paneLines(events, "session", flow.Session(30*time.Minute)),
		text("join", func(name string) lines { return flow.Join(byKey(even), byKey(odd), name, 30*time.Minute, pair) }),
		text("batch", func(name string) flow.Stream[[]event] { return flow.Batch(ahead, name, 5, 30*time.Minute) }),
	)
}

func joins(f *flow.Flow, in *input) lines {
	even, odd := sides(onTime(f, in))
	return flow.Merge(
		text("join", func(name string) lines {
			return flow.Join(byKey(even), byKey(odd), name, time.Hour, pair, flow.Parallel(2))
		}),
		text("left join", func(name string) lines {
			return flow.LeftJoin(byKey(even), byKey(odd), name, 30*time.Minute, time.Hour, func(l event, r []event) string { return fmt.Sprint(l, r) })
		}),
		text("join all", func(name string) lines { return flow.JoinAll(byKey(even), byKey(odd), name, pair) }),
	)
}

func tables(f *flow.Flow, in *input) lines {
	even, odd := sides(onTime(f, in))
	untimed := flow.FromLog(f, "untimed", in.log.Open)
	found := func(v, row event, found bool) string { return fmt.Sprint(v, row, found) }
	rows := flow.FromSlice(f, "rows", []event{{"a", 0, 7}, {"b", 0, 8}, {"b", 0, 9}})
	return flow.Merge(
		text("lookup", func(name string) lines {
			return flow.Lookup(byKey(even), byKey(odd), name, func(e event) bool { return e.Amount == 13 }, found)
		}),
		text("lookup with a TTL", func(name string) lines {
			return flow.Lookup(byKey(even), byKey(odd), name, nil, found, flow.EventTTL(time.Hour))
		}),
		text("loaded", func(name string) lines { return flow.Lookup(byKey(untimed), byKey(rows), name, nil, found) }),
		text("loading", func(name string) lines {
			return flow.Lookup(byKey(untimed), byKey(flow.FromLog(f, "table", in.table.Open)), name, nil, found)
		}),
		text("broadcast", func(name string) lines { return flow.Broadcast(byKey(even), odd, name, pair, flow.Parallel(2)) }),
		text("one setting", func(name string) lines {
			return flow.Broadcast(byKey(untimed), flow.FromSlice(f, "setting", []event{{"all", 0, 5}}), name, pair)
		}),
	)
}

// slowly is slow enough that values are waiting for it at the release's last checkpoint.
func slowly(in flow.Stream[event], opts ...flow.Option) flow.Stream[event] {
	return flow.Map(in, "slow", func(_ context.Context, e event) (event, error) {
		time.Sleep(190 * time.Millisecond)
		return e, nil
	}, opts...)
}

func classes(f *flow.Flow, in *input) lines {
	classed := flow.Classes(flow.FromLog(f, "in", in.log.Open), event.key, map[string]qos.Func{"a": qos.Linear(100)})
	return totals(slowly(flow.FairBy(classed, event.partition)), "totals")
}

func slice(f *flow.Flow, in *input) lines {
	values := in.slice
	if !in.ended { // it is to be stopped part of the way through
		values = slices.Concat(parts[:]...)
	}
	return totals(slowly(flow.FromSlice(f, "in", values), flow.Queue(1)), "totals")
}

func files(f *flow.Flow, in *input) lines {
	read := flow.Map(file.Read(f, "in", file.Input{Glob: "*.in", Follow: !in.ended}), "place", func(_ context.Context, l file.Line) (string, error) {
		return fmt.Sprint(l.File, ":", l.Number, " ", l.Text), nil
	})
	file.WriteTo(read, "files", file.Output{Dir: "written", MaxSize: 300})
	return read
}
