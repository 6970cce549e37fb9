package durable_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// settle feeds for long enough that the job has been dealt to the nodes that there are.
func (c *tally) settle(s *site, nodes string) {
	s.Helper()
	c.feed(3 * time.Second)
	s.until("all to be committed", c.isCaughtUp)
	report := s.members[s.owner()].job.Report()
	if report.Checkpoint.Restoring {
		s.Fatal("the job flows, and is said to be restoring")
	}
	for _, stage := range []string{"in", "totals"} {
		if got := nodesOf(report, stage); got != nodes {
			s.Fatalf("stage %s is on %s, and should be on %s", stage, got, nodes)
		}
	}
}

func TestAJobFlowsAgainSoonAfterAnyNodeDies(t *testing.T) {
	for victim, left := range map[string]string{"a": "[b c]", "b": "[a c]", "c": "[a b]"} {
		for moment := time.Duration(0); moment < time.Second; moment += race.Choose(330*time.Millisecond, time.Second) {
			atSite(t, 1, func(s *site) {
				c := s.count()
				s.start("a", "b", "c")
				c.settle(s, "[a b c]")
				c.feed(moment)
				died := time.Now()
				s.kill(victim)
				c.feed(100 * time.Millisecond)
				if s.until("it to flow again", c.isCaughtUp); time.Since(died) > failAfter*5/4+time.Second {
					s.Errorf("after %s died, it took %v", victim, time.Since(died))
				}
				c.settle(s, left)
				c.mustBeExact(s)
			})
		}
	}
}

func TestAJobIsDealtAgainAsNodesComeAndGo(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b", "c")
		c.settle(s, "[a b c]")
		before := s.members["a"].job.Report().Checkpoint.Restarts
		s.start("d", "e")
		c.settle(s, "[a b c d e]")
		if report := s.members["a"].job.Report(); report.Checkpoint.Restarts != before+1 || report.Dropped > 0 {
			s.Errorf("two nodes that come together should cost one restart, and drop nothing: %v", report.Checkpoint)
		}
		for _, name := range []string{"c", "a", "e"} {
			c.feed(50 * time.Millisecond)
			must(s, s.stop(name))
			if c.feed(50 * time.Millisecond); s.until("it to flow again", c.isCaughtUp) > time.Second {
				s.Errorf("it waited for %s, which had said goodbye", name)
			}
		}
		c.settle(s, "[b d]")
		c.mustBeExact(s)
		if files := s.bucket.Names(); len(files) > 20 {
			s.Errorf("old files are left: %v", files)
		}
	})
}

func TestWithoutElectionsSharedCheckpointsRecoverAnotherNodesState(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.elections = false
		s.start("b", "c", "a")
		c.feed(3 * time.Second)
		s.kill("b")
		c.feed(5 * time.Second)
		if got := nodesOf(s.members["a"].job.Report(), "totals"); got != "[a c]" {
			s.Errorf("it is on %s", got)
		}
		c.mustBeExact(s)
	})
}

func TestAPinnedStageWaitsForItsNodeAndSaysSo(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count(flow.On("b"))
		s.start("a", "b")
		c.feed(2 * time.Second)
		s.kill("b")
		c.feed(2 * failAfter)
		if got := s.members["a"].job.Report().Stalled; got != "totals is waiting for node b" {
			s.Errorf("it says %q", got)
		}
		s.start("b")
		c.mustBeExact(s)
	})
}

func TestWhileAServerIsAwayAJobSaysWhyItWaits(t *testing.T) {
	lines := map[string]func(*member) *fake.Line{
		"etcd in memory":       func(m *member) *fake.Line { return &m.toEtcd },
		"the bucket in memory": func(m *member) *fake.Line { return &m.toBucket },
	}
	for server, line := range lines {
		for _, how := range []fake.Fault{fake.LosesReplies, fake.Refuses, fake.Delays}[:race.Choose(3, 1)] {
			atSite(t, 1, func(s *site) {
				c := s.count()
				s.bucket.IgnoresConditions = true // so that each checkpoint needs etcd
				s.start("a", "b", "c")
				c.settle(s, "[a b c]")
				for _, m := range s.members {
					line(m).Fail(how, 30*time.Second)
				}
				c.feed(25 * time.Second)
				if got := s.members["a"].job.Report().Stalled; !strings.Contains(got, "waiting for") || !strings.Contains(got, server) || c.isCaughtUp() {
					s.Errorf("without %s, by fault %d, it says %q", server, how, got)
				}
				c.feed(10 * time.Second)
				c.settle(s, "[a b c]")
				for _, m := range s.members {
					if got := m.job.Report().Stalled; got != "" {
						s.Errorf("%s still says %q", m.name, got)
					}
				}
				c.mustBeExact(s)
			})
		}
	}
}

