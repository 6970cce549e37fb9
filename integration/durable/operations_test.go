package durable_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// These are what happens to a cluster in the course of being run: upgrades, sick nodes, and its servers' faults.

func hasTrouble(job *runtime.Job, parts ...string) bool {
	return slices.ContainsFunc(job.Report().Troubles, func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func TestNodesWhoseWindowsDifferNeverShareAStage(t *testing.T) {
	atSite(t, 1, func(s *site) {
		const keys = 20
		log, out := fake.NewLog[event](), new(fake.Destination[string])
		version := func(size time.Duration, forget ...string) {
			s.build = func(m *member) *flow.Flow {
				f := spreadFlow(flow.CheckpointEvery(200*time.Millisecond), flow.Forget(forget...))
				timed := flow.EventTime(flow.FromLog(f, "in", log.Open), event.time, 0)
				m.commitTo(panes(timed, "sums", flow.Tumbling(size), flow.Parallel(2)), "out", out)
				return f
			}
		}
		version(time.Minute)
		s.start("a")
		version(5 * time.Minute)
		s.start("b")
		version(5*time.Minute, "sums")
		s.start("c")
		time.Sleep(3 * time.Second)
		log.Append("p", events(0, 150, keys)...)
		time.Sleep(3 * time.Second)
		if got := nodesOf(s.members["a"].job.Report(), "sums"); got != "[a]" {
			s.Errorf("the window is on %s", got)
		}
		for _, name := range []string{"c", "b", "a"} {
			s.kill(name)
		}
		version(time.Minute)
		s.start("d")
		log.Append("p", events(150, 180, keys)...).End()
		s.finish()
		var want []string
		for i := range 3 * keys {
			want = append(want, fmt.Sprint(i%keys, "@", i/keys*60, "=3"))
		}
		mustHave(s, out.Values(), want...)
	})
}

// summing gives the site a flow that folds the log into a state of one type, and commits each.
func summing[S any](s *site, log *fake.Log[event], out *fake.Destination[string], add func(*S, event)) {
	s.build = func(m *member) *flow.Flow {
		f := spreadFlow(flow.CheckpointEvery(200 * time.Millisecond))
		m.commitTo(flow.Process(flow.KeyBy(flow.FromLog(f, "in", log.Open), event.key), "totals",
			func(_ context.Context, _ int, total *S, e event, emit func(string)) error {
				add(total, e)
				emit(fmt.Sprint(*total))
				return nil
			}, flow.Parallel(4)), "out", out)
		return f
	}
}

func TestAnUpgradeChangesTheVersionOnceWhateverTheOrderOfRestarts(t *testing.T) {
	type before struct{ Orders int }
	type after struct{ Orders, Cents int64 }
	atSite(t, 1, func(s *site) {
		log, out := fake.NewLog[event](), new(fake.Destination[string])
		step := func(name, version string) {
			if s.members[name] != nil {
				must(s, s.stop(name))
			}
			if version == "old" {
				summing(s, log, out, func(total *before, _ event) { total.Orders++ })
			} else {
				summing(s, log, out, func(total *after, e event) { *total = after{total.Orders + 1, total.Cents + e.Amount} })
			}
			s.start(name)
			n := len(out.Values())
			log.Append("p", event{Amount: 10})
			s.until("the order", func() bool { return len(out.Values()) > n })
		}
		step("a", "old")
		step("b", "new")
		step("c", "old")
		step("a", "new")
		step("b", "new")
		step("c", "new")
		step("d", "old")
		for _, name := range []string{"a", "b", "c"} {
			step(name, "new")
		}
		if got := fmt.Sprint(out.Values()); got != "[{1} {2} {3} {4} {5} {6 10} {7 20} {8 30} {9 40} {10 50}]" {
			s.Errorf("it committed %s", got)
		}
	})
}

func TestANodeThatDiesWheneverItHasWorkIsLeftOut(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b")
		c.settle(s, "[a b]")
		owner, well := s.members["a"].job, s.build
		given := make(chan struct{}, 1)
		s.build = func(m *member) *flow.Flow {
			f := spreadFlow(flow.CheckpointEvery(200 * time.Millisecond))
			m.commitTo(flow.Process(flow.KeyBy(flow.FromLog(f, "in", c.log.Open, flow.Divisible()), event.key), "totals",
				func(ctx context.Context, _ int, _ *int64, _ event, _ func(string)) error {
					select {
					case given <- struct{}{}:
					default:
					}
					<-ctx.Done()
					return ctx.Err()
				}, flow.Parallel(6)), "out", &c.out)
			return f
		}
		s.start("sick")
		lives, flowing, saidStalled, saidLeftOut := 1, 0, false, false
		const looks = 160
		for range looks {
			committed := len(c.out.Values())
			c.feed(250 * time.Millisecond)
			if len(c.out.Values()) > committed {
				flowing++
			}
			saidLeftOut = saidLeftOut || hasTrouble(owner, "node sick", "keeps dying") && strings.Contains(s.members["sick"].job.Report().Stalled, "left this node out")
			if len(given) > 0 {
				s.kill("sick")
				<-given
				s.start("sick")
				lives++
				for range 20 { // less than the time to a checkpoint
					c.feed(10 * time.Millisecond)
					saidStalled = saidStalled || strings.Contains(owner.Report().Stalled, `cut short, the last because node "sick" died`)
				}
			}
		}
		if flowing < looks*2/3 || lives < 3 || lives > 8 || !saidStalled || !saidLeftOut {
			s.Errorf("it flowed at %d of %d looks, over %d lives; said to be stalled: %v, and left out: %v", flowing, looks, lives, saidStalled, saidLeftOut)
		}
		s.kill("sick")
		s.build = well
		s.start("sick")
		time.Sleep(80 * time.Second)
		s.until("it is given work", func() bool { return !hasTrouble(owner, "node sick") && s.members["sick"].job.Report().Stalled == "" })
		c.settle(s, "[a b sick]")
		c.mustBeExact(s)
	})
}

