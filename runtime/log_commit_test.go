package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A group is a log of the numbers from 0, in one partition, that keeps its reader's position as a broker does.
type group struct {
	*fake.Log[int]
	t *testing.T

	mu        sync.Mutex
	stored    map[int]bool // the numbers that the sink has finished; nil if the test does not say
	committed int
	calls     int
	refusal   error
}

func newGroup(t *testing.T, n int) *group {
	return &group{Log: fake.NewLog[int]().Append("p", upTo(n)...), t: t, stored: map[int]bool{}}
}

type groupMember struct {
	flow.Log[int, int]
	group  *group
	closed atomic.Bool
}

func (g *group) source(f *flow.Flow, opts ...flow.Option) flow.Stream[int] {
	open := func(site flow.Site) flow.Log[int, int] { return &groupMember{Log: g.Open(site), group: g} }
	return flow.FromLog(f, "log", open, append(opts, flow.Resumes())...)
}

func (m *groupMember) Close() error {
	m.closed.Store(true)
	return m.Log.Close()
}

// CommitPositions fails the test if a number before the position is not stored.
func (m *groupMember) CommitPositions(_ context.Context, positions map[string]int) error {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls++
	if m.closed.Load() {
		g.t.Error("positions were committed after Close")
	}
	for n := 0; g.stored != nil && n < positions["p"]; n++ {
		if !g.stored[n] {
			g.t.Errorf("position %d was committed before %d was stored", positions["p"], n)
			break
		}
	}
	if g.refusal == nil {
		g.committed = positions["p"]
	}
	return g.refusal
}

func (g *group) storeAll(_ context.Context, numbers []int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range numbers {
		g.stored[n] = true
	}
	return nil
}

func (g *group) store(ctx context.Context, n int) error { return g.storeAll(ctx, []int{n}) }

func (g *group) slowStore(ctx context.Context, n int) error {
	time.Sleep(7 * time.Millisecond)
	return g.store(ctx, n)
}

func (g *group) refuse(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refusal = err
}

func (g *group) state() (committed, calls int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.committed, g.calls
}

func (g *group) wantCommitted(want int) {
	g.t.Helper()
	if got, _ := g.state(); got != want {
		g.t.Errorf("position %d is committed, want %d", got, want)
	}
}

// groupCommitter is a destination whose commits take a while.
type groupCommitter struct{ *group }

func (groupCommitter) String() string                                { return "the table" }
func (groupCommitter) Prepare(_ context.Context, n int) (int, error) { return n, nil }
func (groupCommitter) Marker(context.Context) (flow.Marker, error)   { return flow.Marker{}, nil }
func (groupCommitter) Fence(context.Context) error                   { return nil }
func (groupCommitter) Close() error                                  { return nil }

func (c groupCommitter) Commit(ctx context.Context, commit flow.Commit[int]) error {
	if !wake.Sleep(ctx, 1500*time.Millisecond) {
		return ctx.Err()
	}
	return c.storeAll(ctx, commit.Values)
}

// waysToStore each hold some numbers back while later ones go on. The options place their stages.
var waysToStore = map[string]func(g *group, in flow.Stream[int], at ...flow.Option){
	"a slow sink": func(g *group, in flow.Stream[int], at ...flow.Option) { flow.Sink(in, "store", g.slowStore, at...) },
	"fused stages": func(g *group, in flow.Stream[int], at ...flow.Option) {
		flow.Sink(flow.Map(flow.Map(in, "one", identity, at...), "two", identity, at...), "store", g.store, at...)
	},
	"a batch that would wait for an hour": func(g *group, in flow.Stream[int], at ...flow.Option) {
		flow.Sink(flow.Batch(in, "batch", 10_000, time.Hour, at...), "store", g.storeAll, at...)
	},
	"classes": func(g *group, in flow.Stream[int], at ...flow.Option) {
		in = flow.Classes(in, func(n int) string { return []string{"gold", ""}[n%2] }, map[string]qos.Func{"gold": qos.Linear(100)})
		flow.Sink(in, "store", g.slowStore, at...)
	},
	"a retry that is set aside": func(g *group, in flow.Stream[int], at ...flow.Option) {
		var failed sync.Map
		flaky := func(_ context.Context, n int) (int, error) {
			if _, again := failed.LoadOrStore(n, true); n%100 == 7 && !again {
				return 0, errors.New("not yet")
			}
			return n, nil
		}
		opts := append([]flow.Option{flow.Parallel(3), flow.Unordered(), flow.Retry(1, 3*time.Second)}, at...)
		flow.Sink(flow.Map(in, "flaky", flaky, opts...), "store", g.store, at...)
	},
	"the slower of two branches": func(g *group, in flow.Stream[int], at ...flow.Option) {
		even := flow.Filter(in, "even", func(n int) bool { return n%2 == 0 })
		odd := flow.Filter(in, "odd", func(n int) bool { time.Sleep(7 * time.Millisecond); return n%2 == 1 }, at...)
		flow.Sink(flow.Merge(even, odd), "store", g.store)
	},
	"a committing sink": func(g *group, in flow.Stream[int], at ...flow.Option) {
		flow.CommitTo(in, "store", func(flow.Site) flow.Committer[int] { return groupCommitter{g} }, at...)
	},
}

