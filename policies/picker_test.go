package policies

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

func TestByName(t *testing.T) {
	want := []string{"fifo", "edf", "lls", "dqc", "dqc-nr", "sharing", "smbs", "lookahead"}
	if !slices.Equal(Names(), want) {
		t.Fatalf("Names() = %v", Names())
	}
	for _, name := range want {
		p, err := ByName(name)
		if err != nil || p.Name() != name || (p == SMBS()) != (name == "smbs") {
			t.Errorf("ByName(%q) = %v, %v", name, p, err)
		}
	}
	if _, err := ByName("lifo"); err == nil || !strings.Contains(err.Error(), "lookahead") {
		t.Errorf("an unknown name should list the known ones, got %v", err)
	}
}

// Whatever the order of calls, a pick is an added queue and a message in it, and
// no later stage of its flow was added.
func TestPickerContract(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := rapid.SampledFrom(builtIn()).Draw(t, "policy")
		picker := policy.NewPicker(rapid.SampledFrom([]Server{exact, live}).Draw(t, "server"))
		guarded := rapid.Bool().Draw(t, "guarded")
		if guarded {
			picker = Guard(picker, 0.3)
		}
		var queues []*Queue
		for i := range rapid.IntRange(1, 12).Draw(t, "queues") {
			q := newQueue(policy, fmt.Sprint(i), drawCost(t), drawDuration(t, "service", 0, 5), drawBacklog(t, 20))
			q.Unordered = rapid.Bool().Draw(t, "unordered")
			if i > 0 && rapid.Bool().Draw(t, "chained") {
				q.Flow, queues[i-1].Later = queues[i-1].Flow, []*Queue{q}
			}
			queues = append(queues, q)
		}
		added := map[*Queue]bool{}
		var now time.Duration
		pick := func() {
			q, position := picker.Pick(now)
			if !added[q] || position < 0 || position >= q.Messages.Len() || position > 0 && !q.Unordered {
				t.Fatalf("picked position %d of queue %s (added: %v)", position, q.Stage, added[q])
			}
			for later := q.Later; later != nil && !guarded; later = later[0].Later {
				if added[later[0]] {
					t.Fatalf("picked %s before its later stage %s", q.Stage, later[0].Stage)
				}
			}
			delete(added, q)
		}
		for range 100 {
			now += time.Duration(rapid.IntRange(0, 700).Draw(t, "µs")) * time.Microsecond
			q := queues[rapid.IntRange(0, len(queues)-1).Draw(t, "queue")]
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 0 && added[q]:
				picker.Remove(q)
				delete(added, q)
			case action == 1 && len(added) > 0:
				pick()
			case action == 2:
				q.Holding = !q.Holding
				picker.Charge(q, drawDuration(t, "charge", 0, 3), now)
			case !added[q]:
				picker.Add(q, now)
				added[q] = true
			}
		}
		for len(added) > 0 {
			pick()
		}
	})
}

func TestLaterStageInheritsUrgency(t *testing.T) {
	for _, s := range []Server{exact, live} {
		p := Lookahead()
		first := newQueue(p, "first", qos.Linear(100), ms, aged(ms))
		empty := newQueue(p, "empty", qos.Linear(0), ms, aged())
		newer := newQueue(p, "newer", qos.Linear(0), ms, aged(2*ms))
		older := newQueue(p, "older", qos.Linear(0), ms, aged(3*ms))
		first.Later, empty.Later = []*Queue{empty}, []*Queue{newer, older}
		other := newQueue(p, "other", qos.Linear(10), ms, aged(9*ms))
		if q, _ := pickAmong(p, s, first, newer, older, other); q != older {
			t.Errorf("picked %s, want the last stage's older replica", q.Stage)
		}
	}
}

func TestTiesGoToTheLongestQueued(t *testing.T) {
	for _, p := range builtIn() {
		for _, s := range []Server{exact, live} {
			queue := func(age time.Duration) *Queue {
				q := newQueue(p, age.String(), qos.Sum(qos.Linear(3), qos.Constant(7)), ms, aged(age, age/2))
				q.Unordered = true
				return q
			}
			if q, position := pickAmong(p, s, queue(ms), queue(3*ms), queue(2*ms)); q.Stage != "3ms" || position != 0 {
				t.Errorf("%s picked position %d of %s", p.Name(), position, q.Stage)
			}
		}
	}
}

