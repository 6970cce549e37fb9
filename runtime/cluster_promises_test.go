package runtime_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const tallyKeys = 7

// A tallied is a number, and how many of its key had come by then.
type tallied struct{ N, Count int }

// tallyFlow runs from node a through a slow stage and a keyed count, and back.
func tallyFlow(n int, out *collected[tallied], relay, count []flow.Option, opts ...flow.FlowOption) func(string) *flow.Flow {
	return func(string) *flow.Flow {
		f := flow.New("tally", qos.Linear(1), opts...)
		relayed := flow.Map(pacedNumbers(f, n, flow.AllowRestartLoss()), "relay", func(_ context.Context, v int) (int, error) {
			time.Sleep(8 * time.Millisecond) // so that there is always something in its queue
			return v, nil
		}, relay...)
		counted := flow.Process(flow.KeyBy(relayed, func(v int) int { return v % tallyKeys }), "count",
			func(_ context.Context, _ int, seen *int, v int, emit func(tallied)) error {
				*seen++
				emit(tallied{v, *seen})
				return nil
			}, count...)
		flow.Sink(counted, "collect", out.add)
		return f
	}
}

func pinned(nodes ...string) []flow.Option { return []flow.Option{flow.On(nodes...)} }

// wantExactly checks that each number came once, in its key's order, with no state lost.
func wantExactly(t *testing.T, got []tallied, n int) {
	t.Helper()
	var seen [tallyKeys]int
	for _, v := range got {
		key := v.N % tallyKeys
		if want := (tallied{key + tallyKeys*seen[key], seen[key] + 1}); v != want {
			t.Fatalf("got %+v, want %+v", v, want)
		}
		seen[key]++
	}
	if len(got) != n {
		t.Fatalf("got %d of %d", len(got), n)
	}
}

func wantAtLeastOnce(t *testing.T, got []tallied, n int) {
	t.Helper()
	for i := range n {
		if !slices.ContainsFunc(got, func(v tallied) bool { return v.N == i }) {
			t.Fatalf("%d never came", i)
		}
	}
}

func TestClusterRidesOutLossAndShortPartitions(t *testing.T) {
	var out collected[tallied]
	atSite(t, tallyFlow(600, &out, pinned("b", "a"), pinned("c", "a")), func(s *site) {
		s.start("a", "b", "c")
		job := s.deploy()
		s.Set(func() { s.Loss = 0.2 })
		time.Sleep(2 * time.Second)
		s.Set(func() { s.Loss = 0 })
		for _, node := range []string{"a", "b", "c"} {
			time.Sleep(time.Second)
			s.partition(node, 9900*time.Millisecond)
		}
		report := s.finish(job)
		wantExactly(s.t, out.all(), 600)
		if nodesOf(report, "relay") != "b" || nodesOf(report, "count") != "c" || report.Emitted != 600 || report.Delivered != 600 {
			s.t.Errorf("report = %+v", report)
		}
	})
}

func TestClusterRollingRestartKeepsEverything(t *testing.T) {
	for name, c := range map[string]struct{ relay, count []flow.Option }{
		"standbys":    {pinned("b", "c"), pinned("c", "b")},
		"no standbys": {pinned("b"), pinned("c")},
		"one part":    {pinned("b", "c"), pinned("b", "c")},
		"replicas":    {pinned("c"), append(pinned("b", "c"), flow.Parallel(5))},
	} {
		t.Run(name, func(t *testing.T) {
			var out collected[tallied]
			atSite(t, tallyFlow(400, &out, c.relay, c.count), func(s *site) {
				s.start("a", "b", "c")
				job := s.deploy()
				for _, nodes := range [][]string{{"b"}, {"c"}, {"b", "c"}} {
					time.Sleep(430 * time.Millisecond)
					s.stop(nodes...)
					time.Sleep(300 * time.Millisecond)
					s.start(nodes...)
				}
				report := s.finish(job)
				wantExactly(s.t, out.all(), 400)
				if len(report.Losses) > 0 {
					s.t.Errorf("losses = %q", report.Losses)
				}
			})
		})
	}
}

func TestClusterNodesStartInAnyOrder(t *testing.T) {
	var out collected[tallied]
	atSite(t, tallyFlow(100, &out, pinned("b"), pinned("c")), func(s *site) {
		s.start("a")
		job := s.deploy()
		for _, node := range []string{"c", "b"} {
			time.Sleep(15 * time.Second)
			s.start(node)
		}
		s.finish(job)
		wantExactly(s.t, out.all(), 100)
		if !strings.Contains(s.String(), "waiting for a node") {
			s.t.Error("the wait was not logged")
		}
	})
}