// inEachPlace runs a test with the stages below the log on its node, and then on another.
func inEachPlace(t *testing.T, name string, test func(t *testing.T, at flow.Option)) {
	for _, node := range []string{"a", "b"} {
		t.Run(fmt.Sprintf("%s on %s", name, node), func(t *testing.T) { test(t, flow.On(node)) })
	}
}

func TestPositionsAreCommittedOnceTheSinksHaveFinished(t *testing.T) {
	for name, addSink := range waysToStore {
		inEachPlace(t, name, func(t *testing.T, at flow.Option) {
			var g *group
			atSite(t, func(string) *flow.Flow {
				f := newFlow("f")
				addSink(g, g.source(f), at)
				return f
			}, func(s *site) {
				g = newGroup(s.t, 600)
				g.Pause = 4 * time.Millisecond
				s.start("a", "b")
				job := s.deploy()
				time.Sleep(12 * time.Second)
				g.wantCommitted(600)

				_, calls := g.state()
				time.Sleep(3 * time.Second)
				if _, now := g.state(); now != calls {
					s.t.Errorf("an idle job made %d commits", now-calls)
				}

				g.Append("p", upTo(650)[600:]...)
				time.Sleep(300 * time.Millisecond)
				s.must(job.Drain(s.patience()))
				g.wantCommitted(650)
			})
		})
	}
}

func TestAFailureCommitsNothingUnfinished(t *testing.T) {
	for _, pause := range []time.Duration{0, 5 * time.Millisecond} {
		inEachPlace(t, fmt.Sprint("a value every ", pause), func(t *testing.T, at flow.Option) {
			var g *group
			atSite(t, func(string) *flow.Flow {
				f := newFlow("f")
				flow.Sink(g.source(f), "store", func(ctx context.Context, n int) error {
					if n == 500 {
						time.Sleep(5 * time.Second)
						return errors.New("the disk is full")
					}
					return g.store(ctx, n)
				}, at)
				return f
			}, func(s *site) {
				g = newGroup(s.t, 1000)
				g.End().Pause = pause
				s.start("a", "b")
				wantErrorWith(s.t, s.deploy().Wait(s.patience()), "the disk is full")
				if committed, _ := g.state(); committed > 500 || pause > 0 && committed == 0 {
					s.t.Errorf("position %d is committed", committed)
				}
			})
		})
	}
}

func TestPositionsWaitForPanesButNotForOpenWindows(t *testing.T) {
	inEachPlace(t, "a window", func(t *testing.T, at flow.Option) {
		var g *group
		atSite(t, func(string) *flow.Flow {
			f := newFlow("f")
			timed := flow.EventTime(g.source(f, flow.AllowRestartLoss()), func(n int) time.Time { return time.Unix(int64(n), 0) }, 0)
			count := func(n, _ int) int { return n + 1 }
			panes := flow.Window(flow.KeyBy(timed, func(n int) int { return n % 4 }), "count", flow.Tumbling(100*time.Second), count, flow.Parallel(2), at)
			flow.Sink(panes, "stuck", func(ctx context.Context, _ flow.Pane[int, int]) error {
				<-ctx.Done()
				return ctx.Err()
			}, at)
			return f
		}, func(s *site) {
			g = newGroup(s.t, 50)
			g.stored = nil
			s.start("a", "b")
			job := s.deploy()
			time.Sleep(3 * time.Second)
			g.wantCommitted(50)
			g.Append("p", 150)
			time.Sleep(3 * time.Second)
			job.Cancel()
			_ = job.Wait(s.patience())
			g.wantCommitted(50)
		})
	})
}

func TestPositionsPassNothingThatANodeTookWithIt(t *testing.T) {
	for name, addSink := range waysToStore {
		for how, lose := range map[string]func(*site){"dies": func(s *site) { s.kill("b") }, "leaves": func(s *site) { s.stop("b") }} {
			t.Run(name+" "+how, func(t *testing.T) {
				var g *group
				atSite(t, func(string) *flow.Flow {
					f := newFlow("f")
					addSink(g, g.source(f), flow.On("b", "c"))
					return f
				}, func(s *site) {
					g = newGroup(s.t, 600)
					g.End().Pause = 4 * time.Millisecond
					s.start("a", "b", "c")
					job := s.deploy()
					time.Sleep(1500 * time.Millisecond)
					lose(s)
					s.must(job.Wait(s.patience()))
					g.wantCommitted(600)
				})
			})
		}
	}
}

