package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func wantErrorWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}

// thereAndBack sends values through a stage on node b.
func thereAndBack[T any](values []T, out *collected[T], opts ...flow.Option) func(string) *flow.Flow {
	return func(string) *flow.Flow {
		f := flow.New("trip", qos.Linear(1))
		far := flow.Map(flow.FromSlice(f, "values", values), "far", identity, append([]flow.Option{flow.On("b")}, opts...)...)
		flow.Sink(far, "collect", out.add)
		return f
	}
}

func TestClusterRefusesADifferentGraph(t *testing.T) {
	atSite(t, func(node string) *flow.Flow {
		if node == "b" {
			return thereAndBack([]string{"1"}, &collected[string]{})(node)
		}
		return thereAndBack([]int{1}, &collected[int]{})(node)
	}, func(s *site) {
		s.start("a", "b")
		_, err := s.nodes["a"].Deploy(s.patience(), s.flows("a")[0])
		wantErrorWith(s.t, err, `flow "trip"`, `node "b" refused`, "fingerprint")

		s.must(s.nodes["b"].Register(s.flows("a")...))
		time.Sleep(time.Second)
		if report := s.finish(s.deploy()); report.Delivered != 1 {
			s.t.Errorf("delivered %d", report.Delivered)
		}
	})
}

func TestClusterNamesEachNodeOfAnotherVersion(t *testing.T) {
	atSite(t, thereAndBack([]int{1}, &collected[int]{}), func(s *site) {
		s.Newer = map[string]bool{"b": true, "c": true}
		s.start("a", "b", "c")
		time.Sleep(5 * time.Second)
		for node := range s.Newer {
			refusal := regexp.MustCompile(`at=a peer=` + node + ` .*speaks version 6 .* this node version 5`)
			if n := len(refusal.FindAllString(s.String(), -1)); n != 1 {
				s.t.Errorf("%s was named %d times", node, n)
			}
		}
		if members := s.nodes["a"].Members(); len(members) != 1 {
			s.t.Errorf("members = %+v", members)
		}
	})
}

func TestClusterChecksFlowsAtDeploy(t *testing.T) {
	type secretive struct{ Inner struct{ count int } }
	atSite(t, thereAndBack([]int{1}, &collected[int]{}, flow.Server("db")), func(s *site) {
		s.start("a", "b")
		deploy := func(f *flow.Flow) error { _, err := s.nodes["a"].Deploy(s.patience(), f); return err }
		wantErrorWith(s.t, deploy(s.flows("a")[0]), `node "b" refused`, `server "db"`)
		wantErrorWith(s.t, deploy(thereAndBack([]secretive{{}}, &collected[secretive]{})("a")), `stage "far"`, "Inner.count is unexported")
		wantErrorWith(s.t, deploy(thereAndBack([]int{1}, &collected[int]{}, flow.On())("a")), "names of one or more nodes")

		f := flow.New("stateful", qos.Linear(1))
		keyed := flow.KeyBy(flow.FromSlice(f, "in", []int{1}), func(v int) int { return v })
		kept := flow.Process(keyed, "keep", func(context.Context, int, *secretive, int, func(int)) error { return nil }, flow.On("b"))
		flow.Sink(kept, "out", new(collected[int]).add)
		wantErrorWith(s.t, deploy(f), `stage "keep"`, "state", "Inner.count")

		_, err := runtime.Run(s.patience(), []*flow.Flow{f})
		wantErrorWith(s.t, err, "in no cluster")
	})
}

