package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// ledger is whole when its two sides are equal.
type ledger struct {
	Debits  int
	Credits map[string]int
}

func keepLedgers(in flow.Stream[int], opts ...flow.Option) flow.Stream[int] {
	return flow.Process(flow.KeyBy(in, func(v int) int { return v % 50 }), "ledgers", func(_ context.Context, _ int, l *ledger, v int, emit func(int)) error {
		if l.Debits++; l.Credits == nil {
			l.Credits = map[string]int{}
		}
		for range 300 { // more than a lane holds
			emit(v)
		}
		l.Credits["all"]++
		return nil
	}, append(opts, flow.Queryable())...)
}

func ExampleQuery() {
	ctx, words, counted := context.Background(), make(chan string), make(chan bool)
	f := flow.New("words", qos.Linear(1))
	counts := flow.Aggregate(flow.KeyBy(flow.FromChan(f, "in", words), strings.ToLower), "counts",
		func(n int, _ string) int { return n + 1 }, flow.Queryable())
	flow.Sink(counts, "out", func(context.Context, flow.Change[string, int]) error { counted <- true; return nil })

	node, _ := runtime.Start(ctx)
	defer func() { _ = node.Shutdown(ctx) }()
	if _, err := node.Deploy(ctx, f); err != nil {
		fmt.Println(err)
		return
	}
	words <- "Tea"
	<-counted

	count, found, err := runtime.Query[int](ctx, node, "words", "counts", "tea")
	fmt.Println(count, found, err)
	// Output: 1 true <nil>
}

func TestAQueryIsAnsweredWhileTheSinkIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, node := newFlow("books"), startNode(t)
		flow.Sink(keepLedgers(flow.FromSeq(f, "in", endless)), "out", func(ctx context.Context, _ int) error { <-ctx.Done(); return nil }, flow.Queue(10))
		job, began := deployFlow(t, node, f), time.Now()
		synctest.Wait()
		for key := range 50 {
			l, found, err := runtime.Query[ledger](t.Context(), node, "books", "ledgers", key)
			if err != nil || l.Debits != l.Credits["all"] || found != (l.Debits > 0) || key == 0 && !found || time.Since(began) > 0 {
				t.Errorf("key %d: %+v, %v, %v", key, l, found, err)
			}
		}
		_, _, wrongType := runtime.Query[int](t.Context(), node, "books", "ledgers", 0)
		_, _, wrongStage := runtime.Query[ledger](t.Context(), node, "books", "out", 0)
		wantErrorWith(t, wrongType, "keeps a runtime_test.ledger for each int")
		wantErrorWith(t, wrongStage, `stage "out"`, "flow.Queryable()")
		job.Cancel()
		if _, _, err := runtime.Query[ledger](t.Context(), node, "books", "ledgers", 0); !errors.Is(err, flow.ErrClosed) {
			t.Errorf("after the end: %v", err)
		}
	})
}

// It runs in real time, for the race detector to see queries beside calls and checkpoints.
func TestAQueryNeverSeesHalfAnUpdate(t *testing.T) {
	f, node := newFlow("books", flow.Durable(flow.CheckpointEvery(time.Millisecond))), startNode(t, runtime.WithDataDir(t.TempDir()))
	flow.Sink(keepLedgers(flow.FromSeq(f, "in", endless, flow.AllowRestartLoss()), flow.Parallel(2)), "out", discard)
	deployFlow(t, node, f)
	for i, most := 0, 0; most < 20; i++ {
		l, _, err := runtime.Query[ledger](t.Context(), node, "books", "ledgers", i%50)
		if most = max(most, l.Debits); err != nil || l.Debits != l.Credits["all"] {
			t.Fatalf("%+v, %v", l, err)
		}
	}
}

func TestAnyNodeAnswersForAKeyAsItMoves(t *testing.T) {
	atSite(t, func(string) *flow.Flow {
		f := newFlow("books", flow.Spread())
		in := flow.FromSeq(f, "in", func(yield func(int) bool) {
			for v := 0; v < 50 && yield(v); v++ { //nolint:revive // the condition is the work
			}
			time.Sleep(time.Minute)
		})
		limited := flow.Broadcast(flow.KeyBy(in, func(v int) int { return v }), flow.FromSlice(f, "rules", []int{50}), "add",
			func(v, rule int) int { return v%rule + rule }, flow.Parallel(6))
		flow.Sink(keepLedgers(limited, flow.Parallel(8)), "out", discard)
		return f
	}, func(s *site) {
		s.Latency = time.Millisecond
		s.start("a", "b", "c")
		job := s.deploy()
		time.Sleep(5 * time.Second)
		for _, change := range []func(){func() {}, func() { s.start("d") }, func() { go s.stop("b") }} {
			change()
			for key := range 51 {
				for _, asked := range []string{"a", "c"} {
					l, found, err := runtime.Query[ledger](s.patience(), s.nodes[asked], "books", "ledgers", key)
					if err != nil || found != (key < 50) || found && l.Credits["all"] != 1 {
						s.t.Fatalf("key %d at %s: %+v, %v, %v", key, asked, l, found, err)
					}
				}
			}
		}
		s.finish(job)
	})
}

func TestAStageWhoseInputHasEndedStillAnswers(t *testing.T) {
	inEachPlace(t, "a total", func(t *testing.T, at flow.Option) {
		atSite(t, func(string) *flow.Flow {
			f := newFlow("f")
			keyed := flow.KeyBy(flow.FromSlice(f, "in", upTo(10)), func(int) int { return 0 })
			flow.Sink(flow.Aggregate(keyed, "sum", func(sum, n int) int { return sum + n }, flow.Queryable(), at), "out", discard)
			flow.Sink(flow.FromChan(f, "endless", make(chan int)), "other", discard)
			return f
		}, func(s *site) {
			s.start("a", "b")
			s.deploy()
			time.Sleep(time.Second)
			for name, node := range s.nodes {
				if sum, _, err := runtime.Query[int](s.patience(), node, "f", "sum", 0); sum != 45 || err != nil {
					s.t.Errorf("node %s answers %d, %v", name, sum, err)
				}
			}
		})
	})
}
