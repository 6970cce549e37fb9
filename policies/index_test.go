package policies

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

// urgencyOf returns q's index at time 0 without the factor of its service rate.
func urgencyOf(p Policy, s Server, q *Queue) (float64, int) {
	rank, position := p.NewPicker(s).(*ranker).rule.choose(q, 0)
	return rank.index * float64(q.Profile.Service()), position
}

func near(got, want, tolerance float64) bool {
	return math.Abs(got-want) <= tolerance*math.Abs(want)+1e-9
}

func TestDueDates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.SampledFrom([]Policy{FIFO(), EDF(), LLS()}).Draw(t, "policy")
		due := map[*Queue]time.Duration{}
		var queues []*Queue
		for range rapid.IntRange(1, 9).Draw(t, "queues") {
			cost, here, below := drawCost(t), drawDuration(t, "here", 1, 50), drawDuration(t, "below", 1, 50)
			head := Message{Born: -drawDuration(t, "age", 50, 500), Arrived: -drawDuration(t, "queued", 0, 50)}
			report := chain(cost, feedback.Stage{Server: "a", Service: here}, feedback.Stage{Server: "b", Service: below})
			q := &Queue{Messages: &backlog{head}, Profile: NewProfile(p, feedback.Service, report, 2, nil)}
			queues = append(queues, q)
			switch knee, ok := cost.Knee(); {
			case p.Name() == "fifo":
				due[q] = head.Arrived
			case !ok:
				due[q] = head.Born + time.Hour
			case p.Name() == "edf":
				due[q] = head.Born + knee
			default:
				due[q] = head.Born + knee - here - below
			}
		}
		picked, _ := pickAmong(p, rapid.SampledFrom([]Server{exact, live}).Draw(t, "server"), queues...)
		for _, q := range queues {
			if due[q] < due[picked] {
				t.Fatalf("picked one due at %v over one due at %v", due[picked], due[q])
			}
		}
	})
}

func TestDQCNRIsItsFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cost, messages := drawCost(t), drawBacklog(t, 60)
		service, below := drawDuration(t, "service", 1, 20), drawDuration(t, "below", 0, 50)
		report := chain(cost, feedback.Stage{Server: "a", Service: service}, feedback.Stage{Server: "b", Service: below})
		slope := func(j, services int) float64 {
			return cost.Slope(-messages.At(j-1).Born + below + time.Duration(services)*service)
		}
		want := slope(1, 0)
		for j := 1; j <= messages.Len(); j++ {
			want += slope(j, j)
			if j > 1 {
				want -= slope(j, j-1)
			}
		}
		for _, p := range []Policy{DQC(), DQCNR()} {
			q := &Queue{Messages: messages, Profile: NewProfile(p, feedback.Service, report, 2, nil)}
			if got, _ := urgencyOf(p, exact, q); !near(got, want/2, 1e-6) {
				t.Fatalf("%s: %v, want %v", p.Name(), got, want/2)
			}
		}
	})
}

func TestDQCNRSamplesALongQueueFairly(t *testing.T) {
	for _, cost := range []qos.Func{qos.Convex(1, 3), qos.Sigmoid(1, 900*ms, 200*ms)} {
		q := newQueue(DQCNR(), "q", cost, 5*ms, spread(120, time.Second))
		want, _ := urgencyOf(DQCNR(), exact, q)
		if got, _ := urgencyOf(DQCNR(), live, q); !near(got, want, 0.1) {
			t.Errorf("%v: sampled %v, exact %v", cost, got, want)
		}
	}
}

// Searching a long queue finds what reading all of it would. On convex costs that
// is the oldest message, and on concave ones the newest.
func TestUnorderedFindsTheBestMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.SampledFrom([]Policy{DQC(), Lookahead()}).Draw(t, "policy")
		q := newQueue(p, "q", drawCost(t), drawDuration(t, "service", 1, 20), drawBacklog(t, 300))
		q.Unordered = true
		value := func(i int) float64 {
			v, _ := urgencyOf(p, exact, &Queue{Messages: &backlog{q.Messages.At(i)}, Unordered: true, Profile: q.Profile})
			return v
		}
		_, position := pickAmong(p, rapid.SampledFrom([]Server{exact, live}).Draw(t, "server"), q)
		for i := range q.Messages.Len() {
			if value(i) > value(position) && !near(value(i), value(position), 1e-6) {
				t.Fatalf("picked position %d, worth %v, over %d, worth %v", position, value(position), i, value(i))
			}
		}
	})
}

func TestTableMatchesSampledDelays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	means := []float64{float64(40 * ms), float64(30 * ms), float64(70 * ms)}
	for _, cost := range []qos.Func{qos.Convex(2, 3), qos.Concave(2, 10, 1), qos.Sigmoid(5, 300*ms, 30*ms)} {
		table := newTable(cost, means)
		for _, age := range []time.Duration{0, 111 * ms, 250 * ms} {
			const samples = 20000
			want := 0.0
			for range samples {
				delay := age
				for _, mean := range means {
					delay += time.Duration(mean * random.ExpFloat64())
				}
				want += cost.Slope(delay) / samples
			}
			if got := table.slope(age); !near(got, want, 0.06) {
				t.Errorf("%v at %v: %v, sampled %v", cost, age, got, want)
			}
		}
	}
}