func TestClusterRefusesKeysThatCompareByAddress(t *testing.T) {
	type key struct{ Route *string }
	type keyed = flow.Keyed[key, int]
	on := flow.On("b")
	sum := func(a, v int) int { return a + v }
	window := func(w flow.Windows) func(keyed) {
		return func(in keyed) {
			flow.Sink(flow.Window(in, "keep", w, sum, on), "out", new(collected[flow.Pane[key, int]]).add)
		}
	}
	sink := func(s flow.Stream[int]) { flow.Sink(s, "out", new(collected[int]).add) }
	process := func(in keyed, opts ...flow.Option) {
		sink(flow.Process(in, "keep", func(context.Context, key, *int, int, func(int)) error { return nil }, opts...))
	}
	atSite(t, thereAndBack([]int{1}, &collected[int]{}), func(s *site) {
		s.start("a")
		deploy := func(add func(keyed)) error {
			f := newFlow("keys")
			add(flow.KeyBy(flow.FromSlice(f, "in", []int{1}, on), func(int) key { return key{} }))
			_, err := s.nodes["a"].Deploy(s.patience(), f)
			return err
		}
		for _, add := range []func(keyed){
			func(in keyed) { process(in, on) },
			func(in keyed) {
				sink(flow.ProcessTimed(in, "keep", func(context.Context, *flow.Slot[key, int], int, func(int)) error { return nil },
					func(context.Context, *flow.Slot[key, int], func(int)) error { return nil }, on))
			},
			window(flow.Tumbling(time.Second)),
			window(flow.Session(time.Second)),
			func(in keyed) { sink(flow.Join(in, in, "keep", time.Second, sum, on)) },
			func(in keyed) { sink(flow.LeftJoin(in, in, "keep", 0, 0, func(v int, _ []int) int { return v }, on)) },
		} {
			wantErrorWith(s.t, deploy(add), `stage "keep"`, "key.Route may compare by address")
		}
		s.must(deploy(func(in keyed) { process(in) })) // on the owner, its keys never travel
	})
}

func TestClusterConfigIsChecked(t *testing.T) {
	for want, config := range map[string]runtime.ClusterConfig{
		"letters, digits":      {Node: "a/b"},
		"FailAfter":            {FailAfter: time.Millisecond},
		"not host:port":        {Join: []string{"127.0.0.1"}},
		"port from 0 to 65535": {Listen: "127.0.0.1:99999"},
		"mark the cluster":     {Listen: "0.0.0.0:0"},
		"address to advertise": {Listen: ":0", Insecure: true},
		"choose one":           {Insecure: true, CertDir: "tls"},
		"`actord certs`":       {CertDir: t.TempDir()},
	} {
		if config.Node == "" {
			config.Node = "a"
		}
		_, err := runtime.Start(t.Context(), runtime.WithCluster(config))
		wantErrorWith(t, err, want)
	}
}

func TestClusterCarriesLargeRecordsUpToALimit(t *testing.T) {
	var out collected[[]byte]
	values := [][]byte{{1}, bytes.Repeat([]byte("0123456789abcdef"), 1<<20), {2}}
	atSite(t, thereAndBack(values, &out), func(s *site) {
		s.start("a", "b")
		if s.finish(s.deploy()); !slices.EqualFunc(out.all(), values, bytes.Equal) {
			s.t.Error("the records came back changed")
		}
		job, err := s.nodes["a"].Deploy(s.patience(), thereAndBack([][]byte{make([]byte, 64<<20)}, &out)("a"))
		s.must(err)
		wantErrorWith(s.t, job.Wait(s.patience()), "values -> far", "64 MiB")
	})
}

func TestClusterFailureNamesItsNodeAndStage(t *testing.T) {
	atSite(t, func(string) *flow.Flow {
		f := flow.New("doomed", qos.Linear(1))
		flow.Sink(pacedNumbers(f, 100_000), "picky", func(_ context.Context, v int) error {
			if v == 25 {
				return errors.New("not that one")
			}
			return nil
		}, flow.On("b"))
		return f
	}, func(s *site) {
		s.start("a", "b")
		job := s.deploy()
		wantErrorWith(s.t, job.Wait(s.patience()), `node "b"`, `stage "picky"`, "not that one")
		if report := job.Report(); report.Delivered != 25 || report.Failed != 1 || report.Emitted != 26+report.Dropped {
			s.t.Errorf("report = %+v", report)
		}
	})
}

func TestClusterDrainsAfterASourceFails(t *testing.T) {
	var out collected[int]
	broken := errors.New("broken")
	atSite(t, func(string) *flow.Flow {
		f := flow.New("two sources", qos.Linear(1))
		bad := flow.Source(f, "bad", func(ctx context.Context, e *flow.Emitter[int]) error {
			return errors.Join(e.Emit(ctx, -1), broken)
		})
		flow.Sink(flow.Map(flow.Merge(bad, pacedNumbers(f, 100_000, flow.On("b"))), "far", identity, flow.On("b")), "collect", out.add)
		return f
	}, func(s *site) {
		s.start("a", "b")
		if err := s.deploy().Wait(s.patience()); !errors.Is(err, broken) || !slices.Contains(out.all(), -1) {
			s.t.Errorf("error = %v, with %v", err, out.all())
		}
	})
}