func TestClusterFailsOverAtLeastOnce(t *testing.T) {
	for name, c := range map[string]struct {
		count []flow.Option
		upset func(*site)
		ran   string
	}{
		"to a standby":        {pinned("c", "b"), func(s *site) { s.kill("c") }, "b c"},
		"to a restart":        {pinned("c"), func(s *site) { s.kill("c"); time.Sleep(time.Second); s.start("c") }, "c"},
		"to a late restart":   {pinned("c"), func(s *site) { s.kill("c"); time.Sleep(30 * time.Second); s.start("c") }, "c"},
		"when two die":        {pinned("c", "a"), func(s *site) { s.kill("b"); s.kill("c") }, "a c"},
		"to one thought dead": {pinned("c"), func(s *site) { s.partition("c", 20*time.Second) }, "c"},
	} {
		t.Run(name, func(t *testing.T) {
			var out collected[tallied]
			atSite(t, tallyFlow(400, &out, pinned("b", "a"), c.count), func(s *site) {
				s.start("a", "b", "c")
				job := s.deploy()
				time.Sleep(2030 * time.Millisecond)
				c.upset(s)
				report := s.finish(job)
				wantAtLeastOnce(s.t, out.all(), 400)
				if got := nodesOf(report, "count"); got != c.ran || len(out.all()) > 430 {
					s.t.Errorf("counted on %q, want %q; %d came", got, c.ran, len(out.all()))
				}
				if len(report.Losses) != 1 || !strings.Contains(report.Losses[0], `node "c" died: the state that stage "count"`) {
					s.t.Errorf("losses = %q", report.Losses)
				}
			})
		})
	}
}

var upsetSeeds = flag.Uint64("upsets", 2, "how many seeds TestClusterSurvivesRandomUpsets runs")