// For a deadline, the expected slope is the penalty times the density of the
// delay at the time that is left.
func TestTableOfADeadline(t *testing.T) {
	const mean = 0.05
	for _, cost := range []qos.Func{qos.Deadline(200*ms, 7), qos.Custom(qos.Deadline(200*ms, 7).Cost)} {
		one, two := newTable(cost, []float64{mean * 1e9}), newTable(cost, []float64{mean * 1e9, mean * 1e9})
		for age := time.Duration(0); age < 170*ms; age += 7 * ms {
			left := (200*ms - age).Seconds() / mean
			if want := 7 / mean * math.Exp(-left); !near(one.slope(age), want, 0.07) || !near(two.slope(age), want*left, 0.07) {
				t.Errorf("at %v: %v and %v, want %v and %v", age, one.slope(age), two.slope(age), want, want*left)
			}
		}
		if late := one.slope(200*ms+1) + two.slope(time.Hour); late != 0 {
			t.Errorf("a late message is worth %v", late)
		}
	}
}

func TestSecondDeadlineIsSeenComing(t *testing.T) {
	second := qos.Deadline(time.Second, 100)
	want, _ := urgencyOf(Lookahead(), exact, newQueue(Lookahead(), "q", second, ms, aged(700*ms)))
	both := newQueue(Lookahead(), "q", qos.Sum(qos.Deadline(10*ms, 1), second), ms, aged(700*ms))
	if got, _ := urgencyOf(Lookahead(), exact, both); !near(got, want, 0.3) {
		t.Errorf("worth %v after a first deadline, and %v alone", got, want)
	}
}

func TestBestPrefixAgainstEveryPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := spread(rapid.IntRange(1, 3000).Draw(t, "length"), drawDuration(t, "oldest", 1, 2000))
		q := newQueue(Lookahead(), "q", drawCost(t), drawDuration(t, "service", 1, 20), messages)
		if q.Profile.linear {
			return
		}
		want, total := 0.0, 0.0
		for i, m := range *messages {
			total += q.Profile.outlook.Load().slope(-m.Born)
			want = max(want, total/float64(i+1))
		}
		for s, tolerance := range map[Server]float64{exact: 0.1, live: 0.4} {
			// Far down a sigmoid's tail, differences of cost are rounding.
			if got, _ := urgencyOf(Lookahead(), s, q); max(got, want) > 1e-6 && !near(got, want, tolerance) {
				t.Fatalf("staleness %v: %v, want %v", s.Staleness, got, want)
			}
		}
	})
}

func TestHoldingLastsUntilTheBacklogHasGone(t *testing.T) {
	for _, p := range []Policy{Lookahead(), DQC(), DQCNR()} {
		messages := aged(2 * time.Second)
		late := newQueue(p, "late", qos.Deadline(20*ms, 100), ms, messages)
		bulk := newQueue(p, "bulk", qos.Linear(1), ms, aged(0))
		expect := func(when string, want *Queue) {
			if q, _ := pickAmong(p, live, bulk, late); q != want {
				t.Errorf("%s, %s: picked %s", p.Name(), when, q.Stage)
			}
		}
		expect("late beyond saving", bulk)
		late.Holding = true
		expect("holding its source back", late)
		if got, _ := urgencyOf(p, live, late); !near(got, 50, 1e-9) {
			t.Errorf("%s: worth %v, want 100 over 2 s", p.Name(), got)
		}
		late.Holding = false
		expect("with room for a moment", late)
		(*messages)[0].Arrived = time.Second
		expect("with a head that was never held", bulk)
	}
}

func TestProfileByMode(t *testing.T) {
	stage := func(server string, service time.Duration) feedback.Stage {
		return feedback.Stage{Server: server, Service: service, Wait: 100 * ms, Link: 10 * ms}
	}
	cost := qos.Convex(0.5, 2) // its slope is the delay in seconds
	report := chain(cost, stage("a", ms), feedback.Stage{Server: "a", Service: 2 * ms, Wait: time.Hour}, stage("b", 4*ms))
	for mode, want := range map[feedback.Mode]float64{feedback.None: 0, feedback.Service: 0.004, feedback.Queueing: 0.114} {
		if p := NewProfile(DQC(), mode, report, 2, nil); p.Service() != 3*ms || !near(p.Slope(0), want, 1e-9) {
			t.Errorf("%v: service %v, downstream %v s", mode, p.Service(), p.Slope(0))
		}
	}
}