// An acked is a number, with what its done function was told and when.
type acked struct {
	n   int
	err error
	at  time.Time
}

func ackedNumbers(f *flow.Flow, n int, acks *collected[acked], opts ...flow.Option) flow.Stream[int] {
	return flow.Source(f, "numbers", func(ctx context.Context, e *flow.Emitter[int]) error {
		for i := range n {
			time.Sleep(10 * time.Millisecond)
			if err := e.EmitAck(ctx, i, time.Time{}, func(err error) { _ = acks.add(ctx, acked{i, err, time.Now()}) }); err != nil {
				return err
			}
		}
		return e.Close(ctx)
	}, opts...)
}

func TestClusterAcknowledgesWhenTheLastNodeHasFinished(t *testing.T) {
	var acks collected[acked]
	var sunk [300]atomic.Int64
	atSite(t, func(string) *flow.Flow {
		f := flow.New("acks", qos.Linear(1))
		odd := flow.Filter(ackedNumbers(f, len(sunk), &acks), "odd", func(v int) bool { return v%2 == 1 }, flow.On("b", "d"))
		flow.Sink(odd, "store", func(_ context.Context, v int) error {
			time.Sleep(30 * time.Millisecond)
			if sunk[v].Store(time.Now().UnixNano()); v == 5 {
				return errors.New("five")
			}
			return nil
		}, flow.On("c", "d"), flow.OnError(flow.Skip))
		return f
	}, func(s *site) {
		s.start("a", "b", "c", "d")
		job := s.deploy()
		for _, node := range []string{"b", "c"} {
			time.Sleep(time.Second)
			s.stop(node)
		}
		s.finish(job)
		for _, ack := range acks.all() {
			if at := sunk[ack.n].Load(); (at != 0) != (ack.n%2 == 1) || ack.at.UnixNano() < at {
				s.t.Errorf("%d was acknowledged before it was stored", ack.n)
			}
			if want := map[bool]string{true: "five", false: "<nil>"}[ack.n == 5]; fmt.Sprint(ack.err) != want {
				s.t.Errorf("%d ended with %v, want %s", ack.n, ack.err, want)
			}
		}
		if len(acks.all()) != len(sunk) {
			s.t.Errorf("%d were acknowledged", len(acks.all()))
		}
	})
}

func TestClusterAgesIgnoreClocks(t *testing.T) {
	var out collected[int]
	atSite(t, func(string) *flow.Flow {
		f := flow.New("ages", qos.Linear(1))
		old := flow.Source(f, "old", func(ctx context.Context, e *flow.Emitter[int]) error {
			time.Sleep(time.Second)
			return e.EmitAt(ctx, 1, time.Now().Add(-time.Second))
		})
		flow.Sink(flow.Map(old, "far", identity, flow.On("b")), "collect", out.add, flow.On("c"))
		return f
	}, func(s *site) {
		s.Latency = 20 * time.Millisecond
		s.start("b")
		time.Sleep(time.Hour) // a node's clock counts from its start
		s.start("a", "c")
		time.Sleep(time.Second)
		if got := s.finish(s.deploy()).Max; (got - 1040*time.Millisecond).Abs() > time.Millisecond {
			s.t.Errorf("delay = %v, want 1 s and two hops of 20 ms", got)
		}
	})
}

func TestClusterBulkEdgeIsBoundedAndHoldsNothingUp(t *testing.T) {
	atSite(t, nil, func(s *site) {
		s.flows = func(string) []*flow.Flow {
			urgent, bulk := flow.New("urgent", qos.Deadline(10*time.Millisecond, 1)), flow.New("bulk", qos.Linear(0.001))
			flow.Sink(pacedNumbers(urgent, 100), "page", new(collected[int]).add, flow.On("b"))
			flow.Sink(flow.FromSeq(bulk, "endless", endless), "archive", func(context.Context, int) error {
				time.Sleep(10 * time.Millisecond)
				return nil
			}, flow.On("b"))
			return []*flow.Flow{urgent, bulk}
		}
		s.start("a", "b")
		bulk, err := s.nodes["a"].Deploy(s.patience(), s.flows("a")[1])
		s.must(err)
		time.Sleep(time.Second)
		if report := s.finish(s.deploy()); report.Delivered != 100 || report.Max > 2*time.Millisecond {
			s.t.Errorf("%d urgent messages took up to %v", report.Delivered, report.Max)
		}
		bulk.Cancel()
		_ = bulk.Wait(s.patience())
		if report := bulk.Report(); report.Emitted > 7000 || report.Emitted != report.Delivered+report.Dropped {
			s.t.Errorf("bulk emitted %d, delivered %d and dropped %d", report.Emitted, report.Delivered, report.Dropped)
		}
	})
}

