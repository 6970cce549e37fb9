package policies

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
)

// A rig runs queues that never empty on a number of workers, in virtual time.
type rig struct {
	picker  Picker
	workers int
	random  *rand.Rand
	now     time.Duration
	ready   int
	longest time.Duration // train
	running []train
	mean    map[*Queue]time.Duration
	served  map[*Flow]time.Duration
}

type train struct {
	queue       *Queue
	length, end time.Duration
}

func newRig(picker Picker, workers int) *rig {
	return &rig{picker: picker, workers: workers, random: rand.New(rand.NewPCG(1, 2)), mean: map[*Queue]time.Duration{}}
}

// join adds a queue with one replica, whose trains have this mean length.
func (r *rig) join(q *Queue, mean time.Duration) {
	r.mean[q] = mean
	r.picker.Add(q, r.now)
	r.ready++
}

func (r *rig) joinFlow(share float64, replicas int, mean time.Duration) *Flow {
	flow := &Flow{Share: share}
	for range replicas {
		r.join(&Queue{Flow: flow, Messages: aged(0)}, mean)
	}
	return flow
}

func (r *rig) run(trains int) {
	r.served = map[*Flow]time.Duration{}
	for range trains {
		for ; len(r.running) < r.workers && r.ready > 0; r.ready-- {
			q, _ := r.picker.Pick(r.now)
			length := time.Duration(float64(r.mean[q]) * r.random.ExpFloat64())
			r.longest = max(r.longest, length)
			r.running = append(r.running, train{q, length, r.now + length})
		}
		slices.SortFunc(r.running, func(a, b train) int { return cmp.Compare(b.end, a.end) })
		done := r.running[len(r.running)-1]
		r.running, r.now = r.running[:len(r.running)-1], done.end
		r.served[done.queue.Flow] += done.length
		r.picker.Charge(done.queue, done.length, r.now)
		r.join(done.queue, r.mean[done.queue])
	}
}

// part returns f's part of the service in the last run.
func (r *rig) part(f *Flow) float64 {
	var total time.Duration
	for _, service := range r.served {
		total += service
	}
	return float64(r.served[f]) / float64(total)
}

func sharingRig(workers int) *rig {
	return newRig(Sharing().NewPicker(Server{Workers: workers, Staleness: ms}), workers)
}

func TestSharesHoldForAnyTrainsAndWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := sharingRig(rapid.IntRange(1, 4).Draw(t, "workers"))
		var flows []*Flow
		total := 0.0
		for range rapid.IntRange(2, 4).Draw(t, "flows") {
			share := float64(rapid.IntRange(1, 5).Draw(t, "share"))
			replicas := r.workers + rapid.IntRange(0, 3).Draw(t, "spare replicas")
			flows = append(flows, r.joinFlow(share, replicas, drawDuration(t, "train", 1, 8)))
			total += share
		}
		r.run(2000)
		for _, f := range flows {
			// Fair queueing is exact but for the last few trains of each worker.
			if got := r.part(f); (r.served[f] - time.Duration(float64(r.served[f])/got*f.Share/total)).Abs() > 2*r.longest*time.Duration(r.workers) {
				t.Fatalf("a share of %v in %v got %.3f", f.Share, total, got)
			}
		}
	})
}

// A flow with one replica is away while it runs, and can use one worker at most.
func TestSharesWithSingleReplicas(t *testing.T) {
	for _, c := range []struct{ shares, want [3]float64 }{
		{[3]float64{4, 3, 3}, [3]float64{0.4, 0.3, 0.3}},
		{[3]float64{9, 8, 3}, [3]float64{0.45, 0.4, 0.15}},
		{[3]float64{100, 3, 1}, [3]float64{0.5, 0.375, 0.125}},
	} {
		r := sharingRig(2)
		var flows [3]*Flow
		for i, mean := range []time.Duration{ms / 20, 2 * ms, ms} {
			flows[i] = r.joinFlow(c.shares[i], 1, mean)
		}
		r.run(50000)
		for i, f := range flows {
			if got := r.part(f); !near(got, c.want[i], 0.03) {
				t.Errorf("shares %v: flow %d got %.3f, want %v", c.shares, i, got, c.want[i])
			}
		}
	}
}

// The tiny share drives virtual time beyond what a float64 holds precisely.
func TestNewcomerAndNewShareTakeEffectAtOnce(t *testing.T) {
	for _, share := range []float64{1, 1e-12} {
		r := sharingRig(1)
		old := r.joinFlow(share, 1, ms)
		r.run(5000)
		old.Share = 3
		second, third := r.joinFlow(1, 1, ms), r.joinFlow(2, 1, ms)
		r.run(1000)
		if got := r.part(third) / r.part(second); !near(got, 2, 0.1) {
			t.Errorf("after a share of %v: newcomers split %.2f to 1, want 2", share, got)
		}
		if got := r.part(old); !near(got, 0.5, 0.1) {
			t.Errorf("after a share of %v: the old flow got %.3f, want half", share, got)
		}
	}
}

func TestGuardSharesItsPartAmongTheStarved(t *testing.T) {
	for _, workers := range []int{1, 3} {
		p := Lookahead()
		r := newRig(Guard(p.NewPicker(live), 0.05), workers)
		for range workers {
			r.join(newQueue(p, "dear", qos.Linear(100), ms, aged(0)), ms)
		}
		quick, slow := newQueue(p, "quick", qos.Linear(1), ms, aged(0)), newQueue(p, "slow", qos.Linear(0), ms, aged(0))
		r.join(quick, ms/2)
		r.join(slow, 4*ms)
		r.run(30000)
		if a, b := r.part(quick.Flow), r.part(slow.Flow); !near(a+b, 0.05, 0.1) || a < 0.002 || b < 0.002 {
			t.Errorf("%d workers: the starved got %.4f and %.4f, want 0.05 together", workers, a, b)
		}
	}
}

func TestGuardSavesNothingUp(t *testing.T) {
	p := Lookahead()
	r := newRig(Guard(p.NewPicker(live), 0.01), 1)
	r.join(newQueue(p, "dear", qos.Linear(100), ms, aged(0)), ms)
	r.run(10000)
	cheap := newQueue(p, "cheap", qos.Linear(1), ms, aged(0))
	r.join(cheap, ms)
	r.run(200)
	if got := r.part(cheap.Flow); got == 0 || got > 0.05 {
		t.Errorf("a newcomer got %.3f, want about 0.01", got)
	}
}

func TestOneSlowTurnDoesNotSuspendTheGuard(t *testing.T) {
	p := Lookahead()
	picker := Guard(p.NewPicker(live), 0.01)
	dear, cheap := newQueue(p, "dear", qos.Linear(100), ms, aged(0)), newQueue(p, "cheap", qos.Linear(1), ms, aged(0))
	picker.Add(dear, 0)
	picker.Add(cheap, 0)
	turns := 0
	for now := time.Duration(0); now < 3*time.Second; {
		q, _ := picker.Pick(now)
		service := ms
		if q == cheap {
			if turns++; turns == 10 {
				service = time.Second
			}
		}
		now += service
		picker.Charge(q, service, now)
		picker.Add(q, now)
	}
	if turns < 18 || turns > 22 {
		t.Errorf("it had %d turns in the 2 s that were left", turns)
	}
}
