package model_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
)

// action is something that befalls a job.
type action struct {
	name string
	play func(*world)
}

func (a action) String() string { return a.name }

var (
	crash     = action{"crash", (*world).crash}
	tornWrite = action{"crash in a checkpoint", (*world).crashInCheckpoint}
	drain     = action{"drain", (*world).drain}
	move      = action{"drain, and move to new destinations", (*world).move}
	shutDown  = action{"drain for good", (*world).shutDown}
	upgrade   = action{"upgrade", func(w *world) { w.version++ }}
	grow      = action{"grow", (*world).grow}
	settle    = action{"settle and check", (*world).settle}
	complete  = action{"run to the end", (*world).complete}
	endInput  = action{"end the input", (*world).endInput}
	checkAll  = action{"check", (*world).mustBeRight}
)

func runFor(d time.Duration) action {
	return action{fmt.Sprint("run for ", d), func(w *world) {
		w.start()
		time.Sleep(d)
	}}
}

// drawHistory stops a job at any time, if it can restart.
//
// A partition that is idle may rightly find its next values late, and then results would depend on timing. So with
// IdleAfter the input grows only while the job is down, and each instalment is later than all before it.
func (g generator) drawHistory() {
	add := func(actions ...action) { g.history = append(g.history, actions...) }
	interrupt := func() {
		if g.restarts() {
			add(runFor(time.Duration(g.IntN(pick(g.dice, 10, 60, 300))) * time.Millisecond))
			add(pick(g.dice, crash, crash, crash, crash, tornWrite, tornWrite, drain, drain, move))
			if g.oneIn(2) {
				add(upgrade)
			}
		}
	}
	for i := range g.instalments {
		if i > 0 {
			if g.idles || g.mode == keptOpen {
				add(pick(g.dice, crash, drain))
			}
			add(grow)
		}
		for range g.IntN(3) {
			interrupt()
		}
		switch {
		case g.mode == keptOpen:
			add(complete)
		case !g.oneIn(3):
			add(settle)
		}
	}
	if g.mode == once && g.oneIn(2) {
		add(settle, shutDown, checkAll)
		return
	}
	add(endInput)
	if g.oneIn(2) {
		interrupt()
	}
	add(complete, checkAll)
	if g.restarts() && g.oneIn(4) { // a job that has finished has nothing more to emit
		add(complete, checkAll)
	}
}

// world is what outlasts the jobs of a scenario: their input, their disk and their destinations.
type world struct {
	*scenario
	t      *testing.T
	dice   dice
	disk   *disktest.Disk
	supply *supply
	log    *fake.Transcript
	actors *actor.ActorSystem // nil until a step needs it

	destinations map[string]*fake.Destination[value]
	moved        map[string][]value // what earlier destinations have
	moves        int
	instalments  int
	ended        bool
	version      int  // of the program
	drained      bool // for good
	crashed      bool

	node   *runtime.Node
	job    *runtime.Job // the latest
	others []*runtime.Job
	isUp   bool // that job has not been stopped
}

func play(t *testing.T, sc *scenario, log *fake.Transcript) {
	w := &world{
		scenario: sc, t: t, dice: newDice(sc.seed, 1), disk: disktest.New(t, sc.seed), log: log,
		supply: &supply{changed: make(chan struct{})}, destinations: map[string]*fake.Destination[value]{}, moved: map[string][]value{},
	}
	defer func() {
		if t.Failed() && w.job != nil {
			t.Logf("the last job:\n%v", w.job.Report())
		}
		w.stopNode()
		time.Sleep(time.Minute) // for the goroutines of the actor system
	}()
	w.grow()
	for _, a := range sc.history {
		_, _ = fmt.Fprintf(log, "%s %v\n", time.Now().Format(time.TimeOnly+".000"), a)
		a.play(w)
	}
}

func (w *world) must(what string, err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%s: %v", what, err)
	}
}

// patience returns a context that ends, in virtual time, long after any job should have.
func (w *world) patience() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	w.t.Cleanup(cancel)
	return ctx
}

