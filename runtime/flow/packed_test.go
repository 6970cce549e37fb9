package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// ledger has what an encoding meant for the wire would blur or leave out.
type ledger struct {
	Count  int     `json:"-"`
	Sum    float64 `cbor:"-"`
	Last   time.Time
	Recent [2]int16
	text   string // grows past what is packed
}

func (ledger) MarshalBinary() ([]byte, error) { return nil, errors.New("packing must not call this") }

func (l ledger) add(e event) ledger {
	l.Count, l.Sum, l.Recent = l.Count+1, -l.Sum*float64(e.Second), [2]int16{int16(e.ID), l.Recent[0]}
	l.Last = e.time().In(time.FixedZone("zone", e.ID)) // more of them than are told apart
	l.text += strings.Repeat(e.Key, e.ID%3*40)
	return l
}

func (l ledger) String() string {
	return fmt.Sprint(l.Count, math.Float64bits(l.Sum), l.Last, l.Recent, l.text)
}

type account struct {
	Name string
	Rate float64
}

// String hides which zero a key has, since that of a session depends on when the last was released.
func (a account) String() string { return fmt.Sprint(a.Name, math.Abs(a.Rate)) }

func accountOf(e event) account {
	return account{e.Key, [...]float64{math.NaN(), 0, math.Copysign(0, -1)}[e.ID%3]}
}

// keepState sends events through every kind of stage that keeps any.
func keepState(t *rapid.T, events []event, objects state.ID) []string {
	defer func(usual state.ID) { state.Objects = usual }(state.Objects)
	state.Objects = objects
	f, out := timeFlow(), new(record)
	in := flow.KeyBy(flow.EventTime(flow.FromSlice(f, "in", events), event.time, 0), accountOf)
	report := func(kind string, parts ...any) bool { out.add(fmt.Sprintln(kind, parts)); return true }

	owners := map[*ledger]string{}
	results := []flow.Stream[bool]{
		flow.Process(in, "process", func(_ context.Context, key account, l *ledger, e event, emit func(bool)) error {
			if owner, seen := owners[l]; seen && owner != key.Name {
				report("an object was given to two keys", objects)
			}
			owners[l], *l = key.Name, l.add(e)
			if emit(report("process", key, *l)); e.ID%7 == 0 {
				panic("which keeps what it has changed")
			}
			return nil
		}, flow.OnError(flow.Skip)),
		flow.ProcessTimed(in, "timers", func(_ context.Context, s *flow.Slot[account, ledger], e event, _ func(bool)) error {
			s.State = s.State.add(e)
			s.WakeAt(e.time().Add(time.Duration(e.ID%9) * time.Second))
			return nil
		}, func(_ context.Context, s *flow.Slot[account, ledger], emit func(bool)) error {
			if emit(report("timer", s.Key, s.Now(), s.State)); s.State.Count%2 == 0 {
				s.Delete()
			}
			return nil
		}),
		flow.Join(in, in, "join", 6*time.Second, func(l, r event) bool { return report("join", l, r) }),
		flow.LeftJoin(in, in, "left", 9*time.Second, 0, func(l event, found []event) bool { return report("left", l, found) }),
	}
	for i, w := range []flow.Windows{flow.Tumbling(20 * time.Second), flow.Sliding(30*time.Second, 3*time.Second), flow.Session(8 * time.Second)} {
		results = append(results, flow.Map(flow.Window(in, fmt.Sprint("window", i), w, ledger.add), fmt.Sprint("show", i),
			func(_ context.Context, p flow.Pane[account, ledger]) (bool, error) { return report("pane", i, p), nil }))
	}
	flow.Sink(flow.Merge(results...), "out", func(context.Context, bool) error { return nil })
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}, runtime.WithLogger(slog.New(slog.DiscardHandler))); err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(out.take()))
}

func TestPackedStateGivesTheSameResultsAsObjects(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		events, second := make([]event, rapid.IntRange(1, 150).Draw(t, "events")), 0
		for i := range events {
			second += rapid.IntRange(0, 2).Draw(t, "step")
			events[i] = event{rapid.SampledFrom([]string{"", "a", "b", "cc", "\xff"}).Draw(t, "key"), second, i}
		}
		plain, packed := keepState(t, events, state.Objects), keepState(t, events, rapid.SampledFrom([]state.ID{1, 2, 8}).Draw(t, "objects"))
		if len(plain) < 3*len(events) || len(plain) != len(packed) {
			t.Fatalf("%d events gave %d results, and %d when packed", len(events), len(plain), len(packed))
		}
		for i := range plain {
			if plain[i] != packed[i] {
				t.Fatalf("plain:  %spacked: %s", plain[i], packed[i])
			}
		}
	})
}
