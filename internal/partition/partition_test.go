package partition_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/partition"
)

const idleAfter = 8 * time.Second

// rig is a log of two partitions and its clock. It stands for the source, whose steps reach the clock at once.
type rig struct {
	t     *testing.T
	log   *partition.Log
	clock *partition.Clock
	a, b  *partition.Partition

	mu           sync.Mutex
	step         int64
	loaded, busy bool
}

func newRig(t *testing.T, keepOpen bool) *rig {
	set := new(partition.Set)
	r := &rig{t: t, log: set.Log("in")}
	r.clock = set.NewClock(partition.ClockConfig{Sources: []string{"in"}, IdleAfter: idleAfter, KeepOpen: keepOpen})
	r.log.Open(partition.LogConfig{Source: r, KeepOpen: keepOpen})
	r.a, r.b = r.log.Start("a"), r.log.Start("b")
	r.log.Listed()
	r.advance()
	return r
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Step(step int64)   { r.locked(func() { r.step = step }) }
func (r *rig) Loaded()           { r.locked(func() { r.loaded = true }) }
func (r *rig) SetBusy(busy bool) { r.locked(func() { r.busy = busy }) }

// advance gives the clock a turn, and another for any step that the first has asked for.
func (r *rig) advance() {
	for range 2 {
		var step int64
		r.locked(func() { step = r.step })
		r.clock.Advance(step)
		synctest.Wait()
	}
}

func (r *rig) emit(p *partition.Partition, at int64) {
	if err := p.Begin(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	p.Done()
	r.clock.Observe(p.ID(), at)
	r.advance()
}

// wait has partition a speak each second, for so long.
func (r *rig) wait(d time.Duration, at int64) {
	for range d / time.Second {
		time.Sleep(time.Second)
		r.emit(r.a, at)
	}
}

func (r *rig) reads(want int64) {
	r.t.Helper()
	if r.clock.Latest != want {
		r.t.Fatalf("the clock reads %d, want %d", r.clock.Latest, want)
	}
}

func TestALogIsBusyWhileAnyPartitionIsBehindAndLoadsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		for i, step := range []struct {
			do           func()
			loaded, busy bool
		}{
			{func() {}, false, true},
			{func() { r.a.SetLag(0) }, false, true},
			{func() { r.b.SetLag(3) }, false, true},
			{r.b.Loaded, true, true},
			{func() { r.b.Confirm(time.Now()) }, true, false},
			{r.a.LagUnknown, true, true},
			{r.a.End, true, false},
			{func() { r.a.SetLag(7) }, true, false}, // from a survey that was under way
		} {
			step.do()
			if r.loaded != step.loaded || r.busy != step.busy {
				t.Fatalf("after step %d, loaded is %v and busy %v", i, r.loaded, r.busy)
			}
		}
	})
}

func TestSilenceCountsUpToTheLastConfirmationAndFromTheEndOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.emit(r.b, 10)
		r.b.Confirm(time.Now())
		r.wait(2*idleAfter, 20)
		r.reads(10)

		r.b.LagUnknown()
		r.b.Confirm(time.Now())
		r.wait(idleAfter, 20)
		r.reads(10)

		r.b.Confirm(time.Now())
		r.wait(idleAfter/4, 20)
		r.reads(20)
	})
}

func TestAPartitionThatIsFinishedHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.emit(r.a, 20)
		r.emit(r.b, 10)
		r.b.Finish()
		r.b.End()
		r.advance()
		r.reads(20)
	})
}

func TestAPartitionThatHasEndedHoldsTimeBackOnlyIfItMayGrow(t *testing.T) {
	for keepOpen, want := range map[bool]int64{false: 20, true: 10} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, keepOpen)
			r.emit(r.a, 20)
			r.reads(message.BeforeTime)
			r.emit(r.b, 10)
			r.b.End()
			r.advance()
			r.reads(want)

			r.log.Forget("b")
			r.advance()
			r.reads(20)
		})
	}
}