func TestAFailedCommitOfPositionsIsTroubleUntilOneSucceeds(t *testing.T) {
	for _, durable := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g, f := newGroup(t, 100), newFlow("f")
			if durable {
				f = newFlow("f", flow.Durable())
			}
			flow.Sink(g.source(f), "store", g.slowStore)
			g.refuse(errors.New("no coordinator"))
			job := deployFlow(t, startNode(t, runtime.WithDataDir(t.TempDir())), f)
			troubled := func() bool {
				return slices.ContainsFunc(job.Report().Troubles, func(text string) bool { return strings.Contains(text, "no coordinator") })
			}
			time.Sleep(5 * time.Second)
			if !troubled() {
				t.Errorf("durable %v: the troubles are %q", durable, job.Report().Troubles)
			}
			g.refuse(nil)
			time.Sleep(5 * time.Second)
			g.wantCommitted(100)
			if troubled() {
				t.Errorf("durable %v: the trouble outlasts its cause", durable)
			}
			g.Append("p", 100, 101)
			synctest.Wait()
			if err := job.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			g.wantCommitted(102)
		})
	}
}

func TestDoneReportsNoSuccessForWhatAFailedSinkOnAnotherNodeNeverStored(t *testing.T) {
	var acks collected[acked]
	var stored collected[int]
	atSite(t, func(string) *flow.Flow {
		f := newFlow("f")
		flow.Sink(flow.Map(ackedNumbers(f, 1000, &acks), "pass", identity, flow.On("b")), "store", func(ctx context.Context, n int) error {
			if n == 500 {
				return errors.New("the disk is full")
			}
			return stored.add(ctx, n)
		}, flow.On("c"))
		return f
	}, func(s *site) {
		s.start("a", "b", "c")
		wantErrorWith(s.t, s.deploy().Wait(s.patience()), "the disk is full")
		if len(acks.all()) <= 500 {
			s.t.Errorf("only %d done functions were called", len(acks.all()))
		}
		for _, ack := range acks.all() {
			if ack.err == nil && !slices.Contains(stored.all(), ack.n) {
				s.t.Fatalf("%d was acknowledged, and never stored", ack.n)
			}
		}
	})
}

func TestPositionsWaitForSubscribers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ingest, alerts := newGroup(t, 600), newFlow("ingest"), newFlow("alerts")
		published := flow.Publish(g.source(ingest), "numbers")
		flow.Sink(flow.Subscribe(alerts, "numbers", published), "store", g.slowStore)
		node := startNode(t)
		deployFlow(t, node, alerts)
		job := deployFlow(t, node, ingest)
		time.Sleep(6 * time.Second)
		g.wantCommitted(600)
		g.Append("p", upTo(700)[600:]...).End()
		if err := job.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		g.wantCommitted(700)
	})
}

func TestPositionsWaitForValuesThatWaitForATable(t *testing.T) {
	for _, loads := range []bool{true, false} {
		inEachPlace(t, fmt.Sprint("it loads: ", loads), func(t *testing.T, at flow.Option) {
			var g *group
			atSite(t, func(string) *flow.Flow {
				f := newFlow("f")
				rows := flow.Source(f, "rows", func(ctx context.Context, _ *flow.Emitter[int]) error {
					if loads {
						wake.Sleep(ctx, 5*time.Second)
					} else {
						<-ctx.Done()
					}
					return ctx.Err()
				})
				own := func(n int) int { return n }
				found := flow.Lookup(flow.KeyBy(g.source(f), own), flow.KeyBy(rows, own), "find", nil, func(n, _ int, _ bool) int { return n }, at)
				flow.Sink(found, "store", g.store, at)
				return f
			}, func(s *site) {
				g = newGroup(s.t, 100)
				s.start("a", "b")
				job := s.deploy()
				time.Sleep(4 * time.Second)
				g.wantCommitted(0)
				time.Sleep(4 * time.Second)
				if loads {
					g.wantCommitted(100)
				}
				s.must(job.Drain(s.patience()))
			})
		})
	}
}

// failingMember fails once it has read all that there is.
type failingMember struct{ *groupMember }

func (m failingMember) Read(ctx context.Context, p *flow.Partition[int, int]) error {
	return errors.Join(m.groupMember.Read(ctx, p), errors.New("the connection broke"))
}

func TestALogThatFailsCommitsWhatHasFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, f := newGroup(t, 100), newFlow("f")
		g.End()
		open := func(site flow.Site) flow.Log[int, int] {
			return failingMember{&groupMember{Log: g.Open(site), group: g}}
		}
		flow.Sink(flow.FromLog(f, "log", open, flow.Resumes()), "store", g.slowStore)
		wantErrorWith(t, deployFlow(t, startNode(t), f).Wait(t.Context()), "the connection broke")
		g.wantCommitted(100)
	})
}
