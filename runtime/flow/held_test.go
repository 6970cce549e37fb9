package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// lineage lists the source's values that went into an output.
type lineage []int

func (l lineage) key() int        { return l[0] % 3 }
func (l lineage) time() time.Time { return time.Unix(int64(l[0]), 0) }

func combine(a, b lineage) lineage {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}

func combineAll(first lineage, rest []lineage) lineage { return combine(first, slices.Concat(rest...)) }

// addHolder adds a random stage that holds its inputs, each of which goes into some output.
func addHolder(t *rapid.T, in flow.Stream[lineage], name string) flow.Stream[lineage] {
	keyed := flow.KeyBy(in, lineage.key)
	replicas := flow.Parallel(rapid.IntRange(1, 3).Draw(t, "replicas"))
	windowed := func(w flow.Windows) flow.Stream[lineage] {
		return flow.Map(flow.Window(keyed, name, w, combine, replicas), name+".value",
			func(_ context.Context, p flow.Pane[int, lineage]) (lineage, error) { return p.Value, nil })
	}
	switch rapid.SampledFrom([]string{"sliding", "session", "join", "left join", "batch"}).Draw(t, name) {
	case "sliding":
		return windowed(flow.Sliding(4*time.Second, 2*time.Second))
	case "session":
		return windowed(flow.Session(2 * time.Second))
	case "join":
		return flow.Join(keyed, keyed, name, 3*time.Second, combine, replicas)
	case "left join":
		return flow.LeftJoin(keyed, keyed, name, 3*time.Second, 3*time.Second, combineAll, replicas)
	default:
		return flow.Map(flow.Batch(in, name, 3, 1500*time.Millisecond), name+".value",
			func(_ context.Context, batch []lineage) (lineage, error) { return combineAll(nil, batch), nil })
	}
}

func TestDoneOfAHeldValueTellsTheTruthHoweverTheJobEnds(t *testing.T) {
	errRefused := errors.New("refused")
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			var mu sync.Mutex
			var emitted int
			var faults []string
			told, stored, refused := map[int]error{}, map[int]bool{}, map[int]bool{}

			f := timeFlow(flow.Defaults(flow.Queue(rapid.IntRange(1, 4).Draw(t, "queue"))))
			in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[lineage]) error {
				for id := range 12 {
					err := e.EmitAck(ctx, lineage{id}, time.Time{}, func(err error) {
						mu.Lock()
						defer mu.Unlock()
						if _, again := told[id]; again || (err == nil && !stored[id]) {
							faults = append(faults, fmt.Sprintf("done of %d got %v: twice, or before it was stored", id, err))
						}
						told[id] = err
					})
					if err != nil {
						return err
					}
					emitted++
					time.Sleep(400 * time.Millisecond)
				}
				return nil
			})
			if rapid.Bool().Draw(t, "event time") {
				in = flow.EventTime(in, lineage.time, time.Second)
			}
			for i := range rapid.IntRange(1, 2).Draw(t, "holders") {
				in = addHolder(t, in, fmt.Sprint("holder ", i))
			}
			poison := rapid.IntRange(0, 24).Draw(t, "poison")
			flow.Sink(in, "out", func(_ context.Context, ids lineage) error {
				time.Sleep(300 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				outcome, err := stored, error(nil)
				if slices.Contains(ids, poison) {
					outcome, err = refused, errRefused
				}
				for _, id := range ids {
					if _, early := told[id]; early {
						faults = append(faults, fmt.Sprintf("done of %d came before an output of it", id))
					}
					outcome[id] = true
				}
				return err
			}, flow.OnError(rapid.SampledFrom([]flow.ErrorMode{flow.Skip, flow.Fail}).Draw(t, "on error")))

			ctx, stop := context.WithTimeout(context.Background(), time.Duration(rapid.IntRange(1, 200).Draw(t, "stop"))*100*time.Millisecond)
			defer stop()
			drain := rapid.SampledFrom([]time.Duration{time.Nanosecond, time.Second, time.Hour}).Draw(t, "drain")
			report, _ := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDrainTimeout(drain))

			for id, err := range told {
				finished := report.Flows[0].Err == ""
				if (err == nil && refused[id]) || (finished && errors.Is(err, flow.ErrDropped)) {
					faults = append(faults, fmt.Sprintf("done of %d got %v", id, err))
				}
			}
			if len(told) != emitted || len(faults) > 0 {
				t.Fatalf("done was called for %d of %d values; %q\n%v", len(told), emitted, faults, report.Flows[0])
			}
		})
	})
}