func TestClusterRestsWhileIdleAndWakesAtOnce(t *testing.T) {
	var in chan int
	atSite(t, func(string) *flow.Flow {
		f := newFlow("idle")
		flow.Sink(flow.FromChan(f, "in", in), "out", discard, flow.On("b"))
		return f
	}, func(s *site) {
		in = make(chan int) // in virtual time
		s.start("a", "b")
		job := s.deploy()
		for sent := range int64(4) {
			time.Sleep(10 * time.Second)
			s.Set(func() { s.Ticks = 0 })
			time.Sleep(10 * time.Second)
			s.Set(func() {
				if s.Ticks > 12 {
					s.t.Errorf("two idle nodes ticked %d times in 10 s", s.Ticks)
				}
			})
			in <- 1
			if time.Sleep(510 * time.Millisecond); job.Report().Delivered != sent+1 {
				s.t.Errorf("the owner has not heard of message %d", sent)
			}
		}
		time.Sleep(10 * time.Second)
		s.kill("b")
		if time.Sleep(13 * time.Second); len(s.nodes["a"].Members()) != 1 {
			s.t.Error("a resting node has not noticed a death")
		}
	})
}

func TestClusterSpreadsOperatorsAndReplicas(t *testing.T) {
	var out collected[tallied]
	build := tallyFlow(200, &out, nil, []flow.Option{flow.Parallel(7)}, flow.Spread())
	atSite(t, build, func(s *site) {
		s.start("a", "b", "c")
		s.must(s.nodes["a"].AwaitMembers(s.patience(), 3, "tally"))
		job := s.deploy()
		time.Sleep(time.Second)
		s.stop("b")
		report := s.finish(job)
		wantExactly(s.t, out.all(), 200)
		if nodesOf(report, "count") != "a b c" || nodesOf(report, "numbers") != "a" || nodesOf(report, "collect") != "a" {
			s.t.Errorf("report = %+v", report)
		}
	})
}

func TestClusterMovesSpreadStagesOffABusyNode(t *testing.T) {
	var out collected[int]
	atSite(t, func(string) *flow.Flow {
		f := flow.New("heavy", qos.Linear(1), flow.Spread())
		heavy := flow.Map(flow.FromSeq(f, "endless", endless), "heavy", func(_ context.Context, v int) (int, error) {
			time.Sleep(1900 * time.Microsecond) // too short to be taken for blocking
			return v, nil
		}, flow.Parallel(2), flow.Unordered(), flow.Queue(8))
		flow.Sink(heavy, "collect", out.add)
		return f
	}, func(s *site) {
		s.options = []runtime.Option{runtime.WithWorkers(1)}
		s.start("a")
		job := s.deploy()
		s.start("b")
		time.Sleep(10100 * time.Millisecond)
		s.must(job.Drain(s.patience()))
		report := s.finish(job)
		if got := slices.Compact(slices.Sorted(slices.Values(out.all()))); nodesOf(report, "heavy") != "a b" || int64(len(got)) != report.Emitted || report.Delivered != report.Emitted {
			s.t.Errorf("%d numbers came, by way of %q", len(got), nodesOf(report, "heavy"))
		}
	})
}

func TestShutdownDoesNotWaitForADeploymentOnASilentNode(t *testing.T) {
	var out collected[tallied]
	atSite(t, tallyFlow(10, &out, pinned("b"), nil), func(s *site) {
		s.start("a", "b")
		s.Set(func() { s.CutOff["b"] = true })
		deployed := make(chan error)
		go func() {
			_, err := s.nodes["a"].Deploy(s.patience(), s.flows("a")[0])
			deployed <- err
		}()
		time.Sleep(time.Second)
		began := time.Now()
		_ = s.nodes["a"].Shutdown(expiredContext())
		if err := <-deployed; time.Since(began) > 3*time.Second || err == nil || !strings.Contains(err.Error(), "has been shut down") {
			s.t.Errorf("Shutdown took %v, and Deploy returned %v", time.Since(began), err)
		}
	})
}