func TestCheckpointsMakeNoRevisionsAndGoOnWithoutEtcd(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b")
		c.settle(s, "[a b]")
		owner, revision := s.members["a"].job, s.etcd.Revision()
		first := owner.Report().Checkpoint.Number
		c.feed(5 * time.Second)
		if taken := owner.Report().Checkpoint.Number - first; taken < 20 || s.etcd.Revision() != revision {
			s.Errorf("%d checkpoints made %d revisions", taken, s.etcd.Revision()-revision)
		}
		for _, m := range s.members {
			m.toEtcd.Fail(fake.Refuses, 20*time.Second)
		}
		c.feed(5 * time.Second)
		c.settle(s, "[a b]")
		if !hasTrouble(owner, "etcd in memory", fake.ErrLine.Error()) || owner.Report().Stalled != "" {
			s.Errorf("its report is %+v", owner.Report())
		}
		s.kill("a")
		c.feed(2 * failAfter)
		if got := s.members["b"].job.Report().Stalled; !strings.Contains(got, "waiting for etcd") {
			s.Errorf("with no owner, b says %q", got)
		}
		c.mustBeExact(s)
	})
}

func TestAStandbyTakesOverAfterEtcdIsRestored(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b")
		restore := s.etcd.Snapshot()
		s.start("c")
		c.settle(s, "[a b c]")
		restore()
		c.settle(s, "[a b c]")
		must(s, s.stop("a"))
		c.settle(s, "[b c]")
		c.mustBeExact(s)
	})
}

func TestAJobsReportHasTheTroublesOfAllItsNodes(t *testing.T) {
	atSite(t, 1, func(s *site) {
		c := s.count()
		s.start("a", "b", "c")
		c.settle(s, "[a b c]")
		s.members["c"].toBucket.Fail(fake.Refuses, 5*time.Second)
		c.feed(2 * time.Second)
		for _, name := range []string{"a", "c"} {
			if job := s.members[name].job; !hasTrouble(job, "on node c", "the store of checkpoints", fake.ErrLine.Error()) {
				s.Errorf("the troubles at %s are %q", name, job.Report().Troubles)
			}
		}
		time.Sleep(5 * time.Second)
		if got := s.members["a"].job.Report().Troubles; len(got) > 0 || !strings.Contains(s.log.String(), fake.ErrLine.Error()) {
			s.Errorf("the log lacks the cause, or the troubles are still %q", got)
		}
		c.mustBeExact(s)
	})
}

func TestARestoreRefusesACheckpointThatVerifyDoes(t *testing.T) {
	for _, nodes := range [][]string{{"a"}, {"b", "c", "a"}} {
		atSite(t, 1, func(s *site) {
			c := s.count()
			s.elections = false
			s.start("b", "c", "a")
			c.feed(3 * time.Second)
			for _, name := range s.names() {
				s.kill(name)
			}
			place := checkpoint.Place{Bucket: s.bucket.Over(new(fake.Line))}
			store, err := checkpoint.Open(s.Context(), checkpoint.Config{Place: place, Flow: "job"})
			must(s, err)
			m := *store.Manifest
			m.Number++
			m.Stages[slices.IndexFunc(m.Stages, func(st checkpoint.Stage) bool { return st.Name == "totals" })].Tables[0].Records++
			must(s, store.Publish(&m))
			reader, err := checkpoint.Inspect(s.Context(), place, checkpoint.Dir("", "job"))
			must(s, err)
			defer reader.Close()
			const damage = `stage "totals" should have 51 states, and has 50`
			mustSay(s.T, reader.Print(io.Discard, ""), damage)

			s.start(nodes[:len(nodes)-1]...)
			owner := s.join("a")
			must(s, owner.AwaitMembers(within(s.T, time.Minute), len(nodes), "job"))
			_, err = owner.Deploy(within(s.T, time.Minute), s.build(owner))
			mustSay(s.T, err, damage, "nothing has been changed")
			if !errors.Is(err, checkpoint.ErrDamaged) {
				s.Errorf("the owner did not find that itself: %v", err)
			}
		})
	}
}