func TestOddQueuesAreStillServed(t *testing.T) {
	extremes := &backlog{{Born: math.MinInt64}, {Born: math.MaxInt64}, {Born: time.Hour}}
	costs := []qos.Func{
		{}, qos.Deadline(0, 1), qos.Deadline(1, 1), qos.Deadline(math.MaxInt64, 1), qos.Convex(1, 30),
		qos.Sigmoid(1e300, 0, 1), qos.Concave(2, 1e9, 1e-9), qos.Linear(0),
	}
	for _, p := range builtIn() {
		for _, s := range []Server{exact, live} {
			queues := []*Queue{
				{Flow: &Flow{Share: math.NaN()}, Messages: extremes},
				{Flow: &Flow{Share: math.Inf(1)}, Messages: extremes, Profile: NewProfile(p, 0, feedback.Report{}, 0, nil)},
				{Flow: &Flow{Share: -1}, Messages: extremes, Profile: NewProfile(p, 0, chain(qos.Deadline(ms, 1)), 0, nil)},
			}
			for i, cost := range costs {
				q := newQueue(p, cost.String(), cost, 0, extremes)
				q.Unordered, q.Holding = i%2 == 0, true
				queues = append(queues, q)
			}
			picker := p.NewPicker(s)
			for _, q := range queues {
				if r, ok := picker.(*ranker); ok {
					if rank, _ := r.rule.choose(q, 0); math.IsNaN(rank.index) {
						t.Errorf("%s: the index of %s is NaN", p.Name(), q.Stage)
					}
				}
				picker.Add(q, 0)
			}
			served := map[*Queue]bool{}
			for range queues {
				q, _ := picker.Pick(0)
				picker.Charge(q, 0, 0)
				served[q] = true
			}
			if len(served) != len(queues) {
				t.Errorf("%s served %d of %d queues", p.Name(), len(served), len(queues))
			}
		}
	}
}

// A live picker's choice is the best by indexes that are at most Staleness old.
func TestStalenessIsBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Every index moves by at most 1 a millisecond.
		phases := map[*Queue]float64{}
		index := func(q *Queue, now time.Duration) float64 { return 10 * math.Sin(phases[q]+now.Seconds()*100) }
		picker := ByIndex("waves", index).NewPicker(live)
		for range rapid.IntRange(1, 100).Draw(t, "queues") {
			q := &Queue{Messages: aged(0)}
			phases[q] = rapid.Float64Range(0, 7).Draw(t, "phase")
			picker.Add(q, 0)
		}
		var now time.Duration
		for range 50 {
			now += time.Duration(rapid.IntRange(200, 900).Draw(t, "µs")) * time.Microsecond
			picked, _ := picker.Pick(now)
			for q := range phases {
				if lead := index(q, now) - index(picked, now); lead > 2 {
					t.Fatalf("at %v another queue led by %v", now, lead)
				}
			}
			picker.Add(picked, now)
		}
	})
}

func TestIndexesComputedForADecision(t *testing.T) {
	for queues, most := range map[int]int{1: 0, 40: 2, 4000: 7} {
		calls := 0
		picker := ByIndex("counted", func(*Queue, time.Duration) float64 { calls++; return 0 }).NewPicker(live)
		for range queues {
			picker.Add(&Queue{Messages: aged(0)}, 0)
		}
		const decisions = 5000
		for i := range decisions {
			now := time.Duration(i) * 10 * time.Microsecond
			q, _ := picker.Pick(now)
			picker.Add(q, now)
		}
		if calls > most*(decisions+queues) {
			t.Errorf("%d queues: %d indexes in %d decisions, want at most %d each", queues, calls, decisions, most)
		}
	}
}

func TestByIndexRanksNaNLast(t *testing.T) {
	p := ByIndex("share", func(q *Queue, _ time.Duration) float64 { return q.Flow.Share })
	broken := &Queue{Flow: &Flow{Share: math.NaN()}, Messages: aged(ms)}
	low := &Queue{Flow: &Flow{Share: -5}, Messages: aged(0)}
	if q, _ := pickAmong(p, exact, broken, low); q != low {
		t.Error("picked the queue whose index is NaN")
	}
}