func TestSplitServesEverySink(t *testing.T) {
	sink := feedback.Stage{Server: "a", Service: 2 * ms}
	report := feedback.Join(
		feedback.AtSink("page", qos.Deadline(20*ms, 100)).Through(sink),
		feedback.AtSink("store", qos.Linear(3)).Through(sink),
	).Through(feedback.Stage{Server: "a", Service: ms})
	p := NewProfile(Lookahead(), feedback.Queueing, report, 1, nil)
	if knee, _ := p.Knee(); knee != 20*ms || p.Service() != 5*ms || p.Cost(time.Second) != 103 {
		t.Errorf("knee %v, service %v, cost %v", knee, p.Service(), p.Cost(time.Second))
	}
	if o := p.outlook.Load(); !near(o.slope(time.Second), 3, 1e-6) || o.slope(15*ms) < 1000 {
		t.Errorf("worth %v before the deadline and %v after", o.slope(15*ms), o.slope(time.Second))
	}
}

func TestCuttingAStageWinsNothing(t *testing.T) {
	cost := qos.Sigmoid(10, 100*ms, 10*ms)
	whole, half := feedback.Stage{Service: 20 * ms, Rate: 20}, feedback.Stage{Service: 10 * ms, Rate: 20}
	for _, p := range []Policy{Lookahead(), DQC(), LLS()} {
		index := func(stages ...feedback.Stage) float64 {
			profile := NewProfile(p, feedback.Queueing, chain(cost, stages...), 1, nil)
			v, _ := urgencyOf(p, exact, &Queue{Messages: aged(150*ms, 60*ms), Profile: profile})
			return v
		}
		if !near(index(half, half), index(whole), 1e-9) {
			t.Errorf("%s: %v when cut, %v whole", p.Name(), index(half, half), index(whole))
		}
	}
}

func TestTablesAreBuiltOnlyWhenNeeded(t *testing.T) {
	cost := qos.Deadline(20*ms, 1)
	build := func(p Policy, service time.Duration, previous *Profile) *Profile {
		return NewProfile(p, feedback.Queueing, chain(cost, feedback.Stage{Service: service}), 1, previous)
	}
	tableOf := func(p *Profile) *table { return p.outlook.Load().views[0].table }
	first := build(Lookahead(), 100*ms, nil)
	if build(DQC(), ms, nil).outlook.Load() != nil {
		t.Error("built a table for dqc")
	}
	if next := build(Lookahead(), 104*ms, first); tableOf(next) != tableOf(first) || next.Service() != 104*ms {
		t.Error("a small change should keep the table, and update the service")
	}
	if tableOf(build(Lookahead(), 150*ms, first)) == tableOf(first) {
		t.Error("kept the table after a drift")
	}

	type wrapped struct{ Policy }
	want, _ := urgencyOf(Lookahead(), exact, &Queue{Messages: aged(ms), Profile: first})
	p := wrapped{Lookahead()}
	if got, _ := urgencyOf(p, exact, &Queue{Messages: aged(ms), Profile: build(p, 100*ms, nil)}); got != want {
		t.Errorf("a wrapped policy gives %v, want %v", got, want)
	}
}

func TestLiveNearTiesGoToTheLongestQueued(t *testing.T) {
	p := Lookahead()
	slower := newQueue(p, "slower", qos.Linear(1), 102*ms, aged(time.Second))
	quicker := newQueue(p, "quicker", qos.Linear(1), 100*ms, aged(400*ms))
	if q, _ := pickAmong(p, live, quicker, slower); q != slower {
		t.Error("2% of service outweighed a much longer wait")
	}
	ancient := newQueue(p, "ancient", qos.Linear(1), ms, aged(time.Hour))
	dearer := newQueue(p, "dearer", qos.Linear(1.5), ms, aged(0))
	if q, _ := pickAmong(p, live, ancient, dearer); q != dearer {
		t.Error("waiting outweighed a real difference in cost")
	}
}

func TestNearlyEqualBackloggedFlowsShareAServerWhateverTheirService(t *testing.T) {
	for _, service := range []time.Duration{2 * time.Microsecond, 50 * time.Microsecond, ms} {
		p := Lookahead()
		picker, served := p.NewPicker(live), map[*Queue]int{}
		quicker := newQueue(p, "quicker", qos.Linear(1), service, spread(1024, 0))
		slower := newQueue(p, "slower", qos.Linear(1), service*102/100, spread(1024, 0))
		picker.Add(quicker, 0)
		picker.Add(slower, 0)
		var now time.Duration
		for range 40_000 {
			q, _ := picker.Pick(now)
			now += q.Profile.Service()
			messages := q.Messages.(*backlog)
			*messages = append((*messages)[1:], Message{Born: now, Arrived: now})
			served[q]++
			picker.Add(q, now)
		}
		if ratio := float64(served[quicker]) / float64(served[slower]); ratio < 1 || ratio > 2 {
			t.Errorf("at %v, a flow that is 2%% quicker got %.1f times the turns", service, ratio)
		}
	}
}