// start deploys the flow, with other settings than last time, unless it is running.
func (w *world) start() {
	if w.isUp {
		return
	}
	var err error
	if w.node == nil {
		policy, _ := policies.ByName(pick(w.dice, "lookahead", pick(w.dice, policies.Names()...)))
		workers := w.dice.between(1, 3)
		_, _ = fmt.Fprintf(w.log, "a new node has %d workers, and the policy %v\n", workers, policy.Name())
		w.node, err = runtime.Start(context.Background(), runtime.WithDataDir(w.disk.Root), runtime.WithPolicy(policy),
			runtime.WithWorkers(workers), runtime.WithServer(namedServer, 2), runtime.WithServer(slowServer, 4),
			runtime.WithLogger(slog.New(slog.NewTextHandler(w.log, &slog.HandlerOptions{Level: slog.LevelWarn}))))
		w.must("starting a node", err)
	}
	b := build(w)
	w.job, err = w.node.Deploy(w.patience(), b.flow)
	w.must("deploying", err)
	w.isUp = true
	for _, f := range b.others {
		job, err := w.node.Deploy(w.patience(), f)
		w.must("deploying "+f.Name(), err)
		w.others = append(w.others, job)
	}
}

// stopped tidies up after the job has ended. The next may get a new node, which is dear enough to be the exception.
func (w *world) stopped() {
	w.isUp = false
	for _, job := range w.others {
		job.Cancel()
		_ = job.Wait(w.patience()) // it has been cancelled, or had ended
	}
	w.others = nil
	if w.dice.oneIn(4) {
		w.stopNode()
	}
}

func (w *world) stopNode() {
	if w.node != nil {
		ended, end := context.WithCancel(context.Background())
		end()
		_ = w.node.Shutdown(ended) // which cancels the jobs, and says so
		w.node = nil
	}
}

// crash cuts the power, so that the disk loses some of what was not synced.
func (w *world) crash() {
	if !w.isUp {
		return
	}
	w.disk.CutPower()
	w.job.Cancel()
	if err := w.job.Wait(w.patience()); !errors.Is(err, context.Canceled) && !errors.Is(err, disktest.ErrFault) {
		w.must("before the crash", err)
	}
	w.stopped()
	w.disk.Reboot()
	w.crashed = true
}

func (w *world) crashInCheckpoint() {
	w.disk.FaultAt(w.dice.between(1, 12), disktest.PowerCut)
	time.Sleep(60 * time.Millisecond)
	w.crash()
}

func (w *world) drain() {
	if !w.isUp {
		return
	}
	if err := w.job.Drain(w.patience()); !errors.Is(err, errUnreachable) { // a source that awaits its retry gives up
		w.must("draining", err)
	}
	w.stopped()
}

// shutDown first lets every source read all that there is, since a job can have settled on input that has no results.
func (w *world) shutDown() {
	time.Sleep(5 * time.Second)
	w.drain()
	w.drained = true
}

func (w *world) move() {
	w.drain()
	for name := range w.destinations {
		w.moved[name] = w.committed(name)
	}
	clear(w.destinations)
	w.moves++
}

func (w *world) complete() {
	w.start()
	w.must("waiting for the job to end", w.job.Wait(w.patience()))
	w.stopped()
}

func (w *world) grow() {
	w.instalments++
	w.supply.set(w.instalments, w.mode == keptOpen)
}

func (w *world) endInput() {
	w.ended = true
	w.supply.set(w.instalments, true)
}

// settle lets the job do all that it can with the input so far. A fault is what is still wrong after a long time.
func (w *world) settle() {
	w.start()
	for _, pause := range []time.Duration{2 * time.Second, 5 * time.Second, 30 * time.Second} {
		time.Sleep(pause)
		if len(w.faults()) == 0 {
			return
		}
	}
	w.mustBeRight()
}

// destination returns the one of a name. Some are slow, and some lose replies, unless commits may then be repeated.
func (w *world) destination(name string, marked bool) *fake.Destination[value] {
	if w.destinations[name] != nil {
		return w.destinations[name]
	}
	d := new(fake.Destination[value])
	w.destinations[name] = d
	delay, losesReplies := pick(w.dice, 0, 0, 0, 25*time.Millisecond), marked && w.dice.oneIn(6)
	var commits atomic.Int64
	d.Intercept(func(ctx context.Context, commit func() error) error {
		if delay > 0 && !wake.Sleep(ctx, delay) {
			return ctx.Err()
		}
		err := commit()
		if err == nil && losesReplies && commits.Add(1)%3 == 1 {
			return errors.New("the reply was lost")
		}
		return err
	})
	return d
}

func (w *world) committed(name string) []value {
	if d := w.destinations[name]; d != nil {
		return slices.Concat(w.moved[name], d.Values())
	}
	return w.moved[name]
}