func TestAJobOutlastsAnEtcdThatLosesItsData(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b", "c")
		c.settle(s, "[a b c]")
		s.etcd.Wipe()
		c.feed(10 * time.Second)
		c.settle(s, "[a b c]")
		c.mustBeExact(s)
	})
}

func TestANodeWithAnotherStoreDoesNotStartAfresh(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a")
		c.settle(s, "[a]")
		must(s, s.stop("a"))
		s.bucket = new(fake.Bucket)
		m := s.join("a")
		_, err := m.Deploy(within(s.T, time.Minute), s.build(m))
		mustSay(s.T, err, "etcd says that it is at checkpoint", "Give every node the store")
	})
}

func TestANodeRestoresOnlyTheFilesOfItsOwnKeys(t *testing.T) {
	atSite(t, 1, func(s *site) {
		log := fake.NewLog[event]()
		var out fake.Destination[string]
		s.build = func(m *member) *flow.Flow {
			f := spreadFlow()
			m.commitTo(totals(flow.FromLog(f, "in", log.Open), "totals", flow.Parallel(4)), "out", &out)
			return f
		}
		names := []string{"a", "b", "c", "d"}
		s.start(names...)
		time.Sleep(2 * time.Second)
		log.Append("p", events(0, 20_000, 20_000)...)
		s.until("all to be committed", func() bool { return len(out.Values()) == 20_000 })
		time.Sleep(3 * time.Second)
		stored := s.members["a"].job.Report().Checkpoint.Stored
		s.kill("d")
		s.start("d")
		time.Sleep(5 * time.Second)
		if read := s.bucket.BytesRead(&s.members["d"].toBucket); read < int(stored)/5 || read > int(stored)/3 {
			s.Errorf("it read %d of %d bytes", read, stored)
		}
	})
}

func TestANodeWithNoPartitionHoldsNoWindowOpen(t *testing.T) {
	atSite(t, 1, func(s *site) {
		log := fake.NewLog[event]()
		var out fake.Destination[string]
		s.build = func(m *member) *flow.Flow {
			f := spreadFlow()
			timed := flow.EventTime(flow.FromLog(f, "in", log.Open, flow.Divisible()), event.time, 0)
			m.commitTo(panes(timed, "sums", flow.Tumbling(10*time.Second), flow.Parallel(3)), "out", &out)
			return f
		}
		s.start("a", "b", "c")
		time.Sleep(3 * time.Second)
		log.Append("only", events(0, 25, 1)...)
		time.Sleep(5 * time.Second)
		mustHave(s, out.Values(), "0@0=10", "0@10=10")
	})
}

func TestAFlowThatIsNotDurableRunsOnOneNodeAtATime(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var running atomic.Int32
		started := make(chan string, 10)
		s.build = func(m *member) *flow.Flow {
			f := flow.New("job", qos.Linear(1))
			discard(flow.Source(f, "in", func(ctx context.Context, _ *flow.Emitter[int]) error {
				defer running.Add(-1)
				started <- fmt.Sprint(m.name, running.Add(1))
				<-ctx.Done()
				return nil
			}))
			return f
		}
		s.start("a", "b", "c")
		time.Sleep(time.Second)
		s.kill("a")
		time.Sleep(2 * failAfter)
		must(s, s.stop("b"))
		time.Sleep(100 * time.Millisecond)
		var got []string
		for len(started) > 0 {
			got = append(got, <-started)
		}
		if !slices.Equal(got, []string{"a1", "b1", "c1"}) {
			s.Errorf("it started as %v", got)
		}
	})
}

func TestANodeWithAnotherGraphStandsByUntilItIsElected(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b", "c")
		c.settle(s, "[a b c]")
		s.build = func(m *member) *flow.Flow {
			f := spreadFlow(flow.CheckpointEvery(200 * time.Millisecond))
			all := flow.Filter(flow.FromLog(f, "in", c.log.Open, flow.Divisible()), "new", func(event) bool { return true })
			m.commitTo(totals(all, "totals", flow.Parallel(5)), "out", &c.out)
			return f
		}
		for i, name := range []string{"c", "b", "a"} {
			must(s, s.stop(name))
			s.start(name)
			c.settle(s, []string{"[a b]", "[a]", "[a b c]"}[i])
		}
		c.mustBeExact(s)
	})
}