func TestClusterSurvivesRandomUpsets(t *testing.T) {
	for seed := range *upsetSeeds {
		var out collected[tallied]
		count := append(pinned("c", "d"), flow.Parallel(3))
		atSite(t, tallyFlow(500, &out, pinned("b", "c"), count), func(s *site) {
			random, kills := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
			s.start("a", "b", "c", "d")
			s.Set(func() { s.Loss = 0.02 })
			job := s.deploy()
			for range 8 {
				time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
				nodes := []string{"b", "c", "d"}
				random.Shuffle(3, func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
				if nodes = nodes[:1+random.IntN(2)]; kills && random.IntN(2) == 0 {
					nodes = nodes[:1]
					s.kill(nodes[0])
				} else {
					s.stop(nodes...)
				}
				s.start(nodes...)
			}
			if s.finish(job); kills {
				wantAtLeastOnce(s.t, out.all(), 500)
			} else {
				wantExactly(s.t, out.all(), 500)
			}
		})
	}
}

func TestClusterSourceEndsWithItsNode(t *testing.T) {
	for want, upset := range map[string]func(*site){
		`node "b" died: source "numbers" was lost`:  func(s *site) { s.kill("b") },
		`node "b" left: source "numbers" has ended`: func(s *site) { s.stop("b") },
	} {
		var out collected[int]
		atSite(t, func(string) *flow.Flow {
			f := flow.New("far source", qos.Linear(1))
			flow.Sink(pacedNumbers(f, 1000, flow.On("b"), flow.AllowRestartLoss()), "collect", out.add)
			return f
		}, func(s *site) {
			s.start("a", "b")
			job := s.deploy()
			time.Sleep(time.Second)
			upset(s)
			report, got := s.finish(job), out.all()
			if !slices.Equal(report.Losses, []string{want}) || len(got) < 90 || got[len(got)-1] != len(got)-1 {
				s.t.Errorf("losses = %q, with %d values", report.Losses, len(got))
			}
		})
	}
}

func TestClusterJobEndsWithItsOwner(t *testing.T) {
	for name, upset := range map[string]func(*site){
		"stops":           func(s *site) { s.stop("a") },
		"stops with them": func(s *site) { s.stop("b", "c", "a") },
		"dies":            func(s *site) { s.kill("a"); time.Sleep(14 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			var out collected[tallied]
			atSite(t, tallyFlow(100_000, &out, pinned("b"), pinned("c")), func(s *site) {
				s.start("a", "b", "c")
				job := s.deploy()
				time.Sleep(1030 * time.Millisecond)
				if hosted := s.nodes["b"].Report().Flows; len(hosted) != 1 || nodesOf(hosted[0], "relay") != "b" {
					s.t.Errorf("b reports %+v", hosted)
				}
				upset(s)
				time.Sleep(time.Second)
				if hosted := s.nodes["b"].Report().Flows; len(hosted) != 0 {
					s.t.Errorf("b still has %+v", hosted)
				}
				if name != "dies" {
					wantExactly(s.t, out.all(), int(s.finish(job).Emitted))
				} else if err := job.Wait(s.patience()); !errors.Is(err, context.Canceled) {
					s.t.Errorf("the job ended with %v", err)
				}
			})
		})
	}
}

func TestClusterStoppedAllAtOnceDrainsThoughItsOwnerHearsLast(t *testing.T) {
	var out collected[tallied]
	atSite(t, tallyFlow(100_000, &out, pinned("b", "c"), pinned("c", "b")), func(s *site) {
		s.start("a", "b", "c")
		job := s.deploy()
		time.Sleep(time.Second)
		var all sync.WaitGroup
		for _, name := range []string{"c", "b", "a"} {
			all.Go(func() { s.stop(name) })
			time.Sleep(1500 * time.Microsecond) // b leaves while the stage of c could be on its way there
		}
		all.Wait()
		wantExactly(s.t, out.all(), int(s.finish(job).Emitted))
	})
}

func TestClusterShutdownGivesUpOnAMissingNode(t *testing.T) {
	var out collected[tallied]
	atSite(t, tallyFlow(100, &out, pinned("b"), nil), func(s *site) {
		s.start("a")
		job := s.deploy()
		time.Sleep(2 * time.Second)
		s.stop("a")
		if err, report := job.Wait(s.patience()), job.Report(); err == nil || !strings.Contains(err.Error(), "cannot drain") || report.Dropped != 100 {
			s.t.Errorf("error = %v, with %d dropped", err, report.Dropped)
		}
	})
}

func TestClusterCountsWhatACancelledJobLeftOnADeadNode(t *testing.T) {
	for _, wait := range []time.Duration{time.Second, 20 * time.Second} { // before it is given up, and after
		for _, room := range []int{100, 8} { // with little, the stage above holds output that it cannot pass on
			atSite(t, func(string) *flow.Flow {
				f := newFlow("stuck")
				quick := flow.Map(flow.FromSlice(f, "numbers", upTo(100)), "quick", identity, flow.On("b"))
				flow.Sink(quick, "slow", taking(70*time.Millisecond), flow.On("b"), flow.Queue(room))
				return f
			}, func(s *site) {
				s.start("a", "b")
				job := s.deploy()
				time.Sleep(time.Second)
				s.kill("b")
				time.Sleep(wait)
				job.Cancel()
				_ = job.Wait(s.patience())
				if report := job.Report(); report.Delivered == 0 || report.Delivered+report.Dropped != 100 || report.Stages[2].Waiting != 0 {
					s.t.Errorf("after %v, with room for %d:\n%v", wait, room, report)
				}
			})
		}
	}
}

func TestClusterCountsWhatIsLeftWhenOwnerAndHostRunOutOfTime(t *testing.T) {
	const ms = time.Millisecond
	for _, lag := range []time.Duration{-300 * ms, -2 * ms, -ms, 0, ms, 300 * ms} { // of the host's deadline
		for _, n := range []int{500, 5000} { // all in the stage's queue, and backed up to the source
			atSite(t, func(string) *flow.Flow {
				f := newFlow("stuck")
				slow := flow.Map(flow.FromSlice(f, "numbers", upTo(n)), "slow", func(ctx context.Context, v int) (int, error) {
					return v, taking(70*ms)(ctx, v)
				}, flow.On("b"))
				flow.Sink(slow, "collect", new(collected[int]).add)
				return f
			}, func(s *site) {
				s.start("a", "b")
				job := s.deploy()
				time.Sleep(500 * ms)
				var both sync.WaitGroup
				for name, limit := range map[string]time.Duration{"a": time.Second, "b": time.Second + lag} {
					both.Go(func() {
						ctx, cancel := context.WithTimeout(context.Background(), limit)
						defer cancel()
						_ = s.nodes[name].Shutdown(ctx)
					})
				}
				both.Wait()
				if report := job.Report(); report.Delivered == 0 || report.Dropped < 400 || report.Delivered+report.Dropped != report.Emitted {
					s.t.Errorf("with a lag of %v, %d were emitted:\n%v", lag, report.Emitted, report)
				}
			})
		}
	}
}
